import { sum } from '../../model/numbers.js';
import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { HttpError } from '../http.js';
import type { Measurement, MeasureRequest } from '../provisioner.js';
import { isWorthSampling, sample, type Source } from '../sampling.js';
import type { ApiClient } from './api/client.js';
import { parseQuantity } from './model/resources.js';

const METRICS = '/apis/metrics.k8s.io/v1beta1';
/** metrics-server takes a sample each minute by default. */
const STALE_MS = 180_000;

interface PodMetrics {
  metadata: { namespace: string; name: string };
  timestamp: string;
  containers?: { usage?: Record<string, string | undefined> }[] | null;
}

/** What pods use, where the cluster has the metrics API. It is an add-on, so its absence is no problem. */
export function measurePods(api: ApiClient, { nodes, signal }: MeasureRequest, clock: Clock): Promise<Measurement> {
  const wanted = new Set(nodes.filter(isWorthSampling).flatMap(({ units }) => units?.map(({ id }) => id) ?? []));
  const read: Source['read'] = async (take, limit) => {
    for (const { metadata, timestamp, containers } of await podMetrics(api, limit)) {
      const id = `${metadata.namespace}/${metadata.name}`;
      if (!wanted.has(id) || !(clock.now() - Date.parse(timestamp) <= STALE_MS)) continue;
      // One container without a figure makes the pod's unknown.
      const total = (key: string): number =>
        sum(containers ?? [], ({ usage }) => (usage?.[key] === undefined ? NaN : parseQuantity(usage[key])));
      take(id, { cpu: total('cpu'), memory: Math.ceil(total('memory')) });
    }
  };
  return sample(wanted.size > 0 ? [{ name: 'the cluster', read }] : [], 1, signal);
}

async function podMetrics(api: ApiClient, signal: AbortSignal): Promise<PodMetrics[]> {
  try {
    return (await api.find<{ items?: PodMetrics[] }>({ path: `${METRICS}/pods` }, signal))?.items ?? [];
  } catch (error) {
    const status = error instanceof HttpError ? error.status : undefined;
    // The right is checked before the API is looked for, and anyone may ask whether it is there.
    if (status === 403 && !(await api.find({ path: METRICS }, signal))) return [];
    if (status === 503) throw new Error(`${messageOf(error)}; check that metrics-server runs`, { cause: error });
    throw error;
  }
}
