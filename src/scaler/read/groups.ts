import { isDeepStrictEqual } from 'node:util';
import type { Listing } from '../../iaas/inventory.js';
import type { GroupSizes, Machine } from '../../model/machine.js';
import { type GroupBounds, groupKey, type Labels, type Reason } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { command } from '../../util/format.js';
import type { Clouds, Uses } from '../context.js';
import { reason } from '../plan/wording.js';
import {
  type GroupRecord,
  groupRecordsUpdate,
  type PoolState,
  type PoolUpdate,
  type SizeRecord,
} from '../pool-store.js';
import type { MergedNode } from './nodes.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';
import { timerStart } from './watch.js';

const CALL_IN_FLIGHT_MS = 60_000;

/** A cloud's own node group that a pool uses. */
export interface PoolGroup {
  iaas: string;
  name: string;
  /** The rule names it, and so owns its present and future members. */
  named: boolean;
  listing: Listing;
  /** From the ledger, where it could not be read and the rule has another template that might stand in for it. */
  recordedSize?: number;
  /** Its entries in the ledger. */
  machines: Machine[];
  records: GroupRecord[];
  /** A resize that has been waited for in vain and may still land. Until it can't, the group is given no other size. */
  overdue?: SizeRecord;
}

/** For how long a call to a group that got no answer is expected to land yet. */
export function inFlightMs(record: PoolRecord): number {
  return Math.min(CALL_IN_FLIGHT_MS, record.waitNewNodeMs / 2);
}

/** The groups of the rule's templates, of the pool's machines and of its records, by `groupKey`. */
export async function readGroups(
  context: Uses<'clouds' | 'clock' | 'ledger'>,
  record: PoolRecord,
  fresh: boolean,
): Promise<Map<string, PoolGroup>> {
  const { templates } = record;
  const recorded = Object.values(record.groupRecords ?? {}).filter(({ pool }) => pool === record.pool);
  const users = [...recorded, ...record.machines.map(({ metadata }) => metadata), ...templates];
  const used = new Map(users.map((user) => [groupKey(user), user]));
  const groups = new Map<string, PoolGroup>();
  await Promise.all(
    [...used].map(async ([key, { iaas = '', group: name }]) => {
      const inventory = context.clouds.get(iaas)?.inventoryOf(name);
      if (key === undefined || name === undefined || !inventory) return;
      const listing = await (fresh ? inventory.refresh() : inventory.read());
      const named = templates.some((template) => groupKey(template) === key);
      const records = recordsOf(record.groupRecords, { iaas, group: name });
      const dueAt = context.clock.now() - inFlightMs(record);
      groups.set(key, {
        records,
        overdue: openSizesOf({ records, listing }).find(({ at, isRepeat }) => isRepeat ?? +at < dueAt),
        iaas,
        name,
        named,
        listing,
        recordedSize:
          !listing.group && templates.length > 1 ? await context.ledger.recordedSize(iaas, name) : undefined,
        machines: record.machines.filter(({ metadata }) => groupKey(metadata) === key),
      });
    }),
  );
  return groups;
}

/** How many machines the group's own bounds let it gain and lose, beyond those that are on their way in or out. */
function roomOf({ listing, machines, overdue }: PoolGroup): { gain: number; lose: number } {
  const { min = 0, max = Infinity, desired = 0 } = listing.group ?? {};
  const isMember = (machine: Machine): boolean =>
    (listing.machines.get(machine.cloudId ?? '')?.state ?? 'deleting') !== 'deleting';
  const members = [...listing.machines.values()].filter(({ state }) => state !== 'deleting').length;
  const awaited = machines.filter(({ state }) => state === 'creating').length;
  const leaving = machines.filter(
    (machine) => ['draining', 'destroying'].includes(machine.state) && isMember(machine),
  ).length;
  return { gain: Math.min(max, overdue?.size ?? max) - members - awaited, lose: desired - min - leaving };
}

/** The groups that can take no more, with a reason for each. */
export function fullGroups(groups: Map<string, PoolGroup>): { unavailable: Labels; notice: Reason }[] {
  return [...groups.values()]
    .filter((group) => group.named && roomOf(group).gain <= 0)
    .map(({ iaas, name, listing, overdue }) => ({
      unavailable: { iaas, group: name },
      notice: overdue
        ? { code: 'group-unanswered', message: `Group ${name} keeps its size while ${describeOpen(overdue)}.` }
        : reason('group-max', `Group ${name} is at its own maximum of ${listing.group?.max}`, {
            fix: `raise it with ${command('group', 'scale', iaas, name, '--max', 'COUNT')}`,
          }),
    }));
}

/** Marks the members that their group would not let go. */
export function markKeptMembers(nodes: MergedNode[], groups: Map<string, PoolGroup>): MergedNode[] {
  if (groups.size === 0) return nodes;
  const causes = new Map([...groups].map(([key, group]) => [key, whyNoneMayGo(group)]));
  return nodes.map((entry) => {
    const cause = causes.get(groupKey(entry.machine?.metadata ?? {}) ?? '');
    return cause && entry.node.state !== 'draining'
      ? { ...entry, node: { ...entry.node, keep: entry.node.keep ?? cause } }
      : entry;
  });
}

function whyNoneMayGo(group: PoolGroup): string | undefined {
  const { name, listing, overdue } = group;
  if (overdue) return `is in group ${name}, where ${describeOpen(overdue)}`;
  if (listing.group?.updating) return `is in group ${name}, which is updating (${listing.group.updating})`;
  return listing.group && roomOf(group).lose <= 0
    ? `is in group ${name}, which is at its own minimum of ${listing.group.min}`
    : undefined;
}

export function boundsOf(groups: Map<string, PoolGroup>): GroupBounds[] {
  return [...groups.values()].map((group) => {
    const { iaas, name, named, listing, recordedSize = 0, machines, records } = group;
    const { gain, lose } = roomOf(group);
    const places = machines.filter(({ state }) => state !== 'forgetting').length;
    const size = Math.max(listing.group?.desired ?? recordedSize, ...sizesIn(records).map((open) => open.size));
    const unlaunched = named ? Math.max(0, size - places) : 0;
    return defined({ iaas, group: name, gain: gain === Infinity ? undefined : gain, lose, unlaunched });
  });
}

export function recordsOf(all: PoolState['groups'], { iaas, group }: { iaas: string; group: string }): GroupRecord[] {
  return Object.values(all ?? {}).filter((record) => record.iaas === iaas && record.group === group);
}

export function sizesIn(records: GroupRecord[]): SizeRecord[] {
  return records.filter((record) => record.kind === 'size');
}

/** The size shows that a request has landed only if no other request could have set it. */
export function hasLanded({ size, from, isRepeat }: SizeRecord, group: GroupSizes | undefined): boolean {
  return !isRepeat && size !== from && group?.desired === size;
}

export function openSizesOf({ records, listing }: Pick<PoolGroup, 'records' | 'listing'>): SizeRecord[] {
  return sizesIn(records).filter((record) => !hasLanded(record, listing.group));
}

export function describeOpen({ size, at }: SizeRecord): string {
  return `a resize to ${size} that got no answer at ${at.toISOString()} may still land`;
}

/** The places above the group's minimum that no member fills. */
export function unfilledPlaces({ listing, machines }: PoolGroup): number {
  const { desired = 0, min = 0 } = listing.group ?? {};
  const removed = new Set(machines.map(({ removal, cloudId }) => removal?.accepted && cloudId));
  const members = [...listing.machines.values()].filter(({ id, state }) => state !== 'deleting' && !removed.has(id));
  return desired - Math.max(min, members.length);
}

/** Times the pool's unanswered requests, and strikes off the records that are over. */
export function groupNotes(clouds: Clouds, { record, groups, watch, nodes }: Reading): PoolUpdate[] {
  if (!nodes) return [];
  const { callsSince: before = {} } = record.state;
  const callsSince: Record<string, Date> = {};
  const over: GroupRecord[] = [];
  for (const group of groups.values()) {
    const { listing, records } = group;
    const lateMs = (clouds.get(group.iaas)?.driver.groups?.lateSeconds ?? 0) * 1000;
    for (const one of records) {
      // From when a pass first saw it, since its sender's clock may have jumped.
      const expiry = +timerStart(watch, before[one.id]) + lateMs;
      const isOver = {
        size: watch.now > expiry,
        pause: listing.startedAt > expiry && listing.group && !listing.group.paused,
        unmet: listing.startedAt > +one.at && listing.group && !sizesIn(records).length && unfilledPlaces(group) <= 0,
      }[one.kind];
      if (isOver) over.push(one);
      else if (one.kind !== 'unmet') callsSince[one.id] = before[one.id] ?? new Date(watch.now);
    }
  }
  const timers = isDeepStrictEqual(callsSince, before) ? [] : [{ pool: record.pool, update: { $set: { callsSince } } }];
  return [...groupRecordsUpdate([], over), ...timers];
}
