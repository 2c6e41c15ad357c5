import type { Collection, Db } from 'mongodb';
import { isDuplicateKey, ONE_BATCH } from '../../db/queries.js';
import type { Clock } from '../../util/clock.js';
import type { Draft } from './notice.js';

/** A trouble that comes back within this time is the same one. */
const SETTLE_MS = 5 * 60_000;
/** One that is not seen for this long is forgotten without a word. */
const FORGET_AFTER_MS = 2 * 86_400_000;
/** An error whose text keeps changing must not flood the channel. */
const MOST_CAUSES = 3;

/** A document of the `alerts` collection: a trouble that has been announced and is not over. */
export interface Alert {
  _id: string;
  pool: string;
  signatures: string[];
  /** What to send when it is over. */
  resolution: Draft;
  clearSince?: Date;
  expireAt: Date;
}

/** What was last seen of one subject of a pool, such as its adds. Without causes, all is well. */
export interface Finding {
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
  async update(findings: Finding[]): Promise<void> {
    const open = new Map((await this.alerts.find({}, ONE_BATCH).toArray()).map((alert) => [alert._id, alert]));
    for (const finding of findings) {
      const _id = `${finding.subject}:${finding.pool}`;
      const alert = open.get(_id);
      if (finding.causes.length > 0) {
        open.delete(_id);
        await this.raise(_id, finding, alert);
      } else if (alert && !alert.clearSince) {
        await this.alerts.updateOne({ _id }, { $set: { clearSince: new Date(this.clock.now()) } });
      }
    }
    for (const { _id, clearSince, resolution } of open.values()) {
      if (!clearSince || this.clock.now() - clearSince.getTime() < SETTLE_MS) continue;
      if ((await this.alerts.deleteOne({ _id, clearSince })).deletedCount === 1) await this.announce(resolution);
    }
  }

  private async raise(_id: string, finding: Finding, known: Alert | undefined): Promise<void> {
    const { pool, causes, resolution, mostCauses = MOST_CAUSES } = finding;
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
