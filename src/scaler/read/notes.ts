import { isDeepStrictEqual } from 'node:util';
import { paidUntil } from '../../machines/paid-hours.js';
import { hasJoined, isNews, sight } from '../../machines/sighting.js';
import { amend, transition } from '../../machines/states.js';
import { cloudFacts, isPassing, type Machine, type MachineChange, type MachinePatch } from '../../model/machine.js';
import type { Node } from '../../model/snapshot.js';
import type { Uses } from '../context.js';
import { priceIn } from '../plan/money.js';
import type { PoolUpdate } from '../pool-store.js';
import { disputeNotes } from './disputes.js';
import { groupNotes } from './groups.js';
import { listingOf } from './mismatches.js';
import { type MergedNode, NOTICE_MARGIN_MS } from './nodes.js';
import type { Reading } from './reading.js';
import { serviceNotes } from './services.js';
import { digestOf, templateFor } from './templates.js';
import { mayCloseLate } from './watch.js';

/** What a reading has learnt that must be stored. None of it needs a lock, and a steady pool has none. */
export interface Notes {
  pools: PoolUpdate[];
  machines: MachineChange[];
}

const FOREIGN_ROLLOUT_MS = 24 * 3600_000;

type Plugins = Uses<'clouds' | 'provisioners' | 'hooks'>;

export interface NoteOptions {
  /** No config tells how far apart these passes are, so each is stored. */
  isIrregular: boolean;
  /** The same pass has read the pool before, so this is no new pass to learn their pace from. */
  isRepeat?: boolean;
}

export function notesFrom(context: Plugins, reading: Reading, options: NoteOptions): Notes {
  const missing = new Set(reading.mismatches.missing);
  let hasTimer = [...reading.groups.values()].some(({ records }) => records.some(({ kind }) => kind !== 'unmet'));
  const machines = (reading.nodes ?? []).flatMap((merged) => {
    const { machine, node, observed } = merged;
    if (!machine || !['active', 'unjoined', 'destroying'].includes(machine.state)) return [];
    const cloud = context.clouds.get(machine.iaas);
    const isTimed = missing.has(machine) && cloud?.driver.goneAfterSeconds !== undefined;
    const missingSince = isTimed ? (machine.missingSince ?? new Date(reading.watch.now)) : undefined;
    const facts = isPassing(machine) ? {} : { ...fromCloud(machine, reading), ...fromNode(machine, merged, reading) };
    hasTimer ||=
      isTimed || node.deadSince !== undefined || (node.state !== 'unready' && machine.watchedUntil !== undefined);
    const patch = changesOnly(machine, { ...facts, missingSince });
    // It may have been deleted behind poolscale's back, and an omission is watched only in fresh listings.
    if (patch.unreadySince || (isTimed && !hasJoined(observed))) cloud?.inventoryOf(machine.metadata.group).expire();
    if (machine.state === 'unjoined' && hasJoined(observed) && !needsAdmission(context, reading, machine)) {
      const joined = { node: observed.id, joinedAt: new Date(reading.watch.now), provisioner: reading.provisioner };
      return transition(machine, 'active', { ...patch, ...joined, keep: undefined });
    }
    // Someone has opened it in its cluster, and it needs its traffic labels and runners again.
    if (
      node.state === 'ready' &&
      machine.state === 'active' &&
      Number(machine.cordoned?.at) < Number(reading.view?.asOf)
    )
      return transition(machine, 'restoring', { ...patch, cordoned: undefined, cordonAnswered: undefined });
    return Object.keys(patch).length > 0 ? amend(machine, patch) : [];
  });
  for (const machine of reading.nodes ? reading.record.ended.filter(({ unanswered }) => unanswered) : []) {
    hasTimer = true;
    if (paidUntil(machine, reading.watch.since) < reading.watch.now)
      machines.push(amend(machine, { unanswered: undefined }));
  }
  const updates = [
    ...poolNotes(reading),
    ...serviceNotes(reading),
    ...disputeNotes(reading),
    ...watchNotes(reading, hasTimer, options),
  ];
  const pools = updates.map((update) => ({ pool: reading.record.pool, update }));
  return { pools: [...pools, ...groupNotes(context.clouds, reading)], machines };
}

export async function saveNotes(context: Uses<'pools' | 'ledger'>, notes: Notes[]): Promise<void> {
  const changes = notes.flatMap(({ machines }) => machines);
  await context.pools.apply(notes.flatMap(({ pools }) => pools));
  await context.ledger.apply([], changes);
}

/** Adopted machines that have turned out to be nodes, and need more than a note of that. */
export function awaitingAdmission(context: Plugins, reading: Reading): Machine[] {
  return (reading.nodes ?? []).flatMap(({ machine, observed }) =>
    machine?.state === 'unjoined' && hasJoined(observed) && needsAdmission(context, reading, machine) ? [machine] : [],
  );
}

function needsAdmission(context: Plugins, { record, provisioner = '' }: Reading, machine: Machine): boolean {
  const admits = context.provisioners.get(provisioner)?.admit !== undefined;
  return (
    admits ||
    context.hooks(record.pool).afterJoin !== undefined ||
    templateFor(context.clouds, record, machine).trafficLabels !== undefined
  );
}

function poolNotes(reading: Reading): PoolUpdate['update'][] {
  const { record, findings, breakers, learnt, watch } = reading;
  const { state } = record;
  const updates: PoolUpdate['update'][] = [];
  for (const [timer, runs] of Object.entries(poolTimers(reading)) as [PoolTimer, boolean][]) {
    if (!runs && state[timer]) updates.push({ $unset: { [timer]: '' } });
    if (runs && !state[timer]) updates.push({ $max: { [timer]: new Date(watch.now) } });
  }
  updates.push(...rolloutNotes(reading));
  if (learnt && !isDeepStrictEqual(learnt, state.learnt)) updates.push({ $set: { learnt } });
  const refusals = findings?.refusals;
  if (refusals && !isDeepStrictEqual(refusals, state.refusals ?? [])) updates.push({ $set: { refusals } });
  for (const hash of breakers ? Object.keys({ ...state.misses, ...breakers.misses }) : []) {
    const misses = breakers?.misses[hash];
    if (isDeepStrictEqual(misses, state.misses?.[hash])) continue;
    updates.push(misses ? { $set: { [`misses.${hash}`]: misses } } : { $unset: { [`misses.${hash}`]: '' } });
  }
  return updates;
}

function rolloutNotes({ record, nodes, plan, watch }: Reading): PoolUpdate['update'][] {
  const { rollout } = record.state;
  const outdated = nodes?.filter(({ node }) => node.outdated);
  const failure = outdated?.map(({ node }) => !node.replace && failureOf(node, plan)).find(Boolean);
  if (failure && (record.rollout ?? record.rule?.replaceOutdated)) {
    const stop = { by: 'poolscale', at: new Date(watch.now), templates: digestOf(record.templates), stopped: failure };
    return record.rollout?.stopped === undefined ? [{ $set: { rollout: stop } }] : [];
  }
  // One for other templates may be another process's, whose config has other defaults.
  const isOver = record.rollout ? outdated?.length === 0 : watch.now - Number(rollout?.at) > FOREIGN_ROLLOUT_MS;
  return record.rule && isOver ? [{ $unset: { rollout: '' } }] : [];
}

function failureOf({ id }: Node, plan: Reading['plan']): string | undefined {
  return plan?.unreplaceable?.node === id ? plan.unreplaceable.because : undefined;
}

type PoolTimer = 'surplusSince' | 'savingSince';

/** A pool that could not be read has no known surplus, so its wait starts again. */
function poolTimers({ plan, isDemandUnknown }: Reading): Record<PoolTimer, boolean> {
  const known = isDemandUnknown ? undefined : plan;
  return { surplusSince: known?.surplus === true, savingSince: known?.saving === true };
}

function watchNotes(reading: Reading, hasMachineTimer: boolean, options: NoteOptions): PoolUpdate['update'][] {
  const { record, nodes, watch } = reading;
  const { looks: stored, watchedSince, surplusSince, savingSince, callsSince = {} } = record.state;
  const hasTimer =
    hasMachineTimer ||
    Object.values(poolTimers(reading)).includes(true) ||
    Boolean(reading.plan?.enough?.length || reading.plan?.fitting);
  // Without the time of the last good pass, the next one starts every timer again.
  if (!nodes) return stored?.at ? [{ $unset: { 'looks.at': '' } }] : [];
  // Gaps that were learnt from `run-once` say nothing of a daemon's.
  if (!hasTimer && !options.isIrregular) return stored ? [{ $unset: { looks: '' } }] : [];
  const looks = options.isRepeat && stored ? { ...stored, at: watch.looks.at } : watch.looks;
  const hadMarks =
    (surplusSince ?? savingSince ?? Object.values(callsSince)[0]) ||
    Object.values(record.state.services ?? {}).some(({ enough }) => enough) ||
    record.state.disputes?.some(({ since }) => since) ||
    record.machines.some((m) => m.deadSince ?? m.missingSince ?? m.watchedUntil) ||
    record.ended.some((m) => m.unanswered);
  if (hadMarks && watch.since !== watchedSince) return [{ $set: { looks, watchedSince: watch.since } }];
  return [{ $set: { looks }, ...(!hadMarks && watchedSince && { $unset: { watchedSince: '' } }) }];
}

function fromCloud(machine: Machine, reading: Reading): MachinePatch {
  const listing = listingOf(machine, reading);
  const found = listing?.machines.get(machine.cloudId ?? '');
  if (!listing || !found || listing.startedAt < machine.stateSince.getTime()) return {};
  // Metadata is left alone: it says which group the machine was rented for.
  return { ...cloudFacts(found, machine.metadata), metadata: machine.metadata, seen: true };
}

function fromNode(machine: Machine, { node, observed }: MergedNode, reading: Reading): MachinePatch {
  const { watch, findings, catalogue, plan } = reading;
  const now = new Date(watch.now);
  const buildHash = machine.buildHash ?? catalogue?.machines.get(machine._id)?.build;
  const patch: MachinePatch = { price: priceIn(node) ?? machine.price, buildHash };
  const { pricePerHour } = machine.price ?? {};
  if (pricePerHour !== undefined && pricePerHour !== patch.price?.pricePerHour)
    patch.earlierPrices = [...(machine.earlierPrices ?? []), { until: now, pricePerHour }];
  if (machine.replace?.endsAt && +machine.replace.endsAt + NOTICE_MARGIN_MS < watch.now) patch.replace = undefined;
  if (machine.replace?.cause === 'operator' && failureOf(node, plan)) patch.replace = undefined;
  // The pool has given back another node in its stead, so it is no spare any more.
  if (plan?.remove.length && ['surplus', 'consolidation'].includes(plan.leaving ?? 'surplus'))
    patch.succeeds = undefined;
  if (!machine.joinedAt && !hasJoined(observed)) return patch;
  const { lastSeen, ...remembered } = sight(machine, observed, watch.now);
  Object.assign(patch, remembered, isNews(lastSeen, machine.lastSeen) && { lastSeen });
  patch.unreadySince = node.state === 'unready' ? (machine.unreadySince ?? now) : undefined;
  patch.deadSince = node.deadSince === undefined ? undefined : (machine.deadSince ?? now);
  if (observed) patch.node = observed.id;
  if (observed?.state === 'ready') patch.neverOpened = undefined;
  if (node.state === 'ready' && !mayCloseLate(machine, watch)) patch.watchedUntil = undefined;
  if (findings?.judged.has(machine)) Object.assign(patch, { rentedFor: undefined, useless: node.useless });
  return patch;
}

function changesOnly(machine: Machine, patch: MachinePatch): MachinePatch {
  const entries = Object.entries(patch) as [keyof MachinePatch, unknown][];
  return Object.fromEntries(entries.filter(([field, value]) => !isDeepStrictEqual(machine[field], value)));
}
