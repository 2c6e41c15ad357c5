import { describe, expect, test } from 'vitest';
import type { V1PersistentVolumeSpec, V1Pod, V1Volume } from '@kubernetes/client-node';
import { node, observe, ownedBy, pod, unitOf } from './support.js';

const annotated = (key: string, value: string) => ({
  annotations: { [`cluster-autoscaler.kubernetes.io/${key}`]: value },
});
const SAFE = annotated('safe-to-evict', 'true');
const DISPOSABLE = { 'poolscale.disposable': 'true' };
const mounted = (volume: Omit<V1Volume, 'name'>, readOnly = false) => ({
  volumes: [{ name: 'v', ...volume }],
  containers: [{ name: 'c', volumeMounts: [{ name: 'v', mountPath: '/v', readOnly }] }],
});
const SCRATCH = mounted({ emptyDir: {} });
const spread = (whenUnsatisfiable: string) => ({
  topologySpreadConstraints: [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable }],
});
const required = (topologyKey: string, app: string) => ({
  requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels: { app } } }],
});

test.each<[string, V1Pod]>([
  ['has no controller', pod({}, { ownerReferences: [] })],
  ['runs to completion', pod({}, ownedBy('Job'))],
  ['runs to completion', pod({ restartPolicy: 'Never' }, ownedBy('Workflow'))],
  ['safe-to-evict=false', pod({}, { ...annotated('safe-to-evict', 'false'), labels: DISPOSABLE })],
  ['emptyDir volume v', pod(SCRATCH)],
  ['writable hostPath /srv', pod(mounted({ hostPath: { path: '/srv' } }))],
  ['do-not-disrupt', pod({}, { annotations: { ...SAFE.annotations, 'karpenter.sh/do-not-disrupt': 'true' } })],
  ['a dynamic resource claim', pod({ resourceClaims: [{ name: 'gpu' }] }, SAFE)],
  ['toleration of cordoned nodes', pod({ tolerations: [{ key: 'node.kubernetes.io/unschedulable' }] })],
  ['toleration of cordoned nodes', pod({ tolerations: [{ operator: 'Exists', effect: 'NoSchedule' }] })],
  ['the scheduler volcano', pod({ schedulerName: 'volcano' })],
])('a pod is pinned with the reason: %s', async (reason, one) => {
  expect(await unitOf(one)).toMatchObject({ pinned: true, pinnedBecause: expect.stringContaining(reason) });
});

test.each<[string, V1Pod]>([
  ['a volume in memory', pod(mounted({ emptyDir: { medium: 'Memory' } }))],
  ['a read-only hostPath', pod(mounted({ hostPath: { path: '/etc' } }, true))],
  ['a toleration of every NoExecute taint', pod({ tolerations: [{ operator: 'Exists', effect: 'NoExecute' }] })],
  ['a required spread', pod(spread('DoNotSchedule'))],
  ['a required affinity', pod({ affinity: { podAffinity: required('zone', 'db') } })],
  ['a required anti-affinity', pod({ affinity: { podAntiAffinity: required('zone', 'shop') } })],
  ['another scheduler and safe-to-evict', pod({ schedulerName: 'volcano' }, SAFE)],
  ['the disposable label', pod(SCRATCH, { ...ownedBy('Job'), labels: DISPOSABLE })],
  ['the disposable annotation', pod(SCRATCH, { annotations: DISPOSABLE })],
  ['safe-to-evict', pod(SCRATCH, { ownerReferences: [], ...annotated('safe-to-evict', 'true') })],
  ['its volume listed as safe', pod(SCRATCH, annotated('safe-to-evict-local-volumes', 'u,v'))],
])('a pod with %s may be evicted', async (_, one) => {
  const unit = await unitOf(one);
  expect([unit?.id, unit?.pinned, unit?.localData]).toEqual(['ns/p', undefined, undefined]);
});

test.each([ownedBy('DaemonSet'), { ...ownedBy('Node'), annotations: { 'kubernetes.io/config.mirror': 'x' } }])(
  'DaemonSet and mirror pods are daemons, whatever they mount',
  async (metadata) => {
    const unit = { ...(await unitOf(pod(SCRATCH, metadata))), tolerations: undefined };
    expect(unit).toEqual({ id: 'ns/p', app: 'ns/shop', daemon: true, unlisted: true, rebalance: false });
  },
);

test('evictEmptyDir frees a pod only where nothing but an emptyDir pins it', async () => {
  const beside = (volume: Omit<V1Volume, 'name'>) => pod({ volumes: [...SCRATCH.volumes, { name: 'w', ...volume }] });
  const spent = { metadata: { name: 'b', namespace: 'ns' }, spec: { selector: {} } };
  const units = await Promise.all([
    unitOf(pod(SCRATCH)),
    unitOf(pod(SCRATCH, ownedBy('Job'))),
    unitOf(beside({ ephemeral: {} })),
    unitOf(beside({ persistentVolumeClaim: { claimName: 'data' } })),
    unitOf(pod(SCRATCH), { budgets: [spent] }),
  ]);
  expect(units.map((unit) => [unit?.pinned, unit?.localData, unit?.unpinnedBy])).toEqual([
    [true, true, 'evictEmptyDir'],
    ...Array(4).fill([true, true, undefined]),
  ]);
});

describe('a persistent volume', () => {
  const user = (metadata = {}) => pod(mounted({ persistentVolumeClaim: { claimName: 'data' } }), metadata);
  const volume = (key: string, spec: V1PersistentVolumeSpec = {}, phase = 'Bound') => ({
    metadata: { name: 'pv' },
    spec: {
      claimRef: { namespace: 'ns', name: 'data' },
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: ['n1'] }] }] },
      },
      ...spec,
    },
    status: { phase },
  });
  const LOCAL = volume('kubernetes.io/hostname', { hostPath: { path: '/data' } });

  test.each([LOCAL, volume('topology.topolvm.io/node')])(
    'on a node pins even a pod that is safe to evict',
    async (one) => {
      const unit = await unitOf(user(annotated('safe-to-evict', 'true')), { volumes: [one] });
      expect(unit).toMatchObject({ pinned: true, localData: true, pinnedBecause: 'has the local volume ns/data' });
    },
  );

  test('in a zone ties its pod to the zone and pins nothing', async () => {
    const unit = await unitOf(user(), { volumes: [volume('topology.kubernetes.io/zone')] });
    expect([unit?.pinned, unit?.affinity]).toMatchObject([undefined, [[{ key: 'topology.kubernetes.io/zone' }]]]);
  });

  test('that is not known pins its pod', async () => {
    expect(await unitOf(user())).toMatchObject({ pinned: true, localData: true });
  });

  test('that no pod uses keeps its node, unless it is disposable or was never claimed', async () => {
    const other = node({ metadata: { name: 'n2', labels: { 'kubernetes.io/hostname': 'n2' } } });
    const holders = async (one: object) =>
      (await observe({ nodes: [node(), other], volumes: [one] })).nodes.filter((n) => n.localData).map(({ id }) => id);
    expect(await holders(LOCAL)).toEqual(['n1']);
    expect(await holders({ ...LOCAL, status: { phase: 'Released' } })).toEqual(['n1']);
    expect(await holders({ ...LOCAL, metadata: { name: 'pv', labels: DISPOSABLE } })).toEqual([]);
    expect(await holders(volume('kubernetes.io/hostname', { claimRef: undefined }, 'Available'))).toEqual([]);
  });
});

describe('a disruption budget', () => {
  const budget = (disruptionsAllowed: number, { name = 'b', namespace = 'ns', app = 'shop' } = {}) => ({
    metadata: { name, namespace },
    spec: { selector: { matchLabels: { app } } },
    status: { disruptionsAllowed, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1 },
  });
  const pinOf = async (objects: Parameters<typeof observe>[0], one = pod()) =>
    (await unitOf(one, objects))?.pinnedBecause;

  test('that allows no eviction pins its pods, and is named', async () => {
    expect(await pinOf({ budgets: [budget(0)] })).toBe('is under the disruption budget ns/b, which allows no eviction');
    expect(await pinOf({ budgets: [budget(1), budget(1, { name: 'c' })] })).toMatch(/two disruption budgets/);
  });

  test('pins no other pod, no unready pod that it can spare, and none on a node that is being drained', async () => {
    expect(
      await pinOf({ budgets: [budget(1), budget(0, { name: 'c', app: 'db' }), budget(0, { namespace: 'x' })] }),
    ).toBeUndefined();
    expect(await pinOf({ budgets: [budget(0)] }, pod({}, {}, { conditions: [] }))).toBeUndefined();
    expect(await pinOf({ budgets: [budget(0)], nodes: [node({ spec: { unschedulable: true } })] })).toBeUndefined();
  });
});
