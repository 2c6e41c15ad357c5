import { expect, test } from 'vitest';
import type { ClusterState } from '../../../src/provision/kubernetes/cluster.js';
import { slimBudget, slimNode } from '../../../src/provision/kubernetes/model/objects.js';
import { slimPod } from '../../../src/provision/kubernetes/model/pod.js';
import { viewOf } from '../../../src/provision/kubernetes/view.js';
import { node, pod, SETTINGS, stateOf } from './support.js';

/** A state that changes in place, as a watch's does. */
function watched() {
  const volumes = [{ name: 'v', persistentVolumeClaim: { claimName: 'data' } }];
  const state = stateOf({
    pods: [pod({ volumes })],
    volumes: [{ metadata: { name: 'v' }, spec: { claimRef: { namespace: 'ns', name: 'data' } } }],
  });
  const read = (of = state) => viewOf({ state: of }, SETTINGS).read('web');
  return { state, read };
}

const waiting = (spec = {}) =>
  slimPod(
    pod(
      { nodeName: undefined, ...spec },
      { name: 'q' },
      { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] },
    ),
  );
const oneEach = [{ topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'shop' } } }];
const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: oneEach } };

test("a pod that starts to wait leaves a node's units as they are", async () => {
  const { state, read } = watched();
  const before = await read();
  state.pods.set('ns/q', waiting());
  expect((await read()).nodes[0]?.units).toBe(before.nodes[0]?.units);
});

test.each<[string, (state: ClusterState) => unknown]>([
  ['a new pod', ({ pods }) => pods.set('ns/q', slimPod(pod({}, { name: 'q' })))],
  ['a changed pod', ({ pods }) => pods.set('ns/p', slimPod(pod({ restartPolicy: 'Never' })))],
  ['a deleted pod', ({ pods }) => pods.delete('ns/p')],
  ['a cordon', ({ nodes }) => nodes.set('n1', slimNode(node({ spec: { unschedulable: true } })))],
  ['a deleted volume', ({ volumes }) => volumes.delete('v')],
  [
    'a new budget',
    ({ budgets }) =>
      budgets.set('ns/b', slimBudget({ metadata: { name: 'b', namespace: 'ns' }, spec: { selector: {} } })),
  ],
  ['a limit on volumes', ({ attachLimits }) => attachLimits.set('n1', { 'attachable-volumes/disk': 4 })],
  ["a waiting pod's anti-affinity", ({ pods }) => pods.set('ns/q', waiting({ affinity }))],
])('%s shows at once, as in a first reading', async (_, change) => {
  const { state, read } = watched();
  const before = await read();
  change(state);
  const after = await read();
  expect(after.nodes).not.toEqual(before.nodes);
  expect(after).toEqual(await read(structuredClone(state)));
});
