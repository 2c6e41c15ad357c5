import type { Plan } from '../../../model/plan.js';
import { DIMENSIONS } from '../../../model/rule.js';
import { type Reason, type Snapshot, type Unit, UNLEARNT_MARGIN, type Used } from '../../../model/snapshot.js';
import { groupBy } from '../../../util/collections.js';
import { InputError } from '../../../util/errors.js';
import { listSome, plural } from '../../../util/format.js';
import { assess, unitsWithoutPlace } from '../assess.js';
import { usedBy } from '../fit/usage.js';
import { withinLimits } from '../grow/budget.js';
import { neededRentals } from '../grow/growth.js';
import { few, nameOf, reason } from '../wording.js';
import { type Count, countOf, type Subject, totalUse } from './count.js';
import { serviceFor } from './target.js';

export const SERVICE_ERROR = 'service-error';

export interface ServicesPlan extends Pick<Plan, 'scale' | 'enough' | 'reasons'> {
  /** The pool with its replicas as they will be, for which the nodes are planned. */
  snapshot: Snapshot;
  /** By name: why each has its count. */
  services: Map<string, Reason>;
}

type Change = Subject & Count & Pick<Lack, 'limit'>;

/** Sets the counts of the rule's services. Their new replicas are demand in the same plan. */
export function planServices(snapshot: Snapshot): ServicesPlan {
  const { rule, nodes, services = [] } = snapshot;
  if (!rule.services) return { snapshot, reasons: [], services: new Map() };
  const atWork = nodes.flatMap((node) => (node.state !== 'unready' && node.units) || []);
  const unitsOf = groupBy(atWork, (unit) => unit.app);
  const errors = new Map<string, Reason>();
  const changes = rule.services.flatMap((entry): Change[] => {
    try {
      const subject = { rule: entry, service: serviceFor(entry, services), running: unitsOf.get(entry.name) ?? [] };
      return [{ ...subject, ...countOf(subject, snapshot) }];
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      errors.set(
        entry.name,
        reason(SERVICE_ERROR, `Service ${nameOf({ id: entry.name })} is not scaled: ${error.message}`),
      );
      return [];
    }
  });
  trimToPool(snapshot, changes);
  return {
    snapshot: {
      ...withReplicas(snapshot, changes),
      holds: holdsFor(snapshot, changes),
      goal: goalFor(snapshot, changes),
    },
    scale: changes.filter(isChange).map(({ service, to }) => ({ service: service.name, from: service.replicas, to })),
    enough: changes.flatMap(({ service, enough }) =>
      enough === undefined ? [] : { service: service.name, replicas: enough },
    ),
    reasons: [...reasonsFor(changes), ...errors.values()],
    services: new Map([...changes.map((change) => [change.service.name, accountOf(change)] as const), ...errors]),
  };
}

/** No node goes while the services may be about to need it. */
function holdsFor({ holds, rule, nodes, signals = {} }: Snapshot, changes: readonly Change[]): Snapshot['holds'] {
  const named = new Set(rule.services?.flatMap(({ target }) => Object.keys(target)));
  const unknown = [...named].filter((name) => signals[name] === null);
  // A deploy may be waiting for a dead node to be replaced.
  const isWhole = nodes.every(({ state }) => state !== 'unready');
  const owed = changes.find(({ isOwedMore }) => isOwedMore && isWhole)?.service.name;
  const cause =
    unknown.length > 0
      ? `Signal ${listSome(unknown)} could not be read.`
      : owed && `Service ${nameOf({ id: owed })} waits for more replicas.`;
  return cause ? { ...holds, remove: holds?.remove ?? cause } : holds;
}

/** The history has no trace of replicas that were never asked for, so it would call the goal met. */
function goalFor({ goal }: Snapshot, changes: readonly Change[]): Snapshot['goal'] {
  const cut = changes.find(({ limit }) => limit);
  if (!cut) return goal;
  const message = `${cut.limit} keeps replicas from service ${nameOf({ id: cut.service.name })}`;
  return { ...(goal ?? UNLEARNT_MARGIN), state: 'out-of-reach', message };
}

/** It tells of a change of count. */
export function isScaling({ code }: Reason): boolean {
  return code === 'scale-up' || code === 'scale-down';
}

function isChange({ service, to }: Change): boolean {
  return to !== service.replicas;
}

/** Cuts each raise, in the rule's order, to what the pool can hold within its limits. `minReplicas` is never cut. */
function trimToPool(snapshot: Snapshot, changes: Change[]): void {
  const raises = new Map(changes.filter(({ service, to }) => to > service.replicas).map((each) => [each, each.to]));
  const lacking = (): Lack => lackIn(withReplicas(snapshot, changes, { evenIfFailing: true }));
  if (raises.size === 0 || lacking().units === 0) return;
  for (const [change, wanted] of raises)
    change.to = Math.min(wanted, Math.max(change.service.replicas, change.rule.minReplicas));
  const before = lacking().units;
  for (const [change, wanted] of raises) {
    let [fits, tooMany] = [change.to, wanted + 1];
    let cut: Lack | undefined;
    for (change.to = wanted; tooMany - fits > 1; change.to = (fits + tooMany) >> 1) {
      const lack = lacking();
      if (lack.units <= before) fits = change.to;
      else [tooMany, cut] = [change.to, lack];
    }
    change.to = fits;
    if (!cut) continue;
    const { limit } = cut;
    const cause = limit
      ? `${limit} lets the pool hold no more`
      : 'no node has room for more, and none that would can be rented at present';
    change.limit = limit;
    const needs = `needs ${plural(wanted, 'replica')} and gets ${fits}`;
    change.obstacle = reason('replicas-limited', `Service ${nameOf({ id: change.service.name })} ${needs}: ${cause}`, {
      fix: limit && `raise ${limit}`,
    });
  }
}

interface Lack {
  /** Those that would have no place, even on the nodes that may be rented. */
  units: number;
  /** The rule's field that stands in the way, if one does. */
  limit?: string;
}

function lackIn(snapshot: Snapshot): Lack {
  const assessment = assess(snapshot);
  const { rentals, reasons } = withinLimits(assessment.pool, neededRentals(assessment));
  const codes = reasons.map(({ code }) => code);
  const limit = codes.includes('max-nodes') ? 'maxNodes' : codes.length > 0 ? 'maxHourlyCost' : undefined;
  return { units: unitsWithoutPlace(assessment, new Set(rentals)), limit };
}

/** New replicas wait, those that a lower count makes needless don't, and the unmeasured ones get their share of the use. */
function withReplicas(snapshot: Snapshot, changes: readonly Change[], { evenIfFailing = false } = {}): Snapshot {
  const shares = new Map(snapshot.rule.targetUsage && changes.map((change) => [change.service.name, shareOf(change)]));
  const sized = (unit: Unit): Unit => {
    const used = shares.get(unit.app ?? '');
    return used && !usedBy(unit) ? { ...unit, used } : unit;
  };
  const needless = new Map(changes.map(({ service, to }) => [service.name, service.replicas - to]));
  const isNeeded = ({ app = '' }: Unit): boolean => {
    const left = needless.get(app) ?? 0;
    if (left > 0) needless.set(app, left - 1);
    return left <= 0;
  };
  const added = changes.flatMap((change) => (change.service.failing && !evenIfFailing ? [] : newReplicas(change)));
  const pending = (snapshot.pending ?? []).filter(isNeeded).concat(added).map(sized);
  const nodes =
    shares.size > 0
      ? snapshot.nodes.map((node) => ({ ...node, units: node.units && node.units.map(sized) }))
      : snapshot.nodes;
  return { ...snapshot, nodes, pending };
}

/** They have no id, as no scheduler knows of them yet. */
function newReplicas({ service: { name, replicas, unit }, to }: Change): Unit[] {
  const length = Math.max(0, to - replicas);
  return Array.from({ length }, (_, index) => ({
    ...unit,
    id: '',
    app: name,
    name: `${name} replica ${replicas + index + 1}`,
  }));
}

function shareOf(change: Change): Used | undefined {
  const [cpu, memory] = DIMENSIONS.map((each) => (totalUse(change, each) ?? 0) / Math.max(1, change.to) || undefined);
  return usedBy({ used: { cpu, memory, estimated: true } });
}

function accountOf(change: Change): Reason {
  const { service, to, figures, obstacle } = change;
  return (
    obstacle ??
    (isChange(change)
      ? scaling(change)
      : reason('enough-replicas', `${nameOf({ id: service.name })} keeps ${plural(to, 'replica')}: ${figures}`))
  );
}

function scaling({ service, to, figures }: Change): Reason {
  const message = `Scaling ${nameOf({ id: service.name })} from ${service.replicas} to ${plural(to, 'replica')}: ${figures}`;
  return to > service.replicas ? reason('scale-up', message) : reason('scale-down', message);
}

function* reasonsFor(changes: readonly Change[]): Generator<Reason> {
  yield* changes.filter(isChange).map(scaling);
  for (const { obstacle } of changes) if (obstacle) yield obstacle;
  const steady = changes.filter((change) => !change.obstacle && !isChange(change));
  const describe = ({ service, figures }: Change): string =>
    `${nameOf({ id: service.name })} keeps ${service.replicas} (${figures})`;
  if (steady.length > 0) yield reason('enough-replicas', `No change of replicas: ${few(steady, describe)}`);
}
