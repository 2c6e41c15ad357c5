import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Precondition, WrittenRule } from '../rules/store.js';
import { isRecord } from '../util/input/documents.js';

/** A rule's ETag. The order of keys plays no part, as it plays none in whether a save changes the rule. */
export function versionOf(rule: WrittenRule): string {
  const sorted = (_key: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return `"${createHash('sha256').update(JSON.stringify(rule, sorted)).digest('hex').slice(0, 16)}"`;
}

/** So that an editor that has been open for a while does not undo another's change. */
export function preconditionOf(headers: IncomingHttpHeaders): Precondition | undefined {
  const expected = headers['if-match']?.replace(/^W\//, '');
  const mustBeNew = headers['if-none-match'] === '*';
  if (expected === undefined && !mustBeNew) return undefined;
  return (stored) =>
    stored ? !mustBeNew && ['*', versionOf(stored)].includes(expected ?? '') : expected === undefined;
}
