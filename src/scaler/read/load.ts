import type { ForecastPool } from '../../demand/forecast/forecasts.js';
import { NO_MARGIN } from '../../demand/forecast/margin.js';
import type { PoolSample } from '../../demand/load/store.js';
import { asked, inWholes } from '../../model/numbers.js';
import type { Plan } from '../../model/plan.js';
import { type Snapshot, stateOf, type Unit } from '../../model/snapshot.js';
import { messageOf } from '../../util/errors.js';
import type { Uses } from '../context.js';
import { contentsOf, cpuOf, memoryOf } from '../plan/fit/usage.js';
import { buildOf } from '../plan/fit/build.js';
import { scalerOf } from '../plan/scalers/index.js';
import type { PoolRecord, Stored } from './stored.js';

/** The snapshot with what its forecast expects and its goal takes. `discovered` are the pools that its cluster knows of. */
export async function withForecast(
  { forecasts, clock, redactor }: Uses<'forecasts' | 'clock' | 'redactor'>,
  snapshot: Snapshot,
  stored: Stored,
  discovered: readonly string[],
): Promise<Snapshot> {
  const now = snapshot.now === undefined ? clock.now() : Date.parse(snapshot.now);
  const sample = learns(snapshot) ? sampleOf(snapshot, new Date(now)) : undefined;
  if (!sample) return snapshot;
  // The other pools that the same pass may ask about.
  const peers = (): PoolRecord[] =>
    stored.only === undefined ? [...new Set([...stored.pools, ...discovered])].map((pool) => stored.of(pool)) : [];
  try {
    const own = subjectOf(stored.of(snapshot.pool));
    const forecaster = await forecasts.of(own, now, () => peers().filter(learns).map(subjectOf));
    return { ...snapshot, ...forecaster.outlook(now, sample.units, snapshot, () => buildOf(snapshot)) };
  } catch (error) {
    const cause = `the load history could not be read (${redactor.redact(messageOf(error))})`;
    const { forecast, maxWaiting } = snapshot.rule;
    const expected = { units: sample.units, standsDown: true, message: `The forecast stands down: ${cause}` };
    return {
      ...snapshot,
      ...(forecast && { expected }),
      ...(maxWaiting && { goal: { ...NO_MARGIN, state: 'learning', message: cause } }),
      holds: { remove: `The ${forecast ? 'forecast' : 'room for maxWaiting'} is unknown.`, ...snapshot.holds },
    };
  }
}

function learns({ rule }: Pick<PoolRecord, 'rule'>): boolean {
  return rule !== undefined && rule.enabled && (rule.forecast || rule.maxWaiting !== undefined);
}

function subjectOf({ pool, state }: PoolRecord): ForecastPool {
  return { pool, importedAt: state.importedAt };
}

/** The load as the planner counts it. Unknown is not zero, so a node whose units could not be read leaves none. */
export function sampleOf(
  { pool, rule, nodes, pending = [] }: Snapshot,
  time: Date,
  plan?: Plan,
): PoolSample | undefined {
  const sample = { pool, time, units: 0, pending: 0, memory: 0, cpu: 0, nodes: 0, capacity: 0 };
  const count = (unit: Unit): void => {
    if (unit.daemon) return;
    sample.units++;
    sample.memory += memoryOf(unit, rule);
    sample.cpu += asked(cpuOf(unit, rule));
  };
  pending.forEach(count);
  sample.pending = sample.units;
  const scaler = scalerOf(rule);
  for (const node of nodes) {
    const state = stateOf(node);
    if (state === 'cordoned' || state === 'unready') continue;
    if (node.units === null && state !== 'booting') return undefined;
    node.units?.forEach(count);
    if (state !== 'ready') continue;
    sample.nodes++;
    sample.capacity += scaler?.capacityOf(node, contentsOf(node.units ?? [], rule).daemons) ?? 0;
  }
  const stuck = new Set(plan?.unplaceable);
  const unplaceable = stuck.size && pending.filter(({ id, daemon }) => !daemon && stuck.has(id)).length;
  return { ...sample, cpu: inWholes(sample.cpu), unplaceable };
}
