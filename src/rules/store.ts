import { isDeepStrictEqual } from 'node:util';
import type { Collection, Db, Filter } from 'mongodb';
import { isDuplicateKey, ONE_BATCH } from '../db/queries.js';
import { recordable } from '../model/rule.js';
import type { Reason } from '../model/snapshot.js';
import { InputError } from '../util/errors.js';

/** A rule as its user wrote it, without defaults. Anyone can write to the collection, so it is checked at each use. */
export type WrittenRule = { pool: string } & Record<string, unknown>;
export type RuleChange = 'created' | 'updated' | 'unchanged';

/** Whether a change may go ahead, given the rule that is stored. */
export type Precondition = (stored: WrittenRule | undefined) => boolean;

/** A precondition failed, or another change came between its check and the write. */
export class RuleChangedError extends Error {
  override name = 'RuleChangedError';

  constructor(how: 'created' | 'changed') {
    super(
      how === 'created'
        ? 'the pool already has a rule; edit that one'
        : 'the rule has changed since it was read; read it again',
    );
  }
}

export interface WriteOptions {
  dryRun?: boolean;
  /** With this, the write is a compare-and-set on the rule that passed it. */
  onlyIf?: Precondition;
}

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
  async save(rule: WrittenRule, owner: string, { dryRun, onlyIf }: WriteOptions = {}): Promise<RuleChange> {
    const { pool } = rule;
    const stored = await this.rules.findOne(named([pool]));
    const previous = stored ? written(stored) : undefined;
    if (onlyIf?.(previous) === false) throw new RuleChangedError('changed');
    if (isDeepStrictEqual(previous, rule)) return 'unchanged';
    if (!dryRun) {
      if (onlyIf) await this.swap(stored, rule);
      else await this.rules.replaceOne({ _id: stored?._id ?? pool }, rule, { upsert: true });
      await this.recordChange(pool, owner, previous, rule);
    }
    return previous ? 'updated' : 'created';
  }

  async remove(pool: string, owner: string, onlyIf?: Precondition): Promise<void> {
    const seen = onlyIf && (await this.rules.findOne(named([pool])));
    if (onlyIf?.(seen ? written(seen) : undefined) === false) throw new RuleChangedError('changed');
    const stored = await this.rules.findOneAndDelete(seen ? exactly(seen) : named([pool]));
    if (seen && !stored) throw new RuleChangedError('changed');
    if (!stored) throw new InputError(`pool ${pool} has no rule; "poolscale rule list" shows the rules`);
    await this.recordChange(pool, owner, written(stored));
  }

  private async swap(stored: RuleDocument | null, rule: WrittenRule): Promise<void> {
    if (stored) {
      const { matchedCount } = await this.rules.replaceOne(exactly(stored), rule);
      if (matchedCount === 0) throw new RuleChangedError('changed');
      return;
    }
    await this.rules.insertOne({ _id: rule.pool, ...rule }).catch((error: unknown) => {
      throw isDuplicateKey(error) ? new RuleChangedError('created') : error;
    });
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

/** The whole document is its own version, so a change by any other writer counts too. */
function exactly(stored: RuleDocument): Filter<RuleDocument> {
  return { _id: stored._id, $expr: { $eq: ['$$ROOT', { $literal: stored }] } };
}

function written({ _id, ...fields }: RuleDocument): WrittenRule {
  return { ...fields, pool: typeof fields.pool === 'string' ? fields.pool : String(_id) };
}
