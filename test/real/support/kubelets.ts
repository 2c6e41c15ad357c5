import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { ApiError } from '../../../src/provision/kubernetes/api/client.js';
import { eventually } from '../../support/wait.js';
import type { Kubernetes } from './kubernetes.js';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const READY = [{ type: 'Ready', status: 'True' }];

export interface NodeSettings {
  labels?: Record<string, string>;
  providerID?: string;
  taints?: object[];
}

export type Kubelets = ReturnType<typeof startKubelets>;

/** Stands in for the kubelet of each node: renews its lease, starts its pods and ends them. No container runs. */
export function startKubelets(kube: Kubernetes) {
  const live = new Set<string>();
  /** Pods with one of these as their `app` label don't finish shutting down. */
  const lingering = new Set<string>();
  let running = true;
  const lease = () => ({ spec: { leaseDurationSeconds: 4, renewTime: new Date().toISOString().replace('Z', '000Z') } });

  async function tend({ metadata = {}, spec, status }: V1Pod) {
    if (!live.has(spec?.nodeName ?? '')) return;
    const path = `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
    const body = { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } };
    if (metadata.deletionTimestamp) {
      if (!lingering.has(metadata.labels?.app ?? '')) await kube.call({ method: 'DELETE', path, body });
    } else if (status?.phase === 'Pending')
      await kube.patch(`${path}/status`, { status: { phase: 'Running', conditions: READY } });
  }

  const loop = (async () => {
    for (; running; await sleep(200)) {
      // A pod or a node can go at any moment, and the next round sees that.
      const pods = await kube.pods().catch(() => []);
      await Promise.allSettled([
        ...pods.map(tend),
        ...[...live].map((name) => kube.patch(`${LEASES}/${name}`, lease())),
      ]);
    }
  })();

  return {
    live,
    lingering,
    /** Registers a node of two cores and 4 GiB, of which some is reserved, and waits until it can be used. */
    async add(name: string, { labels, providerID = `k3s://${name}`, taints }: NodeSettings = {}) {
      const own = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' };
      const capacity = { cpu: '2', memory: '4Gi', pods: '110' };
      const path = `/api/v1/nodes/${name}`;
      const status = {
        capacity,
        allocatable: { ...capacity, memory: '3800Mi' },
        conditions: READY.map((ready) => ({ ...ready, lastTransitionTime: new Date() })),
      };
      const node = { metadata: { name, labels: { ...own, ...labels } }, spec: { providerID, taints }, status };
      const { metadata } = await kube.create<V1Node>({ apiVersion: 'v1', kind: 'Node', ...node }).catch((error) => {
        if (!(error instanceof ApiError && error.status === 409)) throw error;
        // A kubelet takes over a Node of its name. It sets the status and its standard labels, and leaves the spec.
        return kube.call<V1Node>({
          method: 'PATCH',
          path: `${path}/status`,
          body: { metadata: { labels: own }, status },
        });
      });
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid: metadata?.uid }];
      await kube.call({ method: 'POST', path: LEASES, body: { metadata: { name, ownerReferences }, ...lease() } });
      live.add(name);
      await eventually(`${name} to lose its not-ready taint`, async () => {
        const { spec } = await kube.call<V1Node>({ path });
        return !spec?.taints?.some(({ key }) => key === 'node.kubernetes.io/not-ready');
      });
    },
    async stop() {
      running = false;
      await loop;
    },
  };
}
