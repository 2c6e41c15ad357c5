import { isQueued } from '../../demand/queue.js';
import type { EventAction } from '../../events/outcome.js';
import type { OpenMove } from '../../events/types.js';
import { sight } from '../../machines/sighting.js';
import { transition } from '../../machines/states.js';
import { narrowed } from '../../model/choice.js';
import { newMachineName } from '../../model/labels.js';
import type { Machine } from '../../model/machine.js';
import { hasAll } from '../../model/matching.js';
import type { Addition, Move, Plan } from '../../model/plan.js';
import type { LeavingCause, Reason } from '../../model/snapshot.js';
import { templateHash, templateLike, withEntry } from '../../model/template.js';
import { groupBy } from '../../util/collections.js';
import type { Uses } from '../context.js';
import { GROUP_BOUNDS } from '../plan/groups.js';
import { priceIn } from '../plan/money.js';
import { isScaling } from '../plan/services/index.js';
import { buildOf, identityOf } from '../read/templates.js';
import type { Reading } from '../read/reading.js';
import type { Decision } from './decision.js';

/** An event takes on no more than this, so that its document stays small. The rest is for the next one. */
const MOST_ITEMS = 1000;
const MOST_BYTES = 1_000_000;
/** A plan goes stale while its moves run. */
const MOST_REBALANCE_MOVES = 200;
const MOST_LISTED_UNITS = 200;
const UNKNOWNS = ['units-unknown', 'memory-unknown', 'usage-unknown'];
export const NO_ACTIONS = { add: [], remove: [], restore: [], moves: [], unplaceable: [] };

type Renter = Uses<'clock' | 'clouds' | 'installation'>;

export function hasActions(plan: Plan | undefined): boolean {
  return (
    plan !== undefined && [plan.add, plan.remove, plan.restore, plan.moves, plan.scale].some((list) => list?.length)
  );
}

export function restoreDecision({ plan, nodes = [] }: Reading): Decision | undefined {
  const wanted = new Set(plan?.restore);
  const draining = nodes
    .filter(({ node, machine }) => wanted.has(node.id) && machine?.state === 'draining')
    .slice(0, MOST_ITEMS);
  if (!plan || draining.length === 0) return undefined;
  return {
    ...scaling('restore', plan, { restore: draining.map(({ node }) => node.id) }),
    changes: draining.flatMap(({ machine }) => (machine ? [transition(machine, 'restoring')] : [])),
    more: true,
  };
}

export function addDecision(context: Renter, reading: Reading): Decision | undefined {
  const { plan, provisioner } = reading;
  if (!plan?.add.length) return undefined;
  const entries = withinBudget(newEntries(context, reading, provisioner, plan.add.slice(0, MOST_ITEMS)));
  const add = entries.map(({ metadata, template }) => ({ metadata, template }));
  return {
    ...scaling('add', plan, { add }),
    entries,
    more: entries.length < plan.add.length || plan.reasons.some(({ code }) => code === GROUP_BOUNDS),
  };
}

export function removeDecision(reading: Reading): Decision | undefined {
  const { plan } = reading;
  if (!plan?.remove.length) return undefined;
  const movesFrom = groupBy(plan.moves, (move) => move.from);
  const victims = withinBudget(plan.remove.map((id) => ({ id, moves: movesFrom.get(id) ?? [] })));
  const remove = victims.map(({ id }) => id);
  const moves = victims.flatMap((victim) => victim.moves);
  return {
    ...scaling('remove', plan, { remove, moves }),
    ...drainOf(reading, remove, moves, plan.leaving ?? 'surplus'),
    more: plan.leaving === 'interruption' || undefined,
  };
}

export function rebalanceDecision(reading: Reading): Decision | undefined {
  const { plan } = reading;
  if (!plan?.moves.length || plan.remove.length > 0) return undefined;
  const moves = withinBudget(plan.moves.slice(0, MOST_REBALANCE_MOVES));
  return { ...scaling('rebalance', plan, { moves }), moves: openMoves(reading, moves) };
}

export function drainOf(
  reading: Reading,
  victims: string[],
  moves: Move[],
  leaving: LeavingCause,
): Pick<Decision, 'changes' | 'moves'> {
  const wanted = new Set(victims);
  const changes = (reading.nodes ?? []).flatMap(({ node, machine, observed }) => {
    if (!machine || !wanted.has(node.id)) return [];
    const joinedAt = machine.joinedAt ?? machine.stateSince;
    const facts = { node: node.id, joinedAt, provisioner: reading.provisioner, cordonAnswered: undefined };
    const deadSince = node.deadSince === undefined ? undefined : new Date(node.deadSince);
    // Only now is it known that a cordon is none of poolscale's.
    const seen = sight(machine, observed, reading.watch.now);
    return [transition(machine, 'draining', { ...facts, ...seen, leaving, deadSince })];
  });
  return { changes, moves: openMoves(reading, moves) };
}

export function newEntries(
  context: Renter,
  { record, snapshot, breakers, catalogue }: Reading,
  provisioner: string | undefined,
  additions: Addition[],
): Machine[] {
  const now = new Date(context.clock.now());
  const { templates } = record;
  return additions.map(({ metadata, template, units = [], replaces, succeeds }) => {
    const awaited = units.filter((unit) => !isQueued(unit)).slice(0, MOST_LISTED_UNITS);
    const name = newMachineName(record.pool);
    const iaas = metadata.iaas ?? '';
    const written = templates[template ?? -1];
    const source = written ?? context.clouds.get(iaas)?.complete(templateLike(metadata, iaas), record.pool);
    const { id, hash = templateHash(metadata) } = identityOf(written) ?? {};
    const { facts } =
      catalogue?.rentable.find((offer) => offer.index === template && hasAll(offer.metadata, metadata)) ?? {};
    const model = written
      ? withEntry(narrowed(written, metadata), { offer: facts })
      : snapshot?.nodes.find((node) => hasAll(node.metadata, metadata));
    return {
      _id: name,
      name,
      pool: record.pool,
      iaas,
      installation: context.installation,
      provisioner,
      origin: 'created',
      state: 'creating',
      stateSince: now,
      epoch: 0,
      createdAt: now,
      metadata,
      template,
      templateId: id,
      templateHash: hash,
      writtenHash: identityOf(written)?.writtenHash,
      buildHash: written && buildOf(written, metadata, facts),
      trial: breakers?.trialKind(hash, awaited),
      price: model && priceIn(model),
      labels: source?.labels ?? {},
      addresses: {},
      identities: [],
      rentedFor: awaited.length > 0 ? awaited : undefined,
      replaces,
      succeeds,
    };
  });
}

export function operatorDecision(
  action: EventAction,
  message: string,
  actions: Partial<Decision['plan']> = {},
): Decision {
  return { kind: 'machine', action, reasons: [{ code: 'operator', message }], plan: { ...NO_ACTIONS, ...actions } };
}

export function scaling(action: EventAction, plan: Plan, actions: Partial<Decision['plan']>): Decision {
  const unplaceable = plan.unplaceable.slice(0, MOST_LISTED_UNITS);
  // The first reason stands for the event. A change of replicas has an event of its own, and what is unknown causes none.
  const isAside = (reason: Reason): number =>
    Number(UNKNOWNS.includes(reason.code) || (action !== 'scale' && isScaling(reason)));
  const reasons = plan.reasons.toSorted((a, b) => isAside(a) - isAside(b));
  return { kind: 'autoscale', action, reasons, plan: { ...NO_ACTIONS, unplaceable, ...actions } };
}

export function openMoves({ nodes = [] }: Reading, moves: Move[]): OpenMove[] {
  const keys = new Map(nodes.map(({ node, machine }) => [node.id, machine?._id]));
  return moves.map((move) => ({ ...move, fromMachine: keys.get(move.from), toMachine: keys.get(move.to) }));
}

/** The first items, and at least one. */
export function withinBudget<T>(items: T[]): T[] {
  let bytes = 0;
  const over = items.findIndex(
    (item, index) => index === MOST_ITEMS || (bytes += JSON.stringify(item).length) > MOST_BYTES,
  );
  return over === -1 ? items : items.slice(0, Math.max(1, over));
}
