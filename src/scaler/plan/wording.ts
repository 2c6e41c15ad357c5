import { type Dimension, DIMENSIONS } from '../../model/rule.js';
import type { Action, Labels, Reason, Snapshot, Tie, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { capitalised, formatSize, listSome, truncate } from '../../util/format.js';

export const MOST_NAMES = 3;
const LONGEST_NAME = 64;
const LONGEST_PHRASE = 160;
export const DIMENSION_NAMES = { cpu: 'CPU', memory: 'memory' } as const;
export const OPT_IN = 'let them move (a container or a service opts in with the label poolscale.rebalance=true)';
const HELD: Record<Action, string> = { add: 'Growth', remove: 'Removal', rebalance: 'Rebalancing' };

/** `what` happens and why. `fix` is a clause on what to do about it. */
export function reason(code: string, what: string, { fix, detail }: Pick<Reason, 'fix' | 'detail'> = {}): Reason {
  const message = ended(fix === undefined ? what : `${what.replace(/\.$/, '')}; ${fix}`);
  return defined({ code, message, fix: fix && capitalised(ended(fix)), detail });
}

/** Its message without its fix. */
export function causeOf({ message, fix }: Reason): string {
  return fix === undefined ? message : ended(message.slice(0, -fix.length).replace(/; $/, ''));
}

function ended(text: string): string {
  return /[.!?…]$/.test(text) ? text : `${text}.`;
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

/** The first few of a pool's nodes, given by their ids. */
export function fewNodes({ nodes }: Pick<Snapshot, 'nodes'>, ids: readonly string[]): string {
  return few(ids, (id) => nameOf(nodes.find((node) => node.id === id) ?? { id }));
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
