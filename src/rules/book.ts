import { DEFAULT_POOL, parseRule, type Rule, ruleFields } from '../model/rule.js';
import type { Labels } from '../model/snapshot.js';
import { remember } from '../util/collections.js';
import { messageOf } from '../util/errors.js';
import { truncate } from '../util/format.js';
import type { WrittenRule } from './store.js';

/** A pool's rule, or why it can't be used. Both are absent where the pool has none. */
export interface RuleLookup {
  rule?: Rule;
  error?: string;
}

const MOST_CHECKED = 10_000;
const checked = new Map<string, RuleLookup>();

/** Finds each pool's rule. Rules are never merged, and a bad or disabled one does not fall through to the default. */
export class RuleBook {
  private readonly written: Map<string, WrittenRule>;
  private readonly parsed = new Map<string, RuleLookup>();

  /** Of two rules for one pool, the later holds. */
  constructor(rules: WrittenRule[]) {
    this.written = new Map(rules.map((rule) => [rule.pool, rule]));
  }

  /** The pools that have a rule of their own. */
  get pools(): string[] {
    return [...this.written.keys()].filter((pool) => pool !== DEFAULT_POOL);
  }

  templateLabels(): Labels[] {
    const templates = [...this.written.keys()].flatMap((pool) => this.lookUp(pool).rule?.templates ?? []);
    return templates.map(({ labels = {} }) => labels);
  }

  lookUp(pool: string): RuleLookup {
    const written = this.written.get(pool) ?? this.written.get(DEFAULT_POOL);
    // A cluster or a cloud can report a name that no rule could have.
    const error = written?.pool === DEFAULT_POOL ? faultInPoolName(pool) : undefined;
    if (error !== undefined) return { error };
    return written ? remember(this.parsed, written.pool, () => checkOnce(written)) : {};
  }
}

/** Rules seldom change, and every pass reads them all. */
function checkOnce(written: WrittenRule): RuleLookup {
  if (checked.size > MOST_CHECKED) checked.clear();
  return remember(checked, JSON.stringify(written), () => checkStored(written));
}

export function checkStored(written: WrittenRule): RuleLookup {
  try {
    return { rule: parseRule(written, { source: `the rule of pool ${written.pool}` }) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

export function faultInPoolName(pool: string): string | undefined {
  const [issue] = ruleFields.pool.safeParse(pool).error?.issues ?? [];
  return issue && `${JSON.stringify(truncate(pool, 80))} can't be a pool's name (${issue.message}); rename the pool`;
}
