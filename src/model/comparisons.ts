import { createRequire } from 'node:module';
import type * as Re2 from 're2js';
import { remember } from '../util/collections.js';
import { compareVersions, isNear, mayCompare, parseVersion } from './versions.js';

export type Test = (value: string) => boolean;

const ORDERS = new Map<string, (order: number) => boolean>([
  ['=', (order) => order === 0],
  ['!=', (order) => order !== 0],
  ['<', (order) => order < 0],
  ['<=', (order) => order <= 0],
  ['>', (order) => order > 0],
  ['>=', (order) => order >= 0],
]);
const MOST_TESTS = 5000;
const tests = new Map<string, Test | undefined>();

/** What one of Nomad's operators asks of a value that is set. Nothing for an operator or an operand that is not understood. */
export function testFor(operator: string, wanted: string): Test | undefined {
  if (tests.size > MOST_TESTS) tests.clear();
  return remember(tests, `${operator}\0${wanted}`, () => newTest(operator, wanted));
}

/** Whether the outcome of a comparison, which is below 0 for less, is what an operator such as `<=` asks for. */
export function holdsFor(operator: string, order: number): boolean {
  return ORDERS.get(operator)?.(order) ?? false;
}

function newTest(operator: string, wanted: string): Test | undefined {
  switch (operator) {
    case '=':
      return (value) => value === wanted;
    case '!=':
      return (value) => value !== wanted;
    case 'regexp':
      return patternTest(wanted);
    case 'set_contains':
    case 'set_contains_all':
      return (value) => itemsOf(wanted).every((item) => itemsOf(value).includes(item));
    case 'set_contains_any':
      return (value) => itemsOf(wanted).some((item) => itemsOf(value).includes(item));
    case 'version':
    case 'semver': {
      const bounds = itemsOf(wanted).map((bound) => versionTest(bound, operator === 'semver'));
      return bounds.includes(undefined) ? undefined : (value) => bounds.every((bound) => bound?.(value));
    }
    default:
      return ORDERS.has(operator) ? (value) => holdsFor(operator, compare(value, wanted)) : undefined;
  }
}

/** In Go's syntax. JavaScript's own engine reads some patterns otherwise, and can take hours over one that Go matches at once. */
function patternTest(pattern: string): Test | undefined {
  // Few runs meet a pattern, and every command would pay for loading the engine.
  const { RE2JS, RE2JSException } = createRequire(import.meta.url)('re2js') as typeof Re2;
  try {
    const compiled = RE2JS.compile(pattern);
    return (value) => compiled.test(value);
  } catch (error) {
    if (error instanceof RE2JSException) return undefined;
    throw error;
  }
}

function itemsOf(list: string): string[] {
  return list.split(',').map((item) => item.trim());
}

/** As numbers if both are, and otherwise byte by byte. */
function compare(a: string, b: string): number {
  if (isInteger(a) && isInteger(b)) return Number(BigInt(a) - BigInt(b));
  const [left, right] = [numberIn(a), numberIn(b)];
  if (left === undefined || right === undefined) return compareBytes(a, b);
  return left === right ? 0 : left - right;
}

export function compareBytes(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

function isInteger(text: string): boolean {
  return /^[+-]?\d+$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
}

/** The number that Go reads in a text. */
export function numberIn(text: string): number | undefined {
  if (/^nan$/i.test(text)) return NaN;
  if (/^[+-]?inf(inity)?$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  return /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text))
    ? Number(text)
    : undefined;
}

/** `semver` puts a pre-release just before its release, and `version` orders one only against a bound that is one too. */
function versionTest(bound: string, isSemver: boolean): Test | undefined {
  const [, operator = '=', text = ''] = /^(~>|[<>!]=|[<>=])?\s*(.*)$/s.exec(bound) ?? [];
  const wanted = parseVersion(text);
  if (!wanted || (isSemver && operator === '~>')) return undefined;
  return (value) => {
    const found = parseVersion(value);
    if (!found) return false;
    if (operator === '~>') return isNear(found, wanted);
    const isOrdered = isSemver || operator === '=' || operator === '!=' || mayCompare(found, wanted);
    return isOrdered && holdsFor(operator, compareVersions(found, wanted));
  };
}
