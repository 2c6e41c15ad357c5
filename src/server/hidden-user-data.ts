import { createHash } from 'node:crypto';
import type { WrittenRule } from '../rules/store.js';
import { InputError } from '../util/errors.js';
import { isRecord } from '../util/input/documents.js';

const MARK = /^\[hidden [0-9a-f]{12}\]$/;

/** People paste join keys into user-data, so a reply has a mark in its place. */
export function hideUserData<Rule extends Record<string, unknown>>(rule: Rule): Rule {
  return withUserData(rule, markOf);
}

/** Puts back, from the stored rules, the user-data that each mark stands for. */
export function restoreUserData(rule: WrittenRule, stored: WrittenRule[], source = 'body'): WrittenRule {
  const known = new Map<string, string>();
  for (const each of stored) withUserData(each, (userData) => (known.set(markOf(userData), userData), userData));
  return withUserData(rule, (userData, index) => {
    const original = MARK.test(userData) ? known.get(userData) : userData;
    if (original !== undefined) return original;
    throw new InputError(`${source}: templates[${index}].userData stands for text that no rule has now; send the text`);
  });
}

function markOf(userData: string): string {
  return `[hidden ${createHash('sha256').update(userData).digest('hex').slice(0, 12)}]`;
}

function withUserData<Rule extends Record<string, unknown>>(
  rule: Rule,
  change: (userData: string, index: number) => string,
): Rule {
  if (!Array.isArray(rule.templates)) return rule;
  const templates = rule.templates.map((template: unknown, index) =>
    isRecord(template) && typeof template.userData === 'string'
      ? { ...template, userData: change(template.userData, index) }
      : template,
  );
  return { ...rule, templates };
}
