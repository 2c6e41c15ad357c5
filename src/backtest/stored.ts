import type { Period } from '../demand/load/store.js';
import { type Trace, traceOf } from '../demand/load/trace/trace.js';
import { sum } from '../model/numbers.js';
import type { Rule } from '../model/rule.js';
import { withEntry } from '../model/template.js';
import type { ScalerContext } from '../scaler/context.js';
import { scalerOf } from '../scaler/plan/scalers/index.js';
import { readCatalogue } from '../scaler/read/catalogue.js';
import { completeTemplates } from '../scaler/read/templates.js';
import type { PoolRecord } from '../scaler/read/stored.js';
import { InputError } from '../util/errors.js';
import type { Assumptions } from './model.js';

/** A pool's stored load, with the sizes of its mean unit and node. With `most`, only that many of its peaks. */
export async function storedTrace(
  { loads }: ScalerContext,
  { pool, rule }: PoolRecord,
  period: Period,
  most?: number,
): Promise<{ trace: Trace; known: Partial<Assumptions> }> {
  const all = await (most === undefined ? loads.read(pool, period) : loads.readThinned(pool, period, most, 'units'));
  // Two instances may store the same moment.
  const samples = all.filter(({ time }, index) => time.getTime() !== all[index + 1]?.time.getTime());
  if (samples.length < 2) {
    const when = (period.since ?? period.until) ? ' in that period' : '';
    const fix = 'let the daemon run, use "poolscale history import", or give --trace';
    throw new InputError(`pool ${pool} has no load history${when}; ${fix}`);
  }
  const meanOf = (amount: 'memory' | 'cpu' | 'capacity', count: 'units' | 'nodes'): number | undefined => {
    const stated = samples.filter((sample) => sample[amount] > 0).slice(count === 'nodes' ? -1 : 0);
    return sum(stated, (sample) => sample[amount]) / sum(stated, (sample) => sample[count]) || undefined;
  };
  const scaler = rule && scalerOf(rule);
  const [ratio, usable] = [
    scaler?.goesBy.includes('memory') ? scaler.memoryRatio : undefined,
    meanOf('capacity', 'nodes'),
  ];
  const times = samples.map(({ time }) => time.getTime());
  const units = samples.map((sample) => sample.units);
  const nodeMemory = ratio && usable && Math.round(usable / ratio);
  const known = { unitMemory: meanOf('memory', 'units'), unitCpu: meanOf('cpu', 'units'), nodeMemory, isHistory: true };
  return { trace: traceOf(times, units), known };
}

/** The rule with the sizes and prices that its clouds tell. */
export async function withCloudFacts(
  context: ScalerContext,
  record: PoolRecord,
  rule: Rule,
): Promise<{ rule: Rule; errors: string[] }> {
  const pool = { ...record, rule, machines: [], templates: completeTemplates(context.clouds, { ...record, rule }) };
  const { rentable, errors } = await readCatalogue(context.clouds, pool, context);
  const templates = rentable.map(({ template, facts }) => withEntry(template, { offer: facts }));
  return { rule: { ...rule, templates: rule.templates && templates }, errors };
}
