import { randomUUID } from 'node:crypto';
import type { Db } from 'mongodb';
import pLimit from 'p-limit';
import { DEFAULT_POOL } from '../../model/rule.js';
import type { ScalerContext } from '../../scaler/context.js';
import { overdueReason } from '../../scaler/health.js';
import type { Topics } from '../../scaler/news.js';
import { unlessSlow } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import {
  Alerts,
  type Condition,
  conditionOfAction,
  conditionOfErrors,
  conditionOfSilence,
  conditionsOfVisit,
  draftOfSuccess,
} from './alerts.js';
import { type Draft, type Notice, wants, type Webhook } from './notice.js';
import { Outbox } from './outbox.js';

const LONGEST_MESSAGE = 2000;
/** How long a command that has done its work goes on sending, and one that was told to stop. */
const GRACE_MS = { done: 10_000, stopped: 2000 };
/** A longer wait is left to a later pass. */
const LONGEST_PAUSE_MS = 2500;
const LAST_WRITE_MS = 1000;

type Context = Pick<
  ScalerContext,
  'installation' | 'news' | 'observing' | 'passGap' | 'redactor' | 'clock' | 'log' | 'shutdown'
>;

/** Turns the scaler's news into notices, and sends them beside the passes, which never wait for it. */
export class Notifier {
  readonly outboxes: Outbox[];
  private readonly alerts: Alerts;
  private readonly inOrder = pLimit(1);
  private readonly stopping = new AbortController();
  private readonly work = new Set<Promise<void>>();
  private readonly sending = new Map<Outbox, { again: boolean }>();
  /** The latest of each subject, so that a pass costs one request however many pools it has. */
  private readonly conditions = new Map<string, Condition>();

  constructor(
    private readonly context: Context,
    db: Db,
    webhooks: Record<string, Webhook>,
  ) {
    const { clock, log, news } = context;
    this.outboxes = Object.entries(webhooks).map(([name, webhook]) => new Outbox(name, webhook, { db, clock, log }));
    this.alerts = new Alerts(db, clock, (draft) => this.announce(draft));
    if (this.outboxes.length === 0) return;
    news.on('visited', (visited) => conditionsOfVisit(visited).forEach((condition) => this.note(condition)));
    news.on('passed', (passed) => this.onPassed(passed));
    news.on('ended', (ended) => this.onEnded(ended));
  }

  /** Waits a little for what is under way. What is left stays in the database. */
  async close(): Promise<void> {
    const graceMs = GRACE_MS[this.context.shutdown.aborted ? 'stopped' : 'done'];
    const timer = setTimeout(() => this.stopping.abort(), graceMs);
    const finish = async (): Promise<void> => {
      while (this.work.size > 0) await Promise.all(this.work);
    };
    await unlessSlow(finish(), graceMs + LAST_WRITE_MS);
    clearTimeout(timer);
    this.stopping.abort();
  }

  private onPassed({ pool: only, visits }: Topics['passed']): void {
    if (!visits) return;
    const { observing, clock, passGap } = this.context;
    // The search for the default rule's pools is no visit, and they may have no other sign of life.
    const isSearching = [...observing].some(({ record }) => record.pool === DEFAULT_POOL);
    const failedSearch = visits.find(({ pool }) => pool === DEFAULT_POOL);
    if (failedSearch || (only === undefined && !isSearching))
      this.note(conditionOfErrors(DEFAULT_POOL, failedSearch?.errors ?? []));
    for (const { record, provisioner, since } of observing) {
      const why = overdueReason(clock.now() - since, passGap(), provisioner);
      if (why) this.note(conditionOfSilence(record.pool, why));
    }
    this.review();
  }

  private onEnded(ended: Topics['ended']): void {
    if (ended.interrupted || ended.cancelled) return;
    if (ended.error === undefined) this.track(this.inOrder(() => this.announce(draftOfSuccess(ended))));
    this.note(conditionOfAction(ended));
    this.review();
  }

  private note(condition: Condition): void {
    this.conditions.set(`${condition.subject}:${condition.pool}`, condition);
  }

  private review(): void {
    const conditions = [...this.conditions.values()];
    this.conditions.clear();
    this.track(
      this.inOrder(async () => {
        await this.alerts.update(conditions);
        for (const outbox of this.outboxes) this.send(outbox);
      }),
    );
  }

  private async announce(draft: Draft): Promise<void> {
    const { installation, clock, redactor } = this.context;
    const head = { id: randomUUID(), time: new Date(clock.now()).toISOString(), installation, resolved: false };
    const notice: Notice = redactor.redactAll({ ...head, ...draft });
    notice.message = truncate(notice.message, LONGEST_MESSAGE);
    await Promise.all(this.outboxes.filter(({ webhook }) => wants(webhook, draft)).map((each) => each.add(notice)));
  }

  private send(outbox: Outbox): void {
    const underWay = this.sending.get(outbox);
    if (underWay) return void (underWay.again = true);
    const round = { again: true };
    this.sending.set(outbox, round);
    const { signal } = this.stopping;
    const sendAll = async (): Promise<void> => {
      while (round.again && !signal.aborted) {
        round.again = false;
        const waitMs = await outbox.send(signal);
        if (waitMs === undefined || waitMs > LONGEST_PAUSE_MS) continue;
        round.again = true;
        await this.context.clock.sleep(waitMs, signal);
      }
    };
    this.track(sendAll().finally(() => this.sending.delete(outbox)));
  }

  private track(work: Promise<void>): void {
    const tracked = work
      .catch((error: unknown) => {
        if (!this.stopping.signal.aborted) this.context.log.warn(`could not notify the webhooks: ${messageOf(error)}`);
      })
      .finally(() => this.work.delete(tracked));
    this.work.add(tracked);
  }
}
