import { type Collection, type Db, ObjectId } from 'mongodb';
import type { Logger } from 'pino';
import type { Clock } from '../../util/clock.js';
import { DeadlineError, withDeadline } from '../../util/deadline.js';
import { codeOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { VERSION } from '../../util/version.js';
import { bodyOf, type Notice, type Webhook } from './notice.js';

const POST_TIMEOUT_MS = 10_000;
const KEEP_MS = 86_400_000;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 300_000;

/** A document of the `outbox` collection: a notice that one webhook has yet to take. */
export interface QueuedNotice {
  _id: ObjectId;
  /** Its name in the config. The URL is a secret, and is not stored. */
  webhook: string;
  notice: Notice;
  attempts: number;
  dueAt: Date;
  expireAt: Date;
}

/** One webhook's queue. It is in the database, so that the next process sends what this one could not. */
export class Outbox {
  readonly counts = { delivered: 0, retried: 0, dropped: 0 };
  private readonly queue: Collection<QueuedNotice>;

  constructor(
    readonly name: string,
    readonly webhook: Webhook,
    private readonly around: { db: Db; clock: Clock; log: Logger },
  ) {
    this.queue = around.db.collection('outbox');
  }

  async add(notice: Notice): Promise<void> {
    const now = this.around.clock.now();
    const times = { dueAt: new Date(now), expireAt: new Date(now + KEEP_MS) };
    await this.queue.insertOne({ _id: new ObjectId(), webhook: this.name, notice, attempts: 0, ...times });
  }

  /** Sends what is due, oldest first. Gives the milliseconds until the next is due, if any is left. */
  async send(stop: AbortSignal): Promise<number | undefined> {
    while (!stop.aborted) {
      const next = await this.queue.findOne({ webhook: this.name }, { sort: { 'notice.time': 1, _id: 1 } });
      if (!next) break;
      const now = this.around.clock.now();
      if (next.dueAt.getTime() > now) return next.dueAt.getTime() - now;
      // Putting it off keeps other instances from sending it too.
      const claim = { $set: { dueAt: new Date(now + 2 * POST_TIMEOUT_MS) }, $inc: { attempts: 1 } };
      const claimed = await this.queue.updateOne({ _id: next._id, attempts: next.attempts }, claim);
      if (claimed.matchedCount === 1) await this.attempt(next, stop);
    }
    return undefined;
  }

  private async attempt({ _id, notice, attempts }: QueuedNotice, stop: AbortSignal): Promise<void> {
    const { clock, log } = this.around;
    const refusal = await post(this.webhook, notice, stop);
    if (refusal && !refusal.isFinal) {
      const waitMs = Math.min(LONGEST_WAIT_MS, Math.max(refusal.retryAfterMs ?? 0, FIRST_WAIT_MS * 2 ** attempts));
      this.counts.retried++;
      log.warn(`webhook ${this.name}: ${refusal.problem}; the next attempt is due in ${formatDuration(waitMs / 1000)}`);
      await this.queue.updateOne({ _id }, { $set: { dueAt: new Date(clock.now() + waitMs) } });
      return;
    }
    this.counts[refusal ? 'dropped' : 'delivered']++;
    if (refusal)
      log.error(`webhook ${this.name}: ${refusal.problem}, so a notice is dropped; check its url and format`);
    await this.queue.deleteOne({ _id });
  }
}

export interface Refusal {
  /** Never holds the URL or the receiver's words, which may echo it. */
  problem: string;
  /** Trying again would get the same answer. */
  isFinal: boolean;
  retryAfterMs?: number;
}

/** One attempt. Gives nothing where the notice was taken. */
async function post(webhook: Webhook, notice: Notice, stop: AbortSignal): Promise<Refusal | undefined> {
  const headers = new Headers({ 'content-type': 'application/json', 'user-agent': `poolscale/${VERSION}` });
  for (const [name, value] of Object.entries(webhook.headers)) headers.set(name, value);
  const body = JSON.stringify(bodyOf(notice, webhook.format));
  try {
    return await withDeadline({ what: 'it', ms: POST_TIMEOUT_MS, signal: stop }, async (signal) => {
      // A redirect would carry the headers to another host.
      const response = await fetch(webhook.url, { method: 'POST', headers, body, redirect: 'manual', signal });
      await response.body?.cancel().catch(() => undefined);
      if (response.ok) return undefined;
      const { status } = response;
      return {
        problem: `it answered ${status}`,
        isFinal: status < 500 && status !== 408 && status !== 429,
        retryAfterMs: Number(response.headers.get('retry-after')) * 1000 || undefined,
      };
    });
  } catch (error) {
    if (error instanceof DeadlineError) return { problem: error.message, isFinal: false };
    return { problem: `it could not be reached (${codeOf((error as Error).cause) ?? 'no answer'})`, isFinal: false };
  }
}
