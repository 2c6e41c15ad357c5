import { samplesOf, shiftedTo } from '../../demand/load/import.js';
import { inUnits } from '../../demand/load/trace/trace.js';
import { ruleFields } from '../../model/rule.js';
import { InputError } from '../../util/errors.js';
import { formatSize, plural } from '../../util/format.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { periodOf } from '../flags.js';
import type { Invocation } from '../invocation.js';
import { formatTime } from '../output.js';
import { type TraceFlags, traceFromFlags, traceSourceOf } from '../trace-flags.js';

/** A forecast looks no further back than a few weeks, and needs the last. */
const STALE_MS = 7 * 86_400_000;

type ShowFlags = { pool: string; since: string; until?: string };
type ImportFlags = TraceFlags & { pool: string; shift?: boolean };

export async function show({ flags, out, openApp }: Invocation<ShowFlags>): Promise<void> {
  const period = periodOf(flags);
  const { loads } = await openApp();
  const samples = await loads.read(flags.pool, period);
  out.result(samples, () => {
    const rows = samples.map(({ time, units, pending, memory, cpu, nodes }) => {
      return { time: formatTime(time), units, pending, memory: formatSize(memory), cpu, nodes };
    });
    out.list(rows, `Pool ${flags.pool} has no load history in that period.`);
  });
}

export { importTrace as import };

async function importTrace(invocation: Invocation<ImportFlags>): Promise<void> {
  const { args, flags, out, openApp } = invocation;
  const source = traceSourceOf(args[0], flags);
  if (source === undefined) throw new InputError('give a CSV file, or --prometheus URL and --query Q');
  const { pool } = flags;
  if (pool === '*' || !ruleFields.pool.safeParse(pool).success) throw new InputError("--pool must be one pool's name");
  requireUnblanked(pool, { path: ['--pool'] });
  const trace = inUnits(await traceFromFlags(source, invocation), source);
  const { loads, clock, config } = await openApp();
  const observed = await loads.firstObserved(pool);
  const until = observed?.getTime() ?? clock.now();
  const samples = samplesOf(flags.shift ? shiftedTo(trace, until) : trace, until, config.loadRetention * 1000);
  const [from, to] = [samples[0]?.time, samples.at(-1)?.time];
  const bound = observed ? `the pool's own history, which begins at ${formatTime(observed)}` : 'the present';
  if (!from || !to) throw new InputError(`${source}: has no load before ${bound}; --shift moves it there`);
  if (!flags.shift && trace.end > until) out.warn(`only the part before ${bound} is imported`);
  if (to.getTime() < until - STALE_MS)
    out.warn('the trace ends over a week ago, which is too old for a forecast; --shift moves it by whole weeks');
  await loads.import(pool, samples);
  out.result(
    { pool, samples: samples.length, from, to },
    `Imported ${plural(samples.length, 'sample')} for pool ${pool}, ${formatTime(from)} to ${formatTime(to)}.`,
  );
}
