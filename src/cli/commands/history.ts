import { samplesOf, shiftedTo } from '../../demand/load/import.js';
import { ruleFields } from '../../model/rule.js';
import { InputError } from '../../util/errors.js';
import { formatSize, plural } from '../../util/format.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { timeFlag } from '../flags.js';
import { type ExitStatus, type Invocation, withApp } from '../invocation.js';
import { formatTime } from '../output.js';
import { type TraceFlags, traceFromFlags } from '../trace-flags.js';

/** A forecast looks no further back than a few weeks, and needs the last. */
const STALE_MS = 7 * 86_400_000;

export function show(invocation: Invocation<{ pool: string; since: string; until?: string }>): Promise<ExitStatus> {
  const { flags, out } = invocation;
  const period = { since: timeFlag('--since', flags.since), until: timeFlag('--until', flags.until) };
  return withApp(invocation, async ({ loads }) => {
    const samples = await loads.read(flags.pool, period);
    out.result(samples, () =>
      out.list(
        ['TIME', 'UNITS', 'PENDING', 'MEMORY', 'CPU', 'NODES'],
        samples.map(({ time, units, pending, memory, cpu, nodes }) => {
          return [formatTime(time), units, pending, formatSize(memory), cpu, nodes];
        }),
        `Pool ${flags.pool} has no load history in that period.`,
      ),
    );
    return 0;
  });
}

export async function importTrace(
  invocation: Invocation<TraceFlags & { pool: string; shift?: boolean }>,
): Promise<ExitStatus> {
  const { args, flags, out } = invocation;
  const [file = ''] = args;
  const { pool } = flags;
  if (pool === '*' || !ruleFields.pool.safeParse(pool).success) throw new InputError("--pool must be one pool's name");
  requireUnblanked(pool, { path: ['--pool'] });
  const trace = await traceFromFlags(file, flags, out);
  return withApp(invocation, async ({ loads, clock, config }) => {
    const observed = await loads.firstObserved(pool);
    const until = observed?.getTime() ?? clock.now();
    const samples = samplesOf(flags.shift ? shiftedTo(trace, until) : trace, until, config.loadRetention * 1000);
    const [from, to] = [samples[0]?.time, samples.at(-1)?.time];
    const bound = observed ? `the pool's own history, which begins at ${formatTime(observed)}` : 'the present';
    if (!from || !to) throw new InputError(`${file}: has no load before ${bound}; --shift moves it there`);
    if (!flags.shift && trace.end > until) out.warn(`only the part before ${bound} is imported`);
    if (to.getTime() < until - STALE_MS)
      out.warn('the trace ends over a week ago, which is too old for a forecast; --shift moves it by whole weeks');
    await loads.import(pool, samples);
    out.result({ pool, samples: samples.length, from, to }, () =>
      out.line(
        `Imported ${plural(samples.length, 'sample')} for pool ${pool}, ${formatTime(from)} to ${formatTime(to)}.`,
      ),
    );
    return 0;
  });
}
