import { sum } from '../../model/numbers.js';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Measurement } from '../../provision/provisioner.js';
import { groupBy, remember } from '../../util/collections.js';
import { unlessAborted, withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import type { Uses } from '../context.js';
import { usedBy } from '../plan/fit/usage.js';
import { byApp, type Sample, type SampleStore, type UnitReading, type Use, useIn } from './samples.js';

/** A last resort: each provisioner has shorter limits of its own. */
const LONGEST_SAMPLING_MS = 120_000;
/** A sample is stale after this many rounds, and a pool is dropped after this many passes that did not ask for it. */
const MOST_MISSED = 3;
/** However short the interval, a slow host may hold one round up for about this long. */
const SLOW_ROUND_MS = 30_000;
/** Most sources take a request for each unit, so many units are sampled less often than once an interval. */
const PERIOD = { msPerUnit: 15, mostMs: 60_000 };

/** A pool as it was last read. */
export interface Subject {
  pool: string;
  provisioner: string;
  nodes: ObservedNode[];
  machines: KnownMachine[];
  windowMs: number;
}

export interface PoolUse {
  /** By the unit's id. */
  units: Map<string, Use>;
  /** By app: the lesser of its last two totals. */
  apps: Map<string, Use>;
  /** Why readings are missing. */
  problems: string[];
}

/** What is kept of a pool between passes. */
interface Track {
  subject: Subject;
  askedAt: number;
  /** The longest window that was asked for. */
  keptMs: number;
  samples: Sample[];
  problems: string[];
  loading?: Promise<void>;
  sampling?: Promise<void>;
  /** When this process last took a sample. */
  sampledAt?: number;
  /** Worked out once for each sample. */
  uses?: Omit<PoolUse, 'problems'> & { windowMs: number };
}

type Context = Uses<'provisioners' | 'settings' | 'passGap' | 'clock' | 'log' | 'redactor' | 'shutdown'>;

/** Measures what units use. In a daemon that goes on in the background; any other command takes a sample of its own. */
export class Sampler {
  private readonly tracks = new Map<string, Track>();
  private isRunning = false;
  private periodMs = 0;

  constructor(
    private readonly context: Context,
    private readonly store: SampleStore,
  ) {}

  /** Samples the pools that passes ask about, at most once an interval, until the shutdown. No provisioner waits for another. */
  async run(): Promise<void> {
    const { clock, shutdown, passGap } = this.context;
    const rounds = new Map<string, Promise<unknown>>();
    this.isRunning = true;
    while (!shutdown.aborted) {
      // Half way between passes, so that the two don't share a moment.
      await clock.sleep(this.intervalMs / 2, shutdown).catch(() => undefined);
      for (const [pool, { askedAt }] of this.tracks)
        if (clock.now() - askedAt > MOST_MISSED * passGap() * 1000 + SLOW_ROUND_MS) this.tracks.delete(pool);
      const nodes = [...this.tracks.values()].flatMap(({ subject }) => subject.nodes);
      this.periodMs = Math.min(PERIOD.mostMs, PERIOD.msPerUnit * sum(nodes, ({ units }) => units?.length ?? 0));
      for (const [name, tracks] of groupBy(this.tracks.values(), ({ subject }) => subject.provisioner)) {
        if (shutdown.aborted || rounds.has(name) || !this.context.provisioners.get(name)?.measure) continue;
        if (!tracks.some((track) => this.needsSample(track))) continue;
        rounds.set(
          name,
          this.sample(name, tracks, { stores: true }).finally(() => rounds.delete(name)),
        );
      }
      await clock.sleep(this.intervalMs / 2, shutdown).catch(() => undefined);
    }
    await Promise.all(rounds.values());
  }

  /** A preview stores nothing, and waits for a sample even in a daemon if the pool has none. */
  async read(subject: Subject, { isPreview }: { isPreview: boolean }): Promise<PoolUse> {
    const { clock, provisioners } = this.context;
    const { pool, provisioner, windowMs } = subject;
    const now = clock.now();
    const track = remember(this.tracks, pool, (): Track => ({
      subject,
      askedAt: now,
      keptMs: 0,
      samples: [],
      problems: [],
    }));
    Object.assign(track, { subject, askedAt: now, keptMs: Math.max(track.keptMs, windowMs) });
    await (track.loading ??= this.load(track));
    const isBackground = this.isRunning && provisioners.get(provisioner)?.measure !== undefined;
    const isDue = isBackground
      ? isPreview && track.sampledAt === undefined
      : !(Math.abs(now - (track.sampledAt ?? NaN)) < this.intervalMs / 2);
    if (isDue) {
      track.sampling ??= this.sample(provisioner, [track], { stores: !isPreview }).finally(() => delete track.sampling);
      await track.sampling;
    }
    const last = track.samples.at(-1)?.at ?? -Infinity;
    const staleMs = Math.max(MOST_MISSED * this.intervalMs, MOST_MISSED * this.periodMs, SLOW_ROUND_MS);
    if (Math.abs(clock.now() - last) > staleMs) return { units: new Map(), apps: new Map(), problems: track.problems };
    if (track.uses?.windowMs !== windowMs) {
      const [samples, limits] = [this.within(track.samples, windowMs), { mustDo: !this.isRunning, staleMs }];
      track.uses = { windowMs, units: useIn(samples, limits), apps: useIn(byApp(samples.slice(-2)), limits) };
    }
    return { ...track.uses, problems: track.problems };
  }

  private get intervalMs(): number {
    return this.context.settings.interval * 1000;
  }

  /** Whether the next round would be too late. A pool's first two samples don't wait. */
  private needsSample({ samples }: Track): boolean {
    const age = Math.abs(this.context.clock.now() - (samples.at(-1)?.at ?? 0));
    return samples.length < 2 || age + this.intervalMs > this.periodMs;
  }

  /** A daemon needs two samples, however short the window. */
  private within(samples: Sample[], windowMs: number): Sample[] {
    const from = (samples.at(-1)?.at ?? 0) - windowMs;
    return samples.filter(({ at }, index) => at >= from || (this.isRunning && index >= samples.length - 2));
  }

  /** Without the stored samples a unit would seem to need less than it does, so a failure fails the pool's reading. */
  private async load(track: Track): Promise<void> {
    const now = this.context.clock.now();
    try {
      track.samples = await this.store.read(track.subject.pool, now - track.keptMs, now);
    } catch (error) {
      this.tracks.delete(track.subject.pool);
      throw error;
    }
  }

  private async sample(provisioner: string, tracks: Track[], { stores }: { stores: boolean }): Promise<void> {
    const { clock, log, redactor, shutdown } = this.context;
    const { used, problems } = await this.measure(
      provisioner,
      tracks.map(({ subject }) => subject),
    );
    if (shutdown.aborted) return;
    const at = clock.now();
    const samples = tracks.map((track) => {
      const own = new Map<string, UnitReading>();
      const units = track.subject.nodes.flatMap((node) => node.units ?? []);
      for (const { id, app } of units) {
        const reading = usedBy({ used: used.get(id) });
        if (reading) own.set(id, { cpu: reading.cpu, memory: reading.memory, app });
      }
      // After the clock was set back, the earlier samples can't be placed.
      const earlier = track.samples.filter((sample) => sample.at <= at);
      track.samples = this.within([...earlier, { at, used: own }], track.keptMs);
      track.problems = own.size < units.length ? problems.map((problem) => redactor.redact(problem)) : [];
      track.sampledAt = at;
      track.uses = undefined;
      return { pool: track.subject.pool, keptMs: track.keptMs, at, used: own };
    });
    if (!stores) return;
    await this.store
      .append(samples.filter((sample) => sample.used.size > 0))
      .catch((error: unknown) => log.error(`could not store the measured use: ${messageOf(error)}`));
  }

  private async measure(name: string, subjects: Subject[]): Promise<Measurement> {
    const { provisioners, shutdown } = this.context;
    const provisioner = provisioners.get(name);
    const nodes = subjects.flatMap((subject) => subject.nodes);
    if (!provisioner?.measure) {
      const units = nodes.flatMap((node) => node.units ?? []);
      return { used: new Map(units.flatMap(({ id, used }) => (used ? [[id, used]] : []))), problems: [] };
    }
    const measure = provisioner.measure.bind(provisioner);
    const machines = subjects.flatMap((subject) => subject.machines);
    return withDeadline({ what: 'it', ms: LONGEST_SAMPLING_MS, signal: shutdown }, (signal) =>
      unlessAborted(measure({ nodes, machines, signal }), signal),
    ).catch((error: unknown) => ({
      used: new Map(),
      problems: [`Provisioner ${name} could not measure its units: ${messageOf(error)}`],
    }));
  }
}
