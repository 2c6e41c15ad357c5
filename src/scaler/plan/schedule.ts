import { DAYS, type Schedule, type TimeWindow } from '../../model/rule.js';
import type { Node, Reason, Snapshot, Timestamp } from '../../model/snapshot.js';
import { remember } from '../../util/collections.js';
import { formatDuration } from '../../util/format.js';
import { few, reason } from './wording.js';

const MINUTE_MS = 60_000;
const DAY_MINUTES = 24 * 60;
const WEEK_MINUTES = 7 * DAY_MINUTES;
/** 1 January 1970 was a Thursday. */
const EPOCH_WEEKDAY = 3;
/** Zones change their offset only on a quarter of an hour. */
const OFFSET_STEP_MINUTES = 15;
const MOST_REMEMBERED_OFFSETS = 10_000;

/** The bounds that hold at the snapshot's time. */
export interface Limits {
  minNodes: number;
  maxNodes: number;
  /** The schedules that set them. */
  open: Schedule[];
}

export function limitsOf({ rule, now, bootTime = 0 }: Snapshot): Limits {
  const open = now === undefined ? [] : (rule.schedules?.filter((each) => isOpen(each, now, bootTime)) ?? []);
  const highest = (bound: 'minNodes' | 'maxNodes'): number => {
    const values = open.flatMap((schedule) => schedule[bound] ?? []);
    return values.length > 0 ? Math.max(...values) : rule[bound];
  };
  return { minNodes: highest('minNodes'), maxNodes: highest('maxNodes'), open };
}

/** Whether work may be moved at the snapshot's time. */
export function isMaintenanceTime({ rule: { maintenance }, now }: Snapshot): boolean {
  return !maintenance || (now !== undefined && maintenance.some((window) => isOpen(window, now, 0)));
}

export function windowsText(windows: readonly TimeWindow[] = []): string {
  return few(windows, ({ days, from, to, timezone }) => `${days?.join(',') ?? 'daily'} ${from}-${to} ${timezone}`);
}

export function scheduleReasons({ minNodes, maxNodes, open }: Limits, { bootTime }: Snapshot): Reason[] {
  if (open.length === 0) return [];
  const windows = windowsText(open);
  const lead = bootTime ? `, from ${formatDuration(bootTime)} ahead` : '';
  return [reason('schedule', `A schedule is open (${windows}${lead}): minNodes is ${minNodes}, maxNodes ${maxNodes}`)];
}

/** Reads the wall clock minute by minute, so a skipped or repeated hour needs no rule of its own. */
function isOpen(schedule: TimeWindow, now: string, leadSeconds: number): boolean {
  const time = Date.parse(now);
  const first = Math.floor(time / MINUTE_MS);
  const last = Math.min(first + WEEK_MINUTES, Math.floor((time + leadSeconds * 1000) / MINUTE_MS));
  const from = minutesOf(schedule.from);
  const to = minutesOf(schedule.to);
  const length = to > from ? to - from : to + DAY_MINUTES - from;
  for (let minute = first; minute <= last; minute++) {
    const sinceStart = minute + offsetAt(schedule.timezone, minute) - from;
    const startDay = Math.floor(sinceStart / DAY_MINUTES);
    const weekday = DAYS.at((startDay + EPOCH_WEEKDAY) % 7);
    const isListed = schedule.days?.some((day) => day === weekday) ?? true;
    if (isListed && sinceStart - startDay * DAY_MINUTES < length) return true;
  }
  return false;
}

function minutesOf(wallTime: string): number {
  const [hours = 0, minutes = 0] = wallTime.split(':').map(Number);
  return hours * 60 + minutes;
}

const formats = new Map<string, Intl.DateTimeFormat>();
const offsets = new Map<string, number>();

/** Minutes ahead of UTC. They are remembered because `Intl` is slow beside a plan. */
function offsetAt(timeZone: string, minute: number): number {
  const step = Math.floor(minute / OFFSET_STEP_MINUTES);
  if (offsets.size > MOST_REMEMBERED_OFFSETS) offsets.clear();
  return remember(offsets, `${timeZone} ${step}`, () => {
    const format = remember(
      formats,
      timeZone,
      () => new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' }),
    );
    const [, sign, offset = '0:0'] =
      /GMT([+-])(\d+:\d+)/.exec(format.format(step * OFFSET_STEP_MINUTES * MINUTE_MS)) ?? [];
    return (sign === '-' ? -1 : 1) * minutesOf(offset);
  });
}

const HOUR = 3600;
/** Time for a drain before the next hour is billed. */
const LAST_MINUTES = 600;

/** 0 where either time is unknown, so that no timer runs. */
export function secondsSince(time: Timestamp | undefined, now: Timestamp | undefined): number {
  return time && now ? Math.max(0, Date.parse(now) - Date.parse(time)) / 1000 : 0;
}

/** For how many more seconds the node is kept because its hour is paid for. */
export function paidTimeLeft({ rule, now, interval = 0 }: Snapshot, { billing, createdAt }: Node): number {
  if (!rule.keepPaidHour || billing !== 'hour' || !createdAt || !now) return 0;
  // Some pass must fall in the window, with half of the usual time still left.
  const window = Math.max(LAST_MINUTES, interval + LAST_MINUTES / 2);
  return Math.max(0, HOUR - window - (secondsSince(createdAt, now) % HOUR));
}
