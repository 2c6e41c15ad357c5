import type { Machine } from '../model/machine.js';
import { defined, remember } from '../util/collections.js';

/** A template's breaker opens after this many misses in a row, and a unit is barred after this many of its own. */
export const MOST_MISSES = { template: 3, unit: 2 };
const LONGEST_WAIT_MS = 6 * 3600_000;
/** Of each template. The waits reach their longest well before that. */
export const MISSES_KEPT = 50;

/** A machine that never joined, or took none of the work that it was rented for while that went on waiting. */
export interface Miss extends Pick<Machine, 'metadata' | 'trial'> {
  machine: string;
  rentedAt: Date;
  at: Date;
  joined?: true;
  /** Its node could take no work at all, so a node that lasts disproves it. */
  unfit?: 'down' | 'closed';
  /** A phrase that follows the machine's name. */
  cause: string;
  /** The units that it was rented for. */
  units: string[];
  /** The template has been shown to work, so this counts only against its units. */
  excused?: true;
}

/** A pool's misses, by `templateHash`. */
export type Misses = Record<string, Miss[]>;

/** A machine that has joined. It has `helped` if it also took work, and `lasted` if it is ready after `waitNewNode`. */
export interface Success {
  machine: Machine;
  helped: boolean;
  lasted: boolean;
}

export function missOf(machine: Machine, cause: string, now: number): Miss {
  const { _id, metadata, trial, createdAt: rentedAt, joinedAt, rentedFor: units = [] } = machine;
  const joined = joinedAt ? (true as const) : undefined;
  return defined({ machine: _id, metadata, trial, rentedAt, at: new Date(now), joined, cause, units });
}

/** Nodes that go down together say little of their template. One counts only if it was rented after the last had. */
export function withMiss(misses: Miss[], miss: Miss): Miss[] {
  const isEcho = miss.unfit === 'down' && misses.some(({ unfit, at }) => unfit === 'down' && at > miss.rentedAt);
  return isEcho ? misses : [...misses, miss];
}

/** One template's misses, less those that a machine of the same batch or a later one has disproved. */
export function standingMisses(misses: Miss[], successes: Success[], waiting: ReadonlySet<string>): Miss[] {
  return [...new Map(misses.map((miss) => [miss.machine, miss])).values()].slice(-MISSES_KEPT).flatMap((miss) => {
    const later = successes.filter(({ machine }) => machine.createdAt >= miss.rentedAt);
    if (!miss.joined) return later.length > 0 ? [] : miss;
    if (miss.unfit)
      return later.some(({ machine, helped, lasted }) => (helped || lasted) && machine.createdAt >= miss.at)
        ? []
        : miss;
    const helpers = later.filter(({ helped }) => helped);
    if (helpers.some(({ machine }) => machine.trial === 'units')) return [];
    const standing: Miss = helpers.length > 0 ? { ...miss, excused: true } : miss;
    return blamesTemplate(standing) || miss.units.some((unit) => waiting.has(unit)) ? standing : [];
  });
}

/** A trial for units that are known to be hard to place must not keep the template from other work. */
function blamesTemplate({ excused, joined, trial }: Miss): boolean {
  return !excused && !(joined && trial === 'units');
}

/** The misses in a row that hold the template's breaker open. None where it is closed. */
export function openingMisses(misses: Miss[]): Miss[] {
  const row = misses.filter(blamesTemplate);
  return row.length >= MOST_MISSES.template ? row : [];
}

/** The waiting units that may rent only trials, each with the templates that missed it. */
export function barredUnits(misses: Misses, waiting: ReadonlySet<string>): Map<string, string[]> {
  const hashesOf = new Map<string, string[]>();
  for (const [hash, some] of Object.entries(misses))
    for (const unit of some.flatMap(({ units }) => units))
      if (waiting.has(unit)) remember(hashesOf, unit, () => []).push(hash);
  // Behind an open breaker one miss is enough, so that its trials go to work that has not failed yet.
  const open = Object.keys(misses).filter((hash) => openingMisses(misses[hash] ?? []).length > 0);
  const isBarred = (hashes: string[]): boolean =>
    hashes.length >= MOST_MISSES.unit || hashes.some((hash) => open.includes(hash));
  return new Map([...hashesOf].filter(([, hashes]) => isBarred(hashes)));
}

/** The wait after the last of these misses is `waitNewNode`, doubled for each trial among them. */
export function nextTrialAt(misses: Miss[], waitNewNodeMs: number): Date {
  const trials = misses.filter(({ trial }) => trial).length;
  const last = Math.max(...misses.map(({ at }) => at.getTime()));
  return new Date(last + Math.min(LONGEST_WAIT_MS, waitNewNodeMs * 2 ** trials));
}
