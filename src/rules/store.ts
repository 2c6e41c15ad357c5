import { isDeepStrictEqual } from 'node:util';
import type { Collection, Db, Filter } from 'mongodb';
import { ONE_BATCH } from '../db/queries.js';
import { recordable } from '../model/rule.js';
import type { Reason } from '../model/snapshot.js';
import { InputError } from '../util/errors.js';

/** A rule as its user wrote it, without defaults. Anyone can write to the collection, so it is checked at each use. */
export type WrittenRule = { pool: string } & Record<string, unknown>;
export type RuleChange = 'created' | 'updated' | 'unchanged';

type RuleDocument = { _id: string } & Record<string, unknown>;

interface ChangeLog {
  record(event: {
    kind: 'rule';
    pool: string;
    action: string;
    owner: string;
    reasons: Reason[];
    rule?: Record<string, unknown>;
    previousRule?: Record<string, unknown>;
  }): Promise<void>;
}

/** The `rules` collection: one document a pool. Each change is an event. */
export class RuleStore {
  private readonly rules: Collection<RuleDocument>;

  constructor(
    db: Db,
    private readonly events: ChangeLog,
  ) {
    this.rules = db.collection('rules');
  }

  /** All rules, or those of these pools, sorted by pool. */
  async list(pools?: string[]): Promise<WrittenRule[]> {
    const documents = await this.rules.find(pools ? named(pools) : {}, ONE_BATCH).toArray();
    return documents.map(written).sort((a, b) => (a.pool < b.pool ? -1 : 1));
  }

  /** The caller has validated the rule. */
  async save(rule: WrittenRule, owner: string, { dryRun = false } = {}): Promise<RuleChange> {
    const { pool } = rule;
    const stored = await this.rules.findOne(named([pool]));
    const previous = stored ? written(stored) : undefined;
    if (isDeepStrictEqual(previous, rule)) return 'unchanged';
    if (!dryRun) {
      await this.rules.replaceOne({ _id: stored?._id ?? pool }, rule, { upsert: true });
      await this.recordChange(pool, owner, previous, rule);
    }
    return previous ? 'updated' : 'created';
  }

  async remove(pool: string, owner: string): Promise<void> {
    const stored = await this.rules.findOneAndDelete(named([pool]));
    if (!stored) throw new InputError(`pool ${pool} has no rule; "poolscale rule list" shows the rules`);
    await this.recordChange(pool, owner, written(stored));
  }

  private recordChange(pool: string, owner: string, previous?: WrittenRule, rule?: WrittenRule): Promise<void> {
    const action = rule ? 'set' : 'delete';
    const fields = [...new Set([...Object.keys(previous ?? {}), ...Object.keys(rule ?? {})])];
    const changed = fields.filter((field) => !isDeepStrictEqual(previous?.[field], rule?.[field]));
    const saved = previous ? `Changed: ${changed.join(', ')}.` : 'The rule was created.';
    return this.events.record({
      kind: 'rule',
      pool,
      action,
      owner,
      reasons: [{ code: `rule-${action}`, message: rule ? saved : 'The rule was removed.' }],
      rule: rule && recordable(rule),
      previousRule: previous && recordable(previous),
    });
  }
}

function named(pools: string[]): Filter<RuleDocument> {
  return { $or: [{ pool: { $in: pools } }, { _id: { $in: pools }, pool: { $exists: false } }] };
}

function written({ _id, ...fields }: RuleDocument): WrittenRule {
  return { ...fields, pool: typeof fields.pool === 'string' ? fields.pool : String(_id) };
}
