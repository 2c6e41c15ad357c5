import type { ForecastPool } from '../../demand/forecast/forecasts.js';
import type { Snapshot } from '../../model/snapshot.js';
import { messageOf } from '../../util/errors.js';
import type { ScalerContext } from '../context.js';
import { sampleOf } from './sample.js';
import type { PoolRecord, Stored } from './stored.js';

/** The snapshot with what its forecast expects. `peers` are the other pools that the same reader may be asked about. */
export async function withForecast(
  { forecasts, clock, redactor }: ScalerContext,
  snapshot: Snapshot,
  { stored, peers }: { stored: Stored; peers: () => string[] },
): Promise<Snapshot> {
  const now = snapshot.now === undefined ? clock.now() : Date.parse(snapshot.now);
  const sample = isForecast(snapshot) ? sampleOf(snapshot, new Date(now)) : undefined;
  if (!sample) return snapshot;
  const records = (): PoolRecord[] => [...new Set(peers())].map((pool) => stored.of(pool));
  try {
    const own = subjectOf(stored.of(snapshot.pool));
    const forecaster = await forecasts.of(own, now, () => records().filter(isForecast).map(subjectOf));
    return { ...snapshot, expected: forecaster.expect(now, sample.units, snapshot) };
  } catch (error) {
    const cause = `the load history could not be read (${redactor.redact(messageOf(error))})`;
    return {
      ...snapshot,
      expected: { units: sample.units, standsDown: true, message: `The forecast stands down: ${cause}` },
      holds: { remove: 'The forecast is unknown.', ...snapshot.holds },
    };
  }
}

function isForecast({ rule }: Pick<PoolRecord, 'rule'>): boolean {
  return rule !== undefined && rule.enabled && rule.forecast;
}

function subjectOf({ pool, state }: PoolRecord): ForecastPool {
  return { pool, importedAt: state.importedAt };
}
