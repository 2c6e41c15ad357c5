import { once } from 'node:events';
import { createTask, schedule } from 'node-cron';
import type { Clock } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import type { ScalerContext } from './context.js';
import { watchNotices } from './notices.js';
import { type PassOptions, runReportedPass } from './pass.js';
import type { Visit } from './visit.js';

/** With the database away each pass waits for it, and more of them would only queue up. */
const MOST_PASSES_AT_ONCE = 20;
/** How long a wake waits for a pass that is still deciding. */
const WAKE_DELAY_MS = 100;
const MOST_REPEATED_WAKES = 4;

export interface DaemonOptions {
  /** Instead of the interval. */
  cron?: string;
}

/** A pass was asked for and can't be run now. */
export class BusyError extends Error {
  override name = 'BusyError';
}

export function runDaemon(context: ScalerContext, options?: DaemonOptions): Promise<void> {
  return new Daemon(context, options).run();
}

export class Daemon {
  private readonly running = new Set<Promise<unknown>>();
  private readonly lastSaid = new Map<string, string>();
  private deciding = 0;
  /** Passes that wait for the database. One that waits for a pool holds up only that pool. */
  private readonly reading = new Set<PassOptions>();
  private waking = false;

  constructor(
    private readonly context: ScalerContext,
    private readonly options: DaemonOptions = {},
  ) {}

  /** Runs passes until the context's shutdown, then waits for running events to be closed as interrupted. */
  async run(): Promise<void> {
    const { shutdown, clock, log, provisioners, settings, sampler } = this.context;
    const { cron } = this.options;
    for (const provisioner of provisioners.values()) provisioner.watch?.(() => this.wake(), shutdown);
    this.running.add(sampler.run());
    this.running.add(watchNotices(this.context, (pool) => this.hurry(pool)));
    if (cron === undefined) {
      while (!shutdown.aborted) {
        this.startPass();
        await clock.sleep(settings.interval * 1000, shutdown).catch(() => undefined);
      }
    } else {
      const say = (message: unknown): void => log.debug(messageOf(message));
      const task = schedule(cron, () => this.startPass(), { logger: { info: say, warn: say, error: say, debug: say } });
      if (!shutdown.aborted) await once(shutdown, 'abort');
      await task.destroy();
    }
    await Promise.all(this.running);
  }

  /** Brings the next pass forward. */
  wake(again = MOST_REPEATED_WAKES): void {
    // A schedule says when passes may run.
    if (this.waking || this.options.cron !== undefined) return;
    this.waking = true;
    this.context.clock.sleep(this.deciding > 0 ? WAKE_DELAY_MS : 0, this.context.shutdown).then(
      () => {
        this.waking = false;
        this.startPass();
        // A pass that is still deciding may have read too early, and this one skips its pools.
        if (this.deciding > 1 && again > 0) this.wake(again - 1);
      },
      () => undefined,
    );
  }

  /** An extra pass, which waits for a locked pool. Resolves once it has decided; `run` waits for its actions. */
  passNow(pool?: string): Promise<Visit[]> {
    if (this.mayPass) return this.pass({ pool, patient: true });
    const cause = this.context.shutdown.aborted
      ? 'the daemon is stopping'
      : `${this.reading.size} passes are under way`;
    return Promise.reject(new BusyError(`${cause}; try again later`));
  }

  /** Starts an extra pass for what can't wait for the next, even under a schedule. */
  hurry(pool: string): void {
    const { clock, shutdown } = this.context;
    const pass = this.mayPass ? this.passNow(pool) : clock.sleep(WAKE_DELAY_MS, shutdown).then(() => this.hurry(pool));
    pass.catch(() => undefined);
  }

  /** Has `run` wait for an action that no pass has started. */
  adopt(action: Promise<unknown>): void {
    this.running.add(action);
    void action.finally(() => this.running.delete(action));
  }

  private get mayPass(): boolean {
    return !this.context.shutdown.aborted && this.reading.size < MOST_PASSES_AT_ONCE;
  }

  private startPass(): void {
    const regular = [...this.reading].filter(({ patient }) => !patient);
    if (!this.context.shutdown.aborted && regular.length < MOST_PASSES_AT_ONCE) void this.pass({ patient: false });
  }

  private pass(options: PassOptions): Promise<Visit[]> {
    const { shutdown, log } = this.context;
    this.deciding++;
    this.reading.add(options);
    const endReading = (): void => void this.reading.delete(options);
    // A patient pass queues up behind a pool that hangs, so it counts to its end.
    const onRead = options.patient ? undefined : endReading;
    const decided = runReportedPass(this.context, { ...options, onRead }).finally(
      () => (this.deciding--, endReading()),
    );
    const ended = decided
      .then((visits) => {
        for (const visit of visits) this.explain(visit);
        return Promise.all(visits.flatMap(({ actions }) => actions));
      })
      .catch(
        (error: unknown) =>
          shutdown.aborted || log.error(`the pass failed, and the next will try again: ${messageOf(error)}`),
      )
      .finally(() => this.running.delete(ended));
    this.running.add(ended);
    return decided;
  }

  /** Why nothing happens is worth a line when the cause changes, not at every pass. */
  private explain({ pool, reasons }: Visit): void {
    const codes = reasons.map(({ code }) => code).join();
    if (codes === 'locked') return;
    if (codes !== '' && this.lastSaid.get(pool) !== codes)
      this.context.log.info({ pool }, reasons.map(({ message }) => message).join(' '));
    this.lastSaid.set(pool, codes);
  }
}

/** Gives the seconds between passes. Under a cron expression that is the longer of the present gap and the next. */
export function passGapOf({ interval, cron }: { interval: number; cron?: string }, clock: Clock): () => number {
  if (cron === undefined) return () => interval;
  let known = { seconds: 0, until: 0 };
  return () => {
    const now = clock.now();
    if (now < known.until) return known.seconds;
    const task = createTask(cron, () => undefined);
    const [next = now, after = now] = task.getNextRuns(2).map((run) => run.getTime());
    void task.destroy();
    known = { seconds: Math.ceil(Math.max(next - now, after - next) / 1000), until: next };
    return known.seconds;
  };
}
