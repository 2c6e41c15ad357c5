import type { History } from '../events/history.js';
import { Cloud } from '../iaas/cloud.js';
import { INSTALLATION_LABEL, POOL_LABEL, poolLabel } from '../model/labels.js';
import { isBeingDeleted } from '../model/machine.js';
import { shareOf, sum } from '../model/numbers.js';
import { type Node, type Price, type Reason, stateOf } from '../model/snapshot.js';
import { groupBy, Tally } from '../util/collections.js';
import { command, listSome, plural, shellWord } from '../util/format.js';
import { describeBackoff, isWaiting } from './backoff.js';
import type { ScalerContext } from './context.js';
import { healthOf, stuckReasons } from './health.js';
import { converted, isPriced, monthlyPriceOf, priceOf, rounded } from './plan/money.js';
import { nameOf, reason } from './plan/wording.js';
import { preview } from './preview.js';
import { heldMachines } from './read/held.js';
import type { Reading } from './read/reading.js';
import type { PoolFacts, PoolStatus } from './reports.js';
import { usageOf } from './usage/report.js';
import { NO_RULE } from './visit.js';

export async function readStatus(
  context: ScalerContext & { history: History },
  pool?: string,
  longestReadMs?: number,
): Promise<PoolStatus[]> {
  const readings = await preview(context, { pool, measuresAll: true, longestReadMs });
  const pools = readings.map(({ record }) => record.pool);
  const foreign = await foreignMachines(context, pools);
  return Promise.all(
    readings.map(async (reading) => {
      const own = factsOf(reading);
      const lastDecision = await lastDecisionOf(context.history, own.pool);
      const facts = { ...own, lastDecision, warnings: [...own.warnings, ...(foreign.get(own.pool) ?? [])] };
      return { ...facts, health: healthOf(facts, { readAt: reading.nodes && new Date(reading.watch.now) }) };
    }),
  );
}

export async function lastDecisionOf(history: History, pool: string): Promise<PoolStatus['lastDecision']> {
  const last = await history.latest(pool);
  if (!last) return undefined;
  const { _id, action, startTime, running, error, interrupted, partial, cancelledBy, repeats, reasons } = last;
  return {
    id: _id.toHexString(),
    action,
    startTime,
    running,
    error,
    interrupted,
    partial,
    cancelledBy,
    repeats,
    reasons,
  };
}

export function factsOf(reading: Reading): PoolFacts {
  const { record, nodes: merged, snapshot, plan, errors } = reading;
  const nodes = merged?.map(({ node }) => node);
  const counts = { ready: 0, booting: 0, draining: 0, cordoned: 0, unready: 0 };
  for (const node of nodes ?? []) counts[stateOf(node)]++;
  // A pool that can't be read still costs what its machines did.
  const rented: Price[] =
    nodes?.filter((node) => node.metadata?.iaas) ?? record.machines.map(({ price = {} }) => price);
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
    .map((node) => `node ${nameOf(node)}: ${node.problem}`);
  if (orphans.length > 0) {
    warnings.push(`orphan: ${listSome(orphans)} is paid for but is no node; "poolscale machine remove ID" destroys it`);
  }
  return {
    pool: record.pool,
    size: nodes?.length ?? record.machines.length,
    nodes: nodes && counts,
    load: nodes && loadOf(nodes, reading),
    usage: usageOf(reading),
    services: servicesOf(reading),
    goal: goalOf(reading),
    rollout: rolloutOf(reading),
    costPerHour: Object.fromEntries([...priced].map(([currency, some]) => [currency, priceOf(some)])),
    costPerMonth: Object.fromEntries([...priced].map(([currency, some]) => [currency, monthlyPriceOf(some)])),
    paused: record.paused !== undefined,
    unpriced: rented.filter((node) => !isPriced(node)).length,
    stale: !nodes || nodes.some((node) => node.state === 'ready' && node.units === null),
    next: plan && {
      add: plan.add.length,
      remove: plan.remove.length,
      restore: plan.restore.length,
      moves: plan.moves.length,
      scale: plan.scale,
      cost: plan.cost,
    },
    reasons: plan?.reasons ?? (record.rule || errors.length > 0 ? [] : [NO_RULE]),
    stuck: stuckReasons(reading),
    backoff: backoffReason(reading),
    unready: nodes?.filter(({ state }) => state === 'unready').map(nameOf) ?? [],
    orphans,
    held: heldMachines(reading),
    breakers: reading.breakers?.open ?? [],
    warnings,
    error: errors.join('; ') || undefined,
  };
}

/** Only while it holds back something that the pool needs. */
function backoffReason({ record: { pool, state }, plan, watch: { now } }: Reading): Reason | undefined {
  const backoff = Object.values(state.backoffs ?? {}).find((each) => !each.scope && isWaiting(each, now));
  if (!backoff || !plan?.reasons.some(({ code }) => code === 'held')) return undefined;
  const fix = `mend that; ${command('event', 'list', '--pool', pool, '--failed')} has the whole of it`;
  return reason('backing-off', `The last ${backoff.action} failed, so the pool is ${describeBackoff(backoff, now)}`, {
    fix,
  });
}

/** The keys of the machines whose template has changed. */
export function outdatedIn({ nodes = [] }: Reading): string[] {
  return nodes.flatMap(({ node, machine }) =>
    node.outdated && machine && !isBeingDeleted(machine) ? machine._id : [],
  );
}

function rolloutOf(reading: Reading): PoolStatus['rollout'] {
  const { rollout, rule, machines } = reading.record;
  const outdated = outdatedIn(reading);
  if (outdated.length === 0) return undefined;
  const state =
    rollout?.stopped === undefined ? ((rollout ?? rule?.replaceOutdated) ? 'rolling' : 'outdated') : 'stopped';
  return { state, outdated, machines: machines.length };
}

function goalOf({ snapshot, plan }: Reading): PoolStatus['goal'] {
  if (!snapshot?.goal) return undefined;
  const { achieved, extraNodes } = snapshot.goal;
  const state = plan?.reasons.some(({ code }) => code === 'goal-out-of-reach') ? 'out-of-reach' : snapshot.goal.state;
  const maxWaiting = shareOf(snapshot.rule.maxWaiting);
  const priced = snapshot.nodes.filter(isPriced).length;
  const cost = priced > 0 && extraNodes !== undefined && plan?.cost;
  return {
    maxWaiting,
    state: state ?? ((achieved ?? 0) > maxWaiting ? 'missed' : 'met'),
    achieved,
    extraNodes,
    ...(cost && { costPerMonth: rounded((extraNodes * cost.perMonth) / priced), currency: cost.currency }),
  };
}

function loadOf(nodes: Node[], { record: { rule }, snapshot, view }: Reading): PoolStatus['load'] {
  const ready = nodes.filter((node) => node.state === 'ready');
  const units = nodes.flatMap((node) => node.units ?? []);
  return {
    units: units.filter((unit) => !unit.daemon).length,
    slots: rule?.maxContainerCount && rule.maxContainerCount * ready.length,
    reservedMemory: sum(units, (unit) => unit.memory ?? 0),
    memory: sum(ready, (node) => node.memory ?? 0),
    pending: (snapshot ?? view)?.pending?.length ?? 0,
  };
}

function servicesOf({ snapshot }: Reading): PoolStatus['services'] {
  if (!snapshot?.services) return undefined;
  const placed = new Tally(snapshot.nodes.flatMap((node) => node.units ?? []).map((unit) => unit.app));
  return snapshot.services
    .filter(({ name }) => snapshot.rule.services?.some((entry) => entry.name === name))
    .map(({ name, replicas }) => ({ name, replicas, placed: placed.of(name) }));
}

/** For each pool, a warning for each other installation that has machines with its label. */
export async function foreignMachines(context: ScalerContext, pools: string[]): Promise<Map<string, string[]>> {
  const warnings = new Map(pools.map((pool) => [pool, [] as string[]]));
  const byLabel = new Map(pools.map((pool) => [poolLabel(pool), pool]));
  const adopted = new Set((await context.ledger.list()).map((machine) => `${machine.iaas}/${machine.cloudId}`));
  const warnOf = async ([iaas, { driver, inventory }]: [string, Cloud]): Promise<void> => {
    const listing = inventory.peek();
    if (!listing || listing.error !== undefined) return;
    const machines = await driver.list({}, context.shutdown).catch(() => []);
    const others = machines.filter(({ id }) => !adopted.has(`${iaas}/${id}`));
    for (const [installation, all] of groupBy(others, ({ labels }) => labels[INSTALLATION_LABEL])) {
      if (installation === undefined || installation === context.installation) continue;
      for (const [pool = '', some] of groupBy(all, ({ labels }) => byLabel.get(labels[POOL_LABEL] ?? ''))) {
        const names = `${plural(some.length, 'machine')} (${listSome(some.map(({ name }) => name))})`;
        const fix = `poolscale machine adopt --pool ${shellWord(pool)} --iaas ${shellWord(iaas)} --installation ${shellWord(installation)}`;
        warnings
          .get(pool)
          ?.push(`installation ${installation} has ${names} with this pool's label; if they are yours: ${fix}`);
      }
    }
  };
  await Promise.all([...context.clouds].map(warnOf));
  return warnings;
}
