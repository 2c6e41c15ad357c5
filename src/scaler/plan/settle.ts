import type { Plan } from '../../model/plan.js';
import { groupKey, type Labels, type Node, type Snapshot, type Unit } from '../../model/snapshot.js';
import { assess } from './assess.js';
import { foresee } from './foresee.js';
import { asItWillJoin, labelsKey } from './grow/offers.js';
import { planPool } from './index.js';
import { inOneCurrency, priceIn } from './money.js';
import { Pool, workOn } from './pool.js';
import { planServices } from './services/index.js';

/** The pool with its drains done, its replica counts set, and nothing left that only delays an action or renews a node. */
export function withoutDelays(given: Snapshot): Snapshot {
  const { rule, nodes, pending = [], ...rest } = inOneCurrency(given);
  const draining = nodes.filter(({ state }) => state === 'draining');
  return withCountsSet({
    ...rest,
    paused: undefined,
    holds: undefined,
    rollout: undefined,
    templateLimits: undefined,
    paidHours: undefined,
    consolidatedAt: undefined,
    rule: {
      ...rule,
      scaleDownAfter: 0,
      maxRemoveAtOnce: '100%',
      keepPaidHour: false,
      repairAfter: 'off',
      maxNodeAge: undefined,
      replaceOutdated: false,
      maintenance: undefined,
      schedules: undefined,
      services: rule.services?.map((service) => ({ ...service, scaleDownAfter: 0 })),
    },
    nodes: nodes.filter(({ state }) => state !== 'draining').map((node) => ({ ...node, replace: undefined })),
    pending: [...pending, ...draining.flatMap(workOn).map((unit) => ({ ...unit, movingTo: undefined }))],
  });
}

function withCountsSet(given: Snapshot): Snapshot {
  if (!given.rule.enabled || !given.rule.services) return given;
  const { snapshot, scale = [] } = planServices(given);
  // The planner has taken the needless replicas out of those that wait. The rest run.
  const waitingOf = (app: string): number => given.pending?.filter((unit) => unit.app === app).length ?? 0;
  const needless = new Map(scale.map(({ service, from, to }) => [service, from - to - waitingOf(service)]));
  const stays = ({ app = '' }: Unit): boolean => {
    const left = needless.get(app) ?? 0;
    needless.set(app, left - 1);
    return left <= 0;
  };
  return {
    ...snapshot,
    holds: undefined,
    rule: { ...snapshot.rule, services: undefined },
    nodes: snapshot.nodes.map((node) => ({ ...node, units: node.units && node.units.filter(stays) })),
    pending: snapshot.pending?.map((unit, index) => ({ ...unit, id: unit.id || `\0replica ${index}` })),
  };
}

/**
 * The pool once one pass has had its full effect, and whether that pass found nothing to do. `label` sets the ids of its
 * new nodes apart. Throws where too little is known of the pool.
 */
export function afterPass(given: Snapshot, label: string): { snapshot: Snapshot; isAtRest: boolean } {
  if (!given.rule.enabled) return { snapshot: given, isAtRest: true };
  const snapshot = withAllPlaced(given);
  const plan = planPool(snapshot);
  const isAtRest = plan.add.length + plan.remove.length + plan.moves.length === 0;
  return { snapshot: isAtRest ? snapshot : carriedOut(snapshot, plan, label), isAtRest };
}

/** Booting nodes have joined, and waiting units run where the planner sees room for them. */
function withAllPlaced(snapshot: Snapshot): Snapshot {
  const { pool, layout } = assess(snapshot);
  if (pool.isPartlyUnknown) throw new Error('the size or the units of a node are unknown');
  const arriving = new Map(
    layout.bins.map(({ id, guests }) => [id, guests.flatMap(({ cause, unit }) => (cause === 'pending' ? unit : []))]),
  );
  const joined = (booting: Node): Node => {
    const node = asItWillJoin(booting, pool.offers());
    const daemons = pool.daemons().on(node).units;
    const own = daemons.map((unit) => ({ ...unit, id: `${node.id} ${unit.id}` }));
    return { ...node, state: 'ready', units: [...own, ...workOn(node)] };
  };
  const nodes = snapshot.nodes
    .map((node) => (node.state === 'booting' ? joined(node) : node))
    .map((node) => ({
      ...node,
      units: node.units === null ? null : (node.units ?? []).concat(arriving.get(node.id) ?? []),
    }));
  const placed = new Set([...arriving.values()].flat());
  return { ...snapshot, nodes, pending: snapshot.pending?.filter((unit) => !placed.has(unit)) };
}

function carriedOut(snapshot: Snapshot, { add, remove, moves }: Plan, label: string): Snapshot {
  const units = new Map(snapshot.nodes.flatMap((node) => node.units ?? []).map((unit) => [unit.id, unit]));
  const transfers = moves.flatMap(({ unit: id, from, to }) => {
    const unit = units.get(id);
    return unit ? { item: { unit, from }, to } : [];
  });
  const offers = new Map(
    new Pool(snapshot).offers().map((offer) => [labelsKey(offer.metadata) + offer.template, offer]),
  );
  const rented = add.map(({ metadata, template, replaces }, index): Node => {
    const offer = offers.get(labelsKey(metadata) + template);
    const made = { id: `\0${label} ${index}`, createdAt: snapshot.now, metadata, template, replaces };
    return { ...offer?.capacity, ...priceIn(offer ?? {}), ...made, state: 'booting' };
  });
  const gone = snapshot.nodes.filter(({ id }) => remove.includes(id));
  const groups = snapshot.groups?.map((bounds) => {
    const isMember = ({ metadata = {} }: { metadata?: Labels }): boolean => groupKey(metadata) === groupKey(bounds);
    const growth = rented.filter(isMember).length - gone.filter(isMember).length;
    return { ...bounds, gain: (bounds.gain ?? Infinity) - growth, lose: (bounds.lose ?? Infinity) + growth };
  });
  const next = foresee(snapshot, { remove, transfers });
  return { ...next, groups, nodes: next.nodes.concat(rented) };
}
