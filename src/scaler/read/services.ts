import { isDeepStrictEqual } from 'node:util';
import { sum } from '../../model/numbers.js';
import { DIMENSIONS } from '../../model/rule.js';
import type { ObservedService, Service, Snapshot, Unit, Used } from '../../model/snapshot.js';
import type { RuleBook } from '../../rules/book.js';
import { claimOn } from '../../rules/conflicts.js';
import { defined, groupBy } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { nearest } from '../../util/input/validate.js';
import { describeBackoff, isWaiting } from '../backoff.js';
import type { SignalSource, Uses } from '../context.js';
import { asKey, backoffKey, type PoolUpdate, scaleSubject, type ServiceState } from '../pool-store.js';
import type { PoolUse } from '../usage/sampler.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';
import { timerStart, type Watch } from './watch.js';

export interface ServiceReadings {
  /** All that the cluster has. Absent where they could not be read. */
  observed?: ObservedService[];
  /** Every signal of the config. One that failed, or that the rule does not name, is null. */
  signals: Record<string, number | null>;
  errors: string[];
}

interface Ways {
  observe(): Promise<ObservedService[]>;
  read(name: string, source: SignalSource): Promise<number>;
}

export async function readServices(
  { signals }: Uses<'signals'>,
  { rule }: PoolRecord,
  ways: Ways,
): Promise<ServiceReadings> {
  const named = new Set(rule?.services?.flatMap(({ target }) => Object.keys(target)));
  const errors: string[] = [];
  const note =
    (what: string) =>
    (error: unknown): undefined =>
      void errors.push(`stale: ${what} could not be read: ${messageOf(error)}`);
  const [observed, ...entries] = await Promise.all([
    ways.observe().catch(note('the services')),
    ...Array.from(signals, async ([name, source]) => {
      const value = named.has(name) ? await ways.read(name, source).catch(note(`signal ${name}`)) : undefined;
      return [name, value ?? null] as const;
    }),
  ]);
  return { observed, signals: Object.fromEntries(entries), errors: errors.sort() };
}

/** The snapshot with the services that its rule names, and with the nearest to each name that the cluster lacks. */
export function withServices(
  snapshot: Snapshot,
  reading: Reading,
  { observed, signals, errors }: ServiceReadings,
  rules: RuleBook,
): { snapshot: Snapshot; errors: string[] } {
  const { record, use, stranded, renames } = reading;
  const holds = { ...snapshot.holds };
  if (!observed) {
    // The nodes may still grow, as under a rule with no services.
    holds.remove ??= 'The services could not be read.';
    return { snapshot: { ...snapshot, rule: { ...snapshot.rule, services: [] }, holds }, errors };
  }
  // The new replicas are in no snapshot until their scheduler shows them.
  if (isBeingScaled(record)) holds.remove ??= 'A replica count is being set.';

  const names = observed.map(({ name }) => name);
  const named = snapshot.rule.services?.map(({ name }) => name) ?? [];
  const wanted = new Set(named.map((name) => (names.includes(name) ? name : nearest(name, names))));
  const claims = new Map(named.map((name) => [name, claimOn(rules, record.pool, name)]));
  const stopped = stranded.length + renames.length > 0 ? 'is in a pool that is stopped' : undefined;
  const unitsOf = groupBy(
    snapshot.nodes.flatMap((node) => node.units ?? []),
    (unit) => unit.app,
  );
  const services = observed
    .filter(({ name }) => wanted.has(name))
    .map((service) => {
      const { held, ...standing } = standingOf(service, reading);
      const used = recentUse(service.name, unitsOf.get(service.name), use);
      return defined({ ...service, ...standing, used, held: claims.get(service.name) ?? stopped ?? held });
    });
  const claimed = [...claims].flatMap(([name, claim]) => (claim ? `service ${name} ${claim}` : []));
  return { snapshot: { ...snapshot, signals, services, holds }, errors: [...errors, ...claimed] };
}

function isBeingScaled({ events }: PoolRecord): boolean {
  return events.some(({ running, action }) => running && action === 'scale');
}

/** What earlier passes have left of a service. */
function standingOf(service: ObservedService, { record, watch }: Reading): Partial<Service> {
  const state = record.state.services?.[asKey(service.name)];
  const backoff = record.state.backoffs?.[backoffKey(scaleSubject(service.name))];
  const marks = (state?.enough ?? [])
    .filter(({ replicas }) => replicas < service.replicas && !isOthersChange(service, state))
    .map(({ replicas, since }) => ({ replicas, since: timerStart(watch, since).toISOString() }));
  return {
    held:
      (isBeingScaled(record) ? 'waits for a change of count that is under way' : undefined) ??
      (isWaiting(backoff, watch.now) ? `is ${describeBackoff(backoff, watch.now)}` : service.held),
    failing: backoff && true,
    setAt: setAtOf(service, state, watch)?.toISOString(),
    lowSince: marks.at(-1)?.since,
    enoughSince: marks.length > 0 ? marks : undefined,
  };
}

function isOthersChange({ replicas }: ObservedService, state: ServiceState | undefined): boolean {
  return state?.replicas !== undefined && replicas !== state.replicas && replicas !== state.asked;
}

/** A time in the future was stored before the clock was set back. */
function setAtOf(service: ObservedService, state: ServiceState | undefined, { now }: Watch): Date | undefined {
  return isOthersChange(service, state) || Number(state?.setAt) > now ? new Date(now) : state?.setAt;
}

/**
 * A sum of high-water marks would count the load twice once it has spread over more replicas. The replicas' latest
 * readings fall short just after some have gone, and the app's total where one reading was missed, so the larger counts.
 */
function recentUse(name: string, units: Unit[] = [], use: PoolUse | undefined): Used | undefined {
  const [cpu, memory] = DIMENSIONS.map((dimension) => {
    const figures = units.flatMap(({ id }) => use?.units.get(id)?.recent[dimension] ?? []);
    const total = use?.apps.get(name)?.recent[dimension] ?? 0;
    return figures.length > 0
      ? Math.max(
          total,
          sum(figures, (figure) => figure),
        )
      : undefined;
  });
  return (cpu ?? memory) === undefined ? undefined : defined({ cpu, memory });
}

/** Each field is written by itself, since an event may be noting what it `asked` for at the same time. */
export function serviceNotes({ record, snapshot, plan, watch }: Reading): PoolUpdate['update'][] {
  const stored = record.state.services ?? {};
  const named = new Map(record.rule?.services?.map(({ name }) => [asKey(name), name]));
  return [...new Set([...Object.keys(stored), ...named.keys()])].flatMap((key): PoolUpdate['update'][] => {
    const [name, state] = [named.get(key), stored[key]];
    if (name === undefined) return [{ $unset: { [`services.${key}`]: '' } }];
    const service = snapshot?.services?.find((each) => each.name === name);
    const enough = plan?.enough?.find((each) => each.service === name)?.replicas;
    const next: ServiceState = {
      replicas: service?.replicas ?? state?.replicas,
      setAt: service ? setAtOf(service, state, watch) : state?.setAt,
      enough: service && enough !== undefined ? marksAfter(service, enough, watch) : undefined,
    };
    return (Object.keys(next) as (keyof ServiceState)[])
      .filter((field) => !isDeepStrictEqual(next[field], state?.[field]))
      .map((field) => {
        const path = `services.${key}.${field}`;
        return next[field] === undefined ? { $unset: { [path]: '' } } : { $set: { [path]: next[field] } };
      });
  });
}

/** Lowest count first. A count has been enough for as long as it, or any below it, has. */
export function marksAfter(
  { enoughSince = [] }: Service,
  enough: number,
  { now }: Pick<Watch, 'now'>,
): ServiceState['enough'] {
  const marks = enoughSince.map(({ replicas, since }) => ({ replicas, since: new Date(since) }));
  const since = marks.findLast(({ replicas }) => replicas <= enough)?.since ?? new Date(now);
  return [{ replicas: enough, since }, ...marks.filter(({ replicas }) => replicas > enough)];
}
