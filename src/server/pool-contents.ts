import type { z } from 'zod';
import { sum } from '../model/numbers.js';
import { type Dimension, isDimension } from '../model/rule.js';
import { stateOf, type Unit } from '../model/snapshot.js';
import { Prospects } from '../scaler/explain/prospects.js';
import { nameOf } from '../scaler/plan/wording.js';
import type { MergedNode } from '../scaler/read/nodes.js';
import type { Reading } from '../scaler/read/reading.js';
import { groupBy, Tally } from '../util/collections.js';
import type { poolContentsReply } from './replies.js';

const MOST_WAITING = 200;
const MOST_GROUPS = 50;
const MOST_NAMES = 3;

type Contents = z.output<typeof poolContentsReply>;

export interface NodePage {
  search?: string;
  offset: number;
  limit: number;
}

/** What a pool holds, each thing with the reason that it stays or waits. */
export function contentsOf(reading: Reading | undefined, { search = '', offset, limit }: NodePage): Contents {
  if (!reading) return { nodeList: [], nodeCount: 0, waiting: [], waitingGroups: [], serviceList: [] };
  const prospects = Prospects.of(reading);
  const nodes = (reading.nodes ?? [])
    .filter((host) => textOf(host).includes(search.toLowerCase()))
    .sort((a, b) => Number(stateOf(a.node) === 'ready') - Number(stateOf(b.node) === 'ready'));
  const pending = (reading.snapshot ?? reading.view)?.pending ?? [];
  const waitingRow = (unit: Unit): Contents['waiting'][number] => {
    const { id, name, app, memory, cpu } = unit;
    return { id, name, app, memory, cpu, blockedBy: prospects.ofWaiting(unit) };
  };
  const alike = groupBy(pending, (unit) => [unit.app, unit.memory, unit.cpu, prospects.ofWaiting(unit).code].join());
  return {
    nodeList: nodes.slice(offset, offset + limit).map((host) => nodeRow(host, reading, prospects)),
    nodeCount: nodes.length,
    waiting: pending.slice(0, MOST_WAITING).map(waitingRow),
    waitingGroups: [...alike.values()]
      .sort((a, b) => b.length - a.length)
      .slice(0, MOST_GROUPS)
      .map((units) => ({
        ...waitingRow(units[0] as Unit),
        count: units.length,
        names: units.slice(0, MOST_NAMES).map(nameOf),
      })),
    serviceList: serviceRows(reading, prospects),
  };
}

function textOf({ node, machine }: MergedNode): string {
  const units = (node.units ?? []).map(nameOf);
  const words = [node.id, node.name, machine?.name, stateOf(node), ...Object.values(node.metadata ?? {}), ...units];
  return words.join('\n').toLowerCase();
}

function nodeRow(host: MergedNode, { use }: Reading, prospects: Prospects): Contents['nodeList'][number] {
  const { node, machine } = host;
  const { id, name, metadata, createdAt, units = [], memory, cpu, pricePerHour, currency, outdated } = node;
  const work = units?.filter((unit) => !unit.daemon);
  const used = (dimension: Dimension): number | undefined => {
    const figures = (units ?? []).flatMap((unit) => use?.units.get(unit.id)?.recent[dimension] ?? []);
    return figures.length > 0 ? sum(figures, (figure) => figure) : undefined;
  };
  return {
    ...{ id, name, state: stateOf(node), metadata, createdAt, memory, cpu, pricePerHour, currency, outdated },
    machine: machine?._id,
    units: work?.length,
    pinned: work?.filter((unit) => unit.pinned).length ?? 0,
    reservedMemory: sum(units ?? [], (unit) => unit.memory ?? 0),
    reservedCpu: sum(units ?? [], (unit) => unit.cpu ?? 0),
    usedMemory: used('memory'),
    usedCpu: used('cpu'),
    note: node.problem ?? (node.leaving && `leaving: ${node.leaving}`) ?? node.keep,
    next: prospects.ofNode(host)[0],
  };
}

function serviceRows({ snapshot }: Reading, prospects: Prospects): Contents['serviceList'] {
  if (!snapshot?.rule.services) return [];
  const placed = new Tally(snapshot.nodes.flatMap((node) => node.units ?? []).map((unit) => unit.app));
  return snapshot.rule.services.map(({ name, minReplicas, maxReplicas, target }) => {
    const service = snapshot.services?.find((each) => each.name === name);
    const signals = Object.entries(target).map(([signal, each]) => {
      const value = isDimension(signal) ? service?.used?.[signal] : snapshot.signals?.[signal];
      return { name: signal, target: each, value: value ?? null };
    });
    const counts = { replicas: service?.replicas, placed: placed.of(name), minReplicas, maxReplicas };
    return { name, ...counts, signals, next: prospects.ofService(name) };
  });
}
