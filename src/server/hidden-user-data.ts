import { createHash } from 'node:crypto';
import type { WrittenRule } from '../rules/store.js';
import { isRecord } from '../util/input/documents.js';
import { refuseAny } from '../util/input/storable.js';

/** A mark, or what an edit has left of one. */
const TRACE_OF_MARK = /hidden\s+[0-9a-f]{12}\b|\[hidden\s+[0-9a-f]{4,}|^\s*\[hidden\b\S*\s*\S*\s*$/i;

/** People paste join keys into user-data, so a reply has a mark in its place. */
export function hideUserData<Rule extends Record<string, unknown>>(rule: Rule): Rule {
  return withUserData(rule, markOf);
}

/** Puts back, from the stored rules, the user-data that each mark stands for. No mark gets past it, wherever it is. */
export function restoreUserData(rule: WrittenRule, stored: WrittenRule[], source = 'body'): WrittenRule {
  const known = new Map<string, string>();
  for (const each of stored) withUserData(each, (userData) => (known.set(markOf(userData), userData), userData));
  const whole = withUserData(rule, (userData) => known.get(userData.trim()) ?? userData);
  refuseAny(whole, { source }, (value) => {
    if (typeof value !== 'string' || !TRACE_OF_MARK.test(value) || known.has(markOf(value))) return undefined;
    return /^\[hidden \w+\]$/.test(value.trim()) && !known.has(value.trim())
      ? 'stands for text that no rule has now; send the text'
      : 'holds the mark of a hidden script, and the script would be lost; keep the mark alone as userData, or write the whole script';
  });
  return whole;
}

function markOf(userData: string): string {
  return `[hidden ${createHash('sha256').update(userData).digest('hex').slice(0, 12)}]`;
}

function withUserData<Rule extends Record<string, unknown>>(rule: Rule, change: (userData: string) => string): Rule {
  if (!Array.isArray(rule.templates)) return rule;
  const templates = rule.templates.map((template: unknown) =>
    isRecord(template) && typeof template.userData === 'string'
      ? { ...template, userData: change(template.userData) }
      : template,
  );
  return { ...rule, templates };
}
