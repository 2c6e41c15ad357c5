import type { History } from '../events/history.js';
import { INSTALLATION_LABEL, POOL_LABEL, poolLabel } from '../model/labels.js';
import { sum } from '../model/numbers.js';
import type { Cost } from '../model/plan.js';
import type { Node, NodeState, Reason } from '../model/snapshot.js';
import { groupBy } from '../util/collections.js';
import { listSome, plural } from '../util/format.js';
import type { ScalerContext } from './context.js';
import { converted, isPriced, perMonth, priceOf } from './plan/money.js';
import { preview } from './preview.js';
import type { OpenBreaker } from './read/breakers.js';
import { type HeldMachine, heldMachines } from './read/held.js';
import type { Reading } from './read/reading.js';
import { NO_RULE } from './visit.js';

export interface PoolStatus {
  pool: string;
  /** All of its nodes, or where they could not be read its machines. */
  size: number;
  /** Absent, like `load`, where the pool could not be read. */
  nodes?: Record<NodeState, number>;
  load?: { units: number; pending: number; slots?: number; reservedMemory: number; memory: number };
  /** By currency; `unknown` holds prices that have none. */
  costPerHour: Record<string, number>;
  /** At that price for 730 hours. */
  costPerMonth: Record<string, number>;
  /** Machines whose price is unknown. */
  unpriced: number;
  stale: boolean;
  paused: boolean;
  /** What a pass would do now. */
  next?: { add: number; remove: number; restore: number; moves: number; cost?: Cost };
  reasons: Reason[];
  lastDecision?: { id: string; action: string; startTime: Date; running: boolean; error?: string; reasons: Reason[] };
  /** Machines that are paid for and are no node. */
  orphans: string[];
  held: HeldMachine[];
  /** The open ones. */
  breakers: OpenBreaker[];
  warnings: string[];
  error?: string;
}

export async function readStatus(context: ScalerContext & { history: History }, pool?: string): Promise<PoolStatus[]> {
  const readings = await preview(context, { pool });
  const foreign = await foreignMachines(
    context,
    readings.map(({ record }) => record.pool),
  );
  return Promise.all(
    readings.map(async (reading) => {
      const status = statusOf(reading);
      const lastDecision = await lastDecisionOf(context.history, status.pool);
      return { ...status, lastDecision, warnings: [...status.warnings, ...(foreign.get(status.pool) ?? [])] };
    }),
  );
}

export async function lastDecisionOf(history: History, pool: string): Promise<PoolStatus['lastDecision']> {
  const last = await history.latest(pool);
  if (!last) return undefined;
  const { _id, action, startTime, running, error, reasons } = last;
  return { id: _id.toHexString(), action, startTime, running, error, reasons };
}

export function statusOf(reading: Reading): PoolStatus {
  const { record, nodes: merged, snapshot, plan, errors } = reading;
  const nodes = merged?.map(({ node }) => node);
  const count = (state: NodeState): number => nodes?.filter((node) => (node.state ?? 'ready') === state).length ?? 0;
  const rented = nodes?.filter((node) => node.metadata?.iaas) ?? [];
  const priced = groupBy(
    rented.filter(isPriced).map((node) => converted(node, snapshot?.exchange)),
    (node) => node.currency ?? 'unknown',
  );
  const isNode = new Set(
    merged
      ?.filter(({ node }) => node.state === 'ready' || node.state === 'cordoned')
      .map(({ machine }) => machine?._id),
  );
  const orphans = record.machines
    .filter(({ _id, state, metadata }) => state === 'unjoined' && !isNode.has(_id) && metadata.group === undefined)
    .map(({ _id }) => _id);
  const warnings = (nodes ?? [])
    .filter((node) => node.problem)
    .slice(0, 10)
    .map((node) => `node ${node.id}: ${node.problem}`);
  if (orphans.length > 0) {
    warnings.push(`orphan: ${listSome(orphans)} is paid for but is no node; "poolscale machine remove ID" destroys it`);
  }
  return {
    pool: record.pool,
    size: nodes?.length ?? record.machines.length,
    nodes: nodes && {
      ready: count('ready'),
      booting: count('booting'),
      draining: count('draining'),
      cordoned: count('cordoned'),
      unready: count('unready'),
    },
    load: nodes && { ...loadOf(nodes, record.rule?.maxContainerCount), pending: snapshot?.pending?.length ?? 0 },
    costPerHour: Object.fromEntries([...priced].map(([currency, some]) => [currency, priceOf(some)])),
    costPerMonth: Object.fromEntries([...priced].map(([currency, some]) => [currency, perMonth(priceOf(some))])),
    paused: record.paused !== undefined,
    unpriced: nodes ? rented.filter((node) => node.pricePerHour === undefined).length : record.machines.length,
    stale: !nodes || nodes.some((node) => node.state === 'ready' && node.units === null),
    next: plan && {
      add: plan.add.length,
      remove: plan.remove.length,
      restore: plan.restore.length,
      moves: plan.moves.length,
      cost: plan.cost,
    },
    reasons: plan?.reasons ?? (errors.length > 0 ? [] : [NO_RULE]),
    orphans,
    held: heldMachines(reading),
    breakers: reading.breakers?.open ?? [],
    warnings,
    error: errors.join('; ') || undefined,
  };
}

function loadOf(nodes: Node[], slotsEach: number | undefined): Omit<NonNullable<PoolStatus['load']>, 'pending'> {
  const ready = nodes.filter((node) => node.state === 'ready');
  const units = nodes.flatMap((node) => node.units ?? []);
  return {
    units: units.filter((unit) => !unit.daemon).length,
    slots: slotsEach === undefined ? undefined : slotsEach * ready.length,
    reservedMemory: sum(units, (unit) => unit.memory ?? 0),
    memory: sum(ready, (node) => node.memory ?? 0),
  };
}

/** For each pool, a warning for each other installation that has machines with its label. */
export async function foreignMachines(context: ScalerContext, pools: string[]): Promise<Map<string, string[]>> {
  const warnings = new Map(pools.map((pool) => [pool, [] as string[]]));
  const byLabel = new Map(pools.map((pool) => [poolLabel(pool), pool]));
  const adopted = new Set((await context.ledger.list()).map((machine) => `${machine.iaas}/${machine.cloudId}`));
  const reachable = [...context.clouds].filter(
    ([, cloud]) => cloud.inventory.peek()?.error === undefined && cloud.inventory.peek(),
  );
  await Promise.all(
    reachable.map(async ([iaas, { driver }]) => {
      const machines = await driver.list({}, context.shutdown).catch(() => []);
      const others = machines.filter(
        ({ id, labels }) =>
          (labels[INSTALLATION_LABEL] ?? context.installation) !== context.installation &&
          !adopted.has(`${iaas}/${id}`),
      );
      for (const some of groupBy(
        others,
        ({ labels }) => `${labels[INSTALLATION_LABEL]}/${labels[POOL_LABEL]}`,
      ).values()) {
        const { [INSTALLATION_LABEL]: installation, [POOL_LABEL]: label = '' } = some[0]?.labels ?? {};
        const pool = byLabel.get(label) ?? '';
        const names = `${plural(some.length, 'machine')} (${listSome(some.map(({ name }) => name))})`;
        const fix = `poolscale machine adopt --pool ${pool} --iaas ${iaas} --installation ${installation}`;
        warnings
          .get(pool)
          ?.push(`installation ${installation} has ${names} with this pool's label; if they are yours: ${fix}`);
      }
    }),
  );
  return warnings;
}

const STUCK_CODES = new Set([
  'max-nodes',
  'max-hourly-cost',
  'price-unknown',
  'unavailable',
  'cannot-grow',
  'unplaceable',
  'refused',
  'mass-failure',
  'not-credible',
  'breaker-open',
  'overflow-stays',
]);

/** The reasons that say that a pool needs what poolscale may not or can't give it. A paused pool has none. */
export function stuckReasons({ record, plan }: Reading): Reason[] {
  return record.paused || !plan ? [] : plan.reasons.filter(({ code }) => STUCK_CODES.has(code));
}
