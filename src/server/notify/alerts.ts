import { createHash } from 'node:crypto';
import type { Collection, Db } from 'mongodb';
import { isDuplicateKey, ONE_BATCH } from '../../db/queries.js';
import { signatureOf, signatureOfFailure } from '../../events/signature.js';
import type { Reason } from '../../model/snapshot.js';
import { healthOf, healthWith, stuckReasons } from '../../scaler/health.js';
import type { Topics } from '../../scaler/news.js';
import { heldMachines, heldReason } from '../../scaler/read/held.js';
import type { Reading } from '../../scaler/read/reading.js';
import { factsOf } from '../../scaler/status.js';
import type { Clock } from '../../util/clock.js';
import { listSome, plural } from '../../util/format.js';
import type { Draft } from './notice.js';

/** A trouble that comes back within this time is the same one. */
const SETTLE_MS = 5 * 60_000;
/** One that is not seen for this long is forgotten without a word. */
const FORGET_AFTER_MS = 2 * 86_400_000;
/** An error whose text keeps changing must not flood the channel. */
const MOST_CAUSES = 3;

/** A document of the `alerts` collection: a trouble that has been announced and is not over. */
interface Alert {
  _id: string;
  pool: string;
  signatures: string[];
  /** What to send when it is over. */
  resolution: Draft;
  clearSince?: Date;
  expireAt: Date;
}

/** What was last seen of one subject of a pool, such as its adds. Without causes, all is well. */
export interface Condition {
  pool: string;
  subject: string;
  causes: { signature: string; draft: Draft }[];
  /** How many may be announced before it is over. */
  mostCauses?: number;
  resolution: Draft;
}

/** Decides what is news. Its changes are compare-and-sets, so of several instances only one announces each. */
export class Alerts {
  private readonly alerts: Collection<Alert>;

  constructor(
    db: Db,
    private readonly clock: Clock,
    private readonly announce: (draft: Draft) => Promise<void>,
  ) {
    this.alerts = db.collection('alerts');
  }

  /** One database request where nothing has changed. */
  async update(conditions: Condition[]): Promise<void> {
    const open = new Map((await this.alerts.find({}, ONE_BATCH).toArray()).map((alert) => [alert._id, alert]));
    for (const condition of conditions) {
      const _id = `${condition.subject}:${condition.pool}`;
      const alert = open.get(_id);
      if (condition.causes.length > 0) {
        open.delete(_id);
        await this.raise(_id, condition, alert);
      } else if (alert && !alert.clearSince) {
        await this.alerts.updateOne({ _id }, { $set: { clearSince: new Date(this.clock.now()) } });
      }
    }
    for (const { _id, clearSince, resolution } of open.values()) {
      if (!clearSince || this.clock.now() - clearSince.getTime() < SETTLE_MS) continue;
      if ((await this.alerts.deleteOne({ _id, clearSince })).deletedCount === 1) await this.announce(resolution);
    }
  }

  private async raise(_id: string, condition: Condition, known: Alert | undefined): Promise<void> {
    const { pool, causes, resolution, mostCauses = MOST_CAUSES } = condition;
    const now = this.clock.now();
    const renewal = { $set: { pool, resolution, expireAt: new Date(now + FORGET_AFTER_MS) } };
    if (known && (known.clearSince || known.expireAt.getTime() - now < FORGET_AFTER_MS / 2))
      await this.alerts.updateOne({ _id }, { ...renewal, $unset: { clearSince: '' } });
    for (const { signature, draft } of causes) {
      if (known && (known.signatures.includes(signature) || known.signatures.length >= mostCauses)) continue;
      const isNew = { _id, signatures: { $ne: signature }, [`signatures.${mostCauses - 1}`]: { $exists: false } };
      try {
        await this.alerts.updateOne(isNew, { ...renewal, $push: { signatures: signature } }, { upsert: true });
      } catch (error) {
        if (isDuplicateKey(error)) continue;
        throw error;
      }
      await this.announce(draft).catch(async (error: unknown) => {
        await this.alerts.updateOne({ _id }, { $pull: { signatures: signature } });
        throw error;
      });
    }
  }
}

const MOST_MACHINES = 100;
const MOST_DESCRIBED = 5;
const PAST_TENSES: Record<string, string> = { add: 'added', remove: 'removed', restore: 'restored', adopt: 'adopted' };

/** Each notice of a trouble carries the pool's health. */
export function conditionsOfVisit(visited: Topics['visited']): Condition[] {
  const conditions = troublesOf(visited);
  const drafts = conditions.flatMap(({ causes }) => causes.map(({ draft }) => draft));
  const health = drafts.length > 0 && visited.reading ? healthOf(factsOf(visited.reading), {}) : undefined;
  for (const draft of drafts) draft.health = health;
  return conditions;
}

/** A cluster that hangs ends no visit, so nothing else would tell of it. */
export function conditionOfSilence(pool: string, why: Reason): Condition {
  const told = { title: `Pool ${pool} is stale`, message: why.message, health: healthWith('stale', why, true) };
  return observeCondition(pool, { signature: why.code, ...told });
}

export function conditionOfErrors(pool: string, errors: string[]): Condition {
  const message = errors.join('; ');
  const error = message ? { signature: signatureOf(message), title: `Pool ${pool} has an error`, message } : undefined;
  return observeCondition(pool, error);
}

function observeCondition(pool: string, trouble?: { signature: string } & Pick<Draft, 'title' | 'message'>): Condition {
  const failure = { pool, type: 'failure', action: 'observe' } as const;
  return {
    pool,
    subject: 'observe',
    causes: (trouble ? [trouble] : []).map(({ signature, ...told }) => ({ signature, draft: { ...failure, ...told } })),
    resolution: { ...failure, resolved: true, title: `Pool ${pool} has no error any more`, message: '' },
  };
}

function troublesOf({ visit: { pool, errors }, reading }: Topics['visited']): Condition[] {
  if (!reading && errors.length === 0) return [];
  const observing = conditionOfErrors(pool, errors);
  // Unknown is not well: a pool that is paused or could not be planned stays as stuck as it was.
  if (!reading?.plan || reading.record.paused)
    return reading?.nodes ? [observing, heldCondition(reading)] : [observing];
  const stuck: Condition = {
    pool,
    subject: 'stuck',
    causes: stuckReasons(reading).map((reason) => ({
      signature: reason.code,
      draft: { pool, type: 'stuck', title: `Pool ${pool} is stuck`, message: reason.message, reasons: [reason] },
    })),
    resolution: { pool, type: 'stuck', resolved: true, title: `Pool ${pool} is no longer stuck`, message: '' },
  };
  return [observing, stuck, heldCondition(reading)];
}

/** Told again whenever the set of held machines changes. */
function heldCondition(reading: Reading): Condition {
  const { pool } = reading.record;
  const held = heldMachines(reading);
  const machines = held.map(({ machine }) => machine).sort();
  const message = held
    .slice(0, MOST_DESCRIBED)
    .map((one) => heldReason(one).message)
    .join(' ');
  const draft: Draft = {
    pool,
    type: 'stuck',
    title: `Pool ${pool} holds ${plural(held.length, 'machine')} for an operator`,
    message,
    machines: machines.slice(0, MOST_MACHINES),
    reasons: [{ code: 'machines-held', message }],
  };
  return {
    pool,
    subject: 'held',
    causes: held.length > 0 ? [{ signature: createHash('sha256').update(machines.join()).digest('hex'), draft }] : [],
    mostCauses: 100,
    resolution: { pool, type: 'stuck', resolved: true, title: `Pool ${pool} holds no machine any more`, message: '' },
  };
}

export function conditionOfAction(ended: Topics['ended']): Condition {
  const { pool, action, error, machines } = ended;
  const causes = [];
  if (error !== undefined) {
    const draft = { ...detailsOf(ended), type: 'failure', title: `Pool ${pool}: ${action} failed`, message: error };
    causes.push({ signature: signatureOfFailure(error, machines), draft: draft as Draft });
  }
  const title = `Pool ${pool}: ${action} works again`;
  const resolution: Draft = { pool, type: 'failure', action, resolved: true, title, message: '' };
  return { pool, subject: `action-${action}`, causes, resolution };
}

export function draftOfSuccess(ended: Topics['ended']): Draft {
  const { pool, action, machines, reasons } = ended;
  const verb = PAST_TENSES[action];
  const what =
    verb && machines.length > 0
      ? `${verb} ${plural(machines.length, 'machine')} (${listSome(machines)})`
      : `${action} done`;
  return { ...detailsOf(ended), type: 'action', title: `Pool ${pool}: ${what}`, message: reasons[0]?.message ?? '' };
}

function detailsOf(ended: Topics['ended']): Omit<Draft, 'type' | 'title' | 'message'> {
  const { pool, action, id, machines, reasons } = ended;
  return { pool, action, event: id, machines: machines.slice(0, MOST_MACHINES), reasons };
}
