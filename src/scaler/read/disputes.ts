// Where the scheduler and the planner disagree, the scheduler is right.
import { isDeepStrictEqual } from 'node:util';
import type { Machine } from '../../model/machine.js';
import { byId } from '../../model/numbers.js';
import { appOf, type Snapshot, type Unit } from '../../model/snapshot.js';
import { defined, groupBy, Tally } from '../../util/collections.js';
import { asKey, type Dispute, type PoolUpdate, type Stranding } from '../pool-store.js';
import type { Reading } from './reading.js';
import { timerStart } from './watch.js';

/** A scheduler tries a unit again within about ten seconds of a change. */
const PATIENCE_MS = 30_000;
const MOST_DISPUTES = 1000;

function refusedByApp(pending: readonly Unit[] = []): Map<string, Unit[]> {
  return groupBy(
    pending.filter(({ waitsBecause }) => waitsBecause !== undefined),
    appOf,
  );
}

/** The stored disputes as they stand now. One ends once no unit of its app waits. */
function disputesOf({ record, watch }: Reading, refused: Map<string, Unit[]>): Dispute[] {
  return (record.state.disputes ?? []).flatMap(({ app, waiting: before, since, refusedAt }) => {
    const waiting = refused.get(app)?.length ?? 0;
    const start = since && waiting >= before ? timerStart(watch, since) : undefined;
    if (waiting === 0) return [];
    const isOver = start && watch.now - start.getTime() >= PATIENCE_MS;
    return defined(isOver ? { app, waiting, refusedAt: start } : { app, waiting, since: start, refusedAt });
  });
}

/** A pass can see a node ready before the ledger has its join. */
function joinedAfter(machine: Machine | undefined, time: Date): boolean {
  return machine?.state === 'creating' || machine?.state === 'booting' || Number(machine?.joinedAt) > +time;
}

/** Marks the pending units of each app that the scheduler has refused for too long. */
export function withDisputes(snapshot: Snapshot, reading: Reading): Snapshot {
  const { record, nodes = [], findings } = reading;
  if (!record.state.disputes?.length) return snapshot;
  const refused = refusedByApp(snapshot.pending);
  const unproven = record.machines.filter((machine) => machine.rentedFor && !findings?.judged.has(machine));
  const marked = new Map<Unit, Unit>();
  for (const { app, refusedAt } of disputesOf(reading, refused)) {
    const units = refused.get(app)?.toSorted(byId) ?? [];
    if (!refusedAt) continue;
    const refusing = nodes
      .filter(({ node, machine }) => node.state === 'ready' && !joinedAfter(machine, refusedAt))
      .map(({ node }) => node.id);
    // A machine that has taken one of the app's units has passed its trial, whichever unit it was rented for.
    const passed = new Set(
      nodes.filter(({ node }) => node.units?.some((unit) => unit.app === app)).map(({ machine }) => machine),
    );
    const ids = new Set(units.map(({ id }) => id));
    const trials = unproven.filter((machine) => !passed.has(machine) && machine.rentedFor?.some((id) => ids.has(id)));
    // One that has joined and is refusing too would only make its unit rent another. It is judged first.
    const hopeful = trials.filter(({ node = '' }) => !refusing.includes(node));
    // The breaker counts misses by the unit, so the trials stay with one that has had some.
    const missed = units.filter(({ barredFrom }) => barredFrom);
    const next = missed.find(({ barredFrom }) => barredFrom?.length === 0) ?? missed[0] ?? units[0];
    const onTrial = new Set(trials.length > 0 ? hopeful.flatMap(({ rentedFor = [] }) => rentedFor) : [next?.id]);
    for (const unit of units) {
      const { id, barredFrom = [] } = unit;
      const refusedBy = unit.refusedBy ? [...new Set([...unit.refusedBy, ...refusing])] : refusing;
      marked.set(unit, { ...unit, refusedBy, barredFrom, disputed: onTrial.has(id) ? 'onTrial' : 'waiting' });
    }
  }
  return { ...snapshot, pending: snapshot.pending?.map((unit) => marked.get(unit) ?? unit) };
}

/** Marks the running units of each app that a drain has stranded, until something has changed. */
export function withStrandings(snapshot: Snapshot, { record }: Reading): Snapshot {
  const standing = Object.values(record.state.strandings ?? {}).filter((each) => !isOutdated(each, snapshot));
  if (standing.length === 0) return snapshot;
  const causes = new Map(standing.map(({ app, because }) => [app, because]));
  const marked = (unit: Unit): Unit =>
    causes.has(appOf(unit)) ? { ...unit, strandedBecause: causes.get(appOf(unit)) } : unit;
  return {
    ...snapshot,
    nodes: snapshot.nodes.map((node) => ({ ...node, units: node.units && node.units.map(marked) })),
  };
}

/** Nothing while the pool is being drained, or can't be read in full. */
function standingOf(app: string, { nodes, pending = [], doubt }: Snapshot): Stranding['after'] {
  if (doubt !== undefined || nodes.some(({ state, units }) => state === 'draining' || units === null)) return undefined;
  const all = [...nodes.flatMap(({ units }) => units ?? []), ...pending];
  const ids = nodes.map(({ id }) => id).sort();
  return { digest: asKey(JSON.stringify([ids, new Tally(all.map(appOf)).of(app)])), units: all.length };
}

/** Only less work counts as a change of the load, or a busy pool would try the same drain again and again. */
function isOutdated({ app, after }: Stranding, snapshot: Snapshot): boolean {
  const now = after && standingOf(app, snapshot);
  return now !== undefined && (now.digest !== after?.digest || now.units < after.units);
}

export function disputeNotes(reading: Reading): PoolUpdate['update'][] {
  const { record, snapshot, plan, watch } = reading;
  if (!snapshot || !plan) return [];
  const { disputes: stored = [], strandings = {} } = record.state;
  const updates = Object.entries(strandings).flatMap(([key, stranding]): PoolUpdate['update'][] => {
    if (isOutdated(stranding, snapshot)) return [{ $unset: { [`strandings.${key}`]: '' } }];
    const after = stranding.after ? undefined : standingOf(stranding.app, snapshot);
    return after ? [{ $set: { [`strandings.${key}`]: { ...stranding, after } } }] : [];
  });
  if (stored.length === 0 && !plan.fitting) return updates;

  const refused = refusedByApp(snapshot.pending);
  const known = new Map(disputesOf(reading, refused).map((dispute) => [dispute.app, dispute]));
  const fitting = new Set(plan.fitting);
  const disputes = [...new Set([...known.keys(), ...fitting])]
    .map((app): Dispute => {
      const { since = new Date(watch.now), refusedAt } = known.get(app) ?? {};
      return defined({
        app,
        waiting: refused.get(app)?.length ?? 0,
        since: fitting.has(app) ? since : undefined,
        refusedAt,
      });
    })
    .filter(({ since, refusedAt }) => since ?? refusedAt)
    .slice(0, MOST_DISPUTES);
  return isDeepStrictEqual(disputes, stored) ? updates : [...updates, { $set: { disputes } }];
}
