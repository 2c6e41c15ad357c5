import type { WrittenRule } from '../../rules/store.js';
import type { Clock } from '../../util/clock.js';
import type { ServiceCluster } from './service-cluster.js';

const STEP_MS = 6000;
const WORKER_MEMORY = 1.25 * 1024 ** 3;
const WEB_LOADS = [3, 6, 11, 14, 19, 22, 21, 17, 12, 9, 6, 4];
const WORKER_LOADS = [5, 5, 6, 7, 7, 7, 7, 6, 5, 5, 4, 4, 4, 4, 5, 5, 5];
const API_CORES = [0.7, 0.7, 1.6, 2.8, 4.4, 4.4, 4.4, 2.8, 1.6, 0.7];
const BATCH_LOAD = 11;

const small = (zone: string): object => ({ iaas: 'simulated', type: 'small', zone });
const quick = { scaleDownAfter: '8s', maxRemoveAtOnce: '50%' };

/** A rule by use, with delays of seconds where a real one has minutes. */
export function ruleByUse(pool: string, service: string): WrittenRule {
  return {
    pool,
    targetUsage: { cpu: '70%' },
    usageWindow: '1s',
    services: [{ name: service, maxReplicas: 20, target: { cpu: 0.4 }, scaleDownAfter: '2s' }],
    scaleDownAfter: '2s',
    maxRemoveAtOnce: '100%',
    templates: [small('east')],
  };
}

/** A pool under each scaler, and one that is stuck at its limit. */
export const WAVE_RULES: WrittenRule[] = [
  { pool: 'web', maxContainerCount: 4, maxNodes: 8, ...quick, templates: [small('east'), small('west')] },
  { pool: 'workers', maxMemoryRatio: 0.95, ...quick, templates: [small('east')] },
  { ...ruleByUse('api', 'gateway'), ...quick },
  { pool: 'batch', maxContainerCount: 4, maxNodes: 2, ...quick, templates: [small('west')] },
];

/** Raises and lowers the load of those pools until the signal aborts. */
export async function playWaves(cluster: ServiceCluster, clock: Clock, signal: AbortSignal): Promise<void> {
  cluster.setLoad('batch', BATCH_LOAD, { app: 'report' });
  for (let step = 0; !signal.aborted; step++) {
    const at = (loads: number[]): number => loads[step % loads.length] ?? 0;
    cluster.setLoad('web', at(WEB_LOADS), { app: 'shop' });
    cluster.setLoad('workers', at(WORKER_LOADS), { app: 'mailer', memory: WORKER_MEMORY });
    cluster.setWork('api', 'gateway', at(API_CORES));
    await clock.sleep(STEP_MS, signal).catch(() => undefined);
  }
}
