import { isDeepStrictEqual } from 'node:util';
import type { GroupSizes } from '../../model/machine.js';
import type { ScalerContext } from '../context.js';
import {
  type GroupRecord,
  groupRecordsUpdate,
  type PoolState,
  type PoolUpdate,
  type SizeRecord,
} from '../pool-store.js';
import type { PoolGroup } from './groups.js';
import type { Reading } from './reading.js';
import { timerStart } from './watch.js';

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
export function vacanciesOf({ listing, machines }: PoolGroup): number {
  const { desired = 0, min = 0 } = listing.group ?? {};
  const removed = new Set(machines.map(({ removal, cloudId }) => removal?.accepted && cloudId));
  const members = [...listing.machines.values()].filter(({ id, state }) => state !== 'deleting' && !removed.has(id));
  return desired - Math.max(min, members.length);
}

/** Times the pool's unanswered requests, and strikes off the records that are over. */
export function groupNotes({ clouds }: ScalerContext, { record, groups, watch, nodes }: Reading): PoolUpdate[] {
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
        unmet: listing.startedAt > +one.at && listing.group && !sizesIn(records).length && vacanciesOf(group) <= 0,
      }[one.kind];
      if (isOver) over.push(one);
      else if (one.kind !== 'unmet') callsSince[one.id] = before[one.id] ?? new Date(watch.now);
    }
  }
  const timers = isDeepStrictEqual(callsSince, before) ? [] : [{ pool: record.pool, update: { $set: { callsSince } } }];
  return [...groupRecordsUpdate([], over), ...timers];
}
