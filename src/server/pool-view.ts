import type { z } from 'zod';
import { sum } from '../model/numbers.js';
import type { Plan } from '../model/plan.js';
import type { Node, Reason, Unit } from '../model/snapshot.js';
import type { Reading } from '../scaler/read/reading.js';
import { statusOf, stuckReasons } from '../scaler/status.js';
import type { poolDetailReply, poolReply } from './replies.js';

const MOST_NODES = 1000;
const MOST_WAITING = 200;
const HAS_ROOM: Reason = {
  code: 'has-room',
  message: 'A node has room for it, and its scheduler has yet to place it.',
};
const RENTING: Reason = { code: 'renting', message: 'A node is being rented for it.' };
const UNPLANNED: Reason = { code: 'unplanned', message: 'The pool could not be planned.' };

export type PoolSummary = z.output<typeof poolReply>;
export type PoolDetail = z.output<typeof poolDetailReply>;

export function summaryOf(reading: Reading, observedAt: Date): PoolSummary {
  const { rule } = reading.record;
  const limits = rule && {
    minNodes: rule.minNodes,
    maxNodes: rule.maxNodes,
    maxContainerCount: rule.maxContainerCount,
    maxMemoryRatio: rule.maxMemoryRatio,
  };
  return { ...statusOf(reading), observedAt, limits, stuck: stuckReasons(reading) };
}

export function contentsOf(reading: Reading | undefined): Pick<PoolDetail, 'nodeList' | 'waiting'> {
  const { nodes = [], snapshot, plan } = reading ?? {};
  const blockerOf = plan ? blockersIn(plan) : () => UNPLANNED;
  return {
    nodeList: nodes.slice(0, MOST_NODES).map(({ node }) => nodeRow(node)),
    waiting: (snapshot?.pending ?? []).slice(0, MOST_WAITING).map((unit) => {
      const { id, name, app, memory, cpu } = unit;
      return { id, name, app, memory, cpu, blockedBy: blockerOf(unit) };
    }),
  };
}

function nodeRow(node: Node): PoolDetail['nodeList'][number] {
  const { id, state = 'ready', metadata, createdAt, units = [], memory, pricePerHour, currency } = node;
  const work = units?.filter((unit) => !unit.daemon);
  return {
    ...{ id, state, metadata, createdAt, memory, pricePerHour, currency },
    units: work?.length,
    pinned: work?.filter((unit) => unit.pinned).length ?? 0,
    reservedMemory: sum(units ?? [], (unit) => unit.memory ?? 0),
    note: node.problem ?? (node.leaving && `leaving: ${node.leaving}`) ?? node.keep,
  };
}

/** A plan names the units that it rents for and those that fit nowhere. The others share what holds the pool back. */
function blockersIn({ add, unplaceable, reasons }: Plan): (unit: Unit) => Reason {
  const first = (...codes: string[]): Reason | undefined =>
    codes.map((wanted) => reasons.find(({ code }) => code === wanted)).find(Boolean);
  const rentedFor = new Set(add.flatMap(({ units = [] }) => units));
  const lost = new Set(unplaceable);
  const shared =
    first('disabled', 'paused', 'max-nodes', 'max-hourly-cost', 'price-unknown', 'unavailable', 'cannot-grow') ??
    (add.length > 0 ? RENTING : (first('booting', 'held') ?? HAS_ROOM));
  return ({ id, refusedBy }) => {
    if (lost.has(id)) return (refusedBy?.length ? first('refused') : undefined) ?? first('unplaceable') ?? shared;
    return rentedFor.has(id) ? RENTING : shared;
  };
}
