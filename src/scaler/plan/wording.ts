import { type Dimension, DIMENSIONS } from '../../model/rule.js';
import type { Action, Labels, Reason, Snapshot, Tie, Unit } from '../../model/snapshot.js';
import { formatSize, listSome, truncate } from '../../util/format.js';

export const MOST_NAMES = 3;
const LONGEST_NAME = 64;
const LONGEST_PHRASE = 160;
export const DIMENSION_NAMES = { cpu: 'CPU', memory: 'memory' } as const;
const HELD: Record<Action, string> = { add: 'Growth', remove: 'Removal', rebalance: 'Rebalancing' };

export function reason(code: string, message: string): Reason {
  return { code, message: /[.!?…]$/.test(message) ? message : `${message}.` };
}

/** The reason that an action must wait, if it must. */
export function heldReason({ holds }: Snapshot, action: Action, what: string): Reason | undefined {
  const cause = holds?.[action];
  return cause === undefined
    ? undefined
    : reason('held', `${HELD[action]} (${what}) is on hold: ${truncate(cause, 300)}`);
}

/** The first few by name, then how many more. Only those that are shown are described. */
export function few<Each>(all: readonly Each[], describe: (each: Each) => string, count = all.length): string {
  const names = all.slice(0, MOST_NAMES).map((each) => truncate(describe(each), LONGEST_PHRASE));
  return listSome(names, MOST_NAMES, count);
}

export function nameOf({ id, name }: { id: string; name?: string }): string {
  return truncate(name ?? id, LONGEST_NAME);
}

export function labelsText(labels: Labels | Record<string, number> = {}): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(' ');
}

/** `CPU and memory` */
export function dimensionsText(dimensions: Iterable<Dimension>): string {
  return Array.from(new Set(dimensions), (each) => DIMENSION_NAMES[each]).join(' and ');
}

/** Cores or bytes. */
export function amountText(dimension: Dimension, amount: number): string {
  return dimension === 'cpu' ? `${Number(amount.toFixed(2))} CPU` : formatSize(amount);
}

/** `u1 (2 GiB, 0.5 CPU, role=batch)` */
export function unitText(unit: Unit): string {
  const used = DIMENSIONS.flatMap((each) => (unit.used?.[each] ? amountText(each, unit.used[each]) : []));
  const needs = [
    unit.memory && formatSize(unit.memory),
    unit.cpu && `${unit.cpu} CPU`,
    used.length > 0 && `using ${used.join(' and ')}`,
    labelsText(unit.resources),
    labelsText(unit.selector),
    unit.affinity?.length && 'a node affinity',
    ...tiesText('a spread', unit.spread),
    ...tiesText('an affinity', unit.near),
    ...tiesText('an anti-affinity', unit.apart),
    Object.keys(unit.claims ?? {}).join(' '),
  ].filter(Boolean);
  return needs.length > 0 ? `${nameOf(unit)} (${needs.join(', ')})` : nameOf(unit);
}

function tiesText(kind: string, ties: readonly Tie[] = []): string[] {
  return ties.map(({ by = 'node' }) => `${kind} by ${by}`);
}
