import type { PoolSample } from '../demand/load/store.js';
import { DEFAULT_POOL } from '../model/rule.js';
import { messageOf } from '../util/errors.js';
import { provisionerNamed, type ScalerContext } from './context.js';
import { strayPools } from './read/mismatches.js';
import { type Notes, saveNotes } from './read/notes.js';
import { Reader } from './read/reading.js';
import { readStored } from './read/stored.js';
import { type Visit, visitPool } from './visit.js';

/** How long the notes of quick pools wait for those of slow ones. */
const NOTES_WAIT_MS = 1000;

export interface PassOptions {
  /** Only this pool. */
  pool?: string;
  /** Wait for a pool that is locked, where a daemon would leave it to the next pass. */
  patient: boolean;
  /** Is told once the database has answered. */
  onRead?: () => void;
}

/** Visits every pool concurrently. Resolves once each has been decided; the actions that it started carry on. */
export async function runPass(context: ScalerContext, { pool: only, patient, onRead }: PassOptions): Promise<Visit[]> {
  const reader = new Reader(context, await readStored(context, { pool: only }), {
    fresh: false,
    signal: context.shutdown,
  });
  onRead?.();
  // A pool's expired events are closed when it is locked; a group's have no such visit.
  if (
    reader.stored.events.some(
      ({ target, leaseUntil }) => target.type === 'group' && Number(leaseUntil) < context.clock.now(),
    )
  ) {
    await context.events.closeExpired();
  }
  const notes = new NoteBatch(context);
  const samples = new Map<string, PoolSample>();
  const visits = new Map<string, Promise<Visit | undefined>>();

  const start = async (pool: string): Promise<Visit | undefined> => {
    if (!patient && context.turns.isTaken(pool)) return undefined;
    return context.turns.take(pool, () =>
      visitPool(context, reader, pool, {
        patient,
        defer: (more) => notes.add(more),
        sampled: (sample) => samples.set(pool, sample),
      }),
    );
  };
  const visit = (pool: string): void => {
    if (!visits.has(pool) && (only ?? pool) === pool) visits.set(pool, start(pool));
  };
  const visitStrays = (iaas: string, pool: string): void => {
    const earlier = visits.get(pool);
    if (!earlier) return visit(pool);
    // The pool did not wait for this cloud, as nothing tied it to it.
    const again = async (first: Visit | undefined): Promise<Visit | undefined> => {
      const second = first && !first.listed.includes(iaas) ? await start(pool) : undefined;
      return first && second ? { ...second, actions: [...first.actions, ...second.actions] } : first;
    };
    visits.set(pool, earlier.then(again));
  };

  for (const pool of only === undefined ? reader.stored.pools : [only]) visit(pool);
  await Promise.all([
    ...[...context.clouds].map(async ([iaas, { inventory }]) => {
      // A later pass sees the strays of a slow cloud, unless this one is all there is.
      const listing = await (patient && only === undefined ? inventory.read() : inventory.readUnlessSlow());
      for (const pool of strayPools(reader.stored, iaas, listing)) visitStrays(iaas, pool);
    }),
    only === undefined &&
      discoverPools(context, reader, { patient }).then(
        (pools) => pools.forEach(visit),
        (error: unknown) => visits.set(DEFAULT_POOL, Promise.resolve(failedDiscovery(context, error))),
      ),
  ]);
  const done = await Promise.all(visits.values());
  await Promise.all([
    notes.flush(),
    context.loads
      .append([...samples.values()])
      .catch((error: unknown) => context.log.error(`could not store the pools' load: ${messageOf(error)}`)),
  ]);
  return done.filter((result) => result !== undefined).sort((a, b) => (a.pool < b.pool ? -1 : 1));
}

/** The pools that the default rule serves: those that its provisioner knows of, and those with a `demand`. */
export async function discoverPools(
  context: ScalerContext,
  reader: Reader,
  { patient }: Pick<PassOptions, 'patient'>,
): Promise<string[]> {
  const { rule, error } = reader.stored.rules.lookUp(DEFAULT_POOL);
  if (error !== undefined) throw new Error(error);
  if (!rule) return [];
  const { name } = provisionerNamed(context, rule.provisioner);
  // An earlier pass is still waiting for the same answer.
  if (!patient && context.turns.isTaken(DEFAULT_POOL)) return [];
  const view = await reader.ask(reader.stored.of(DEFAULT_POOL), name, () =>
    patient ? reader.view(name) : context.turns.take(DEFAULT_POOL, () => reader.view(name)),
  );
  // A pool at zero has no node that its provisioner could know it by.
  return [...new Set([...view.pools, ...context.queues.keys()])].filter((pool) => pool !== DEFAULT_POOL);
}

function failedDiscovery(context: ScalerContext, error: unknown): Visit | undefined {
  if (context.shutdown.aborted) return undefined;
  context.log.error({ pool: DEFAULT_POOL }, messageOf(error));
  return { pool: DEFAULT_POOL, reasons: [], errors: [messageOf(error)], actions: [], listed: [] };
}

/** Saves the notes of a pass's idle pools together, so that their number adds no database requests. */
class NoteBatch {
  private waiting: Notes[] = [];
  private timer?: AbortController;
  private saving = Promise.resolve();

  constructor(private readonly context: ScalerContext) {}

  add(notes: Notes): void {
    this.waiting.push(notes);
    if (this.timer) return;
    this.timer = new AbortController();
    this.context.clock.sleep(NOTES_WAIT_MS, this.timer.signal).then(
      () => this.flush(),
      () => undefined,
    );
  }

  flush(): Promise<void> {
    const notes = this.waiting;
    this.waiting = [];
    this.timer?.abort();
    this.timer = undefined;
    this.saving = this.saving
      .then(() => saveNotes(this.context, notes))
      .catch((error: unknown) => this.context.log.error(`could not store the pools' timers: ${messageOf(error)}`));
    return this.saving;
  }
}

/** Runs a pass, and tells the news how it went. */
export async function runReportedPass(context: ScalerContext, options: PassOptions): Promise<Visit[]> {
  const startedAt = context.clock.now();
  let visits: Visit[] | undefined;
  try {
    return (visits = await runPass(context, options));
  } finally {
    const seconds = (context.clock.now() - startedAt) / 1000;
    if (!context.shutdown.aborted) context.news.tell('passed', { startedAt, seconds, pool: options.pool, visits });
  }
}
