// Versions, as Nomad's constraints order them.
import { compare } from './numbers.js';

export interface Version {
  /** As they were written, so one or more. */
  numbers: number[];
  prerelease: string[];
}

const PARTS = '[\\da-z~-]+(?:\\.[\\da-z~-]+)*';
const VERSION = new RegExp(`^(\\d+(?:\\.\\d+)*)(?:(?:-|(?=[a-z~]))(${PARTS}))?(?:\\+${PARTS})?$`, 'i');

export function parseVersion(text: string): Version | undefined {
  const [, numbers, prerelease] = VERSION.exec(text.replace(/^v/, '')) ?? [];
  return numbers ? { numbers: numbers.split('.').map(Number), prerelease: prerelease?.split('.') ?? [] } : undefined;
}

export function compareVersions(a: Version, b: Version): number {
  const [ours, theirs] = [a.prerelease, b.prerelease];
  return (
    compareNumbers(a.numbers, b.numbers) ||
    Number(ours.length === 0) - Number(theirs.length === 0) ||
    firstDifference(ours, theirs, compareParts)
  );
}

/** A pre-release has an order only among those of the same release. */
export function mayCompare(found: Version, bound: Version): boolean {
  if (found.prerelease.length === 0) return true;
  return bound.prerelease.length > 0 && compareNumbers(found.numbers, bound.numbers) === 0;
}

/** `~> 1.2` lets only the last number that is written rise. */
export function isNear(found: Version, bound: Version): boolean {
  const fixed = bound.numbers.slice(0, -1);
  return (
    mayCompare(found, bound) &&
    (found.prerelease.length > 0 || bound.prerelease.length === 0) &&
    compareVersions(found, bound) >= 0 &&
    compareNumbers(found.numbers.slice(0, fixed.length), fixed) === 0
  );
}

function compareNumbers(a: number[], b: number[]): number {
  return firstDifference(a, b, (ours = 0, theirs = 0) => ours - theirs);
}

/** A number comes before a word. A part that is missing comes before a number, and after a word. */
function compareParts(a = '', b = ''): number {
  const [isNumber, isOtherNumber] = [/^\d+$/.test(a), /^\d+$/.test(b)];
  if (a === '' || b === '') return (a === '' ? -1 : 1) * (isNumber || isOtherNumber ? 1 : -1);
  return isNumber && isOtherNumber ? Number(a) - Number(b) : Number(isOtherNumber) - Number(isNumber) || compare(a, b);
}

function firstDifference<Part>(a: Part[], b: Part[], order: (a?: Part, b?: Part) => number): number {
  return (a.length > b.length ? a : b).map((_, i) => order(a[i], b[i])).find(Boolean) ?? 0;
}
