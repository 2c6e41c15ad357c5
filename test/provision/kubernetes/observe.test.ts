import { hostname } from 'node:os';
import { describe, expect, test } from 'vitest';
import type { V1Node, V1NodeSelectorTerm, V1PodSpec } from '@kubernetes/client-node';
import { admits } from '../../../src/model/matching.js';
import { node, observe, ownedBy, pod, READY, unitOf } from './support.js';

const requiring = (...nodeSelectorTerms: V1NodeSelectorTerm[]) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const inPools = (...values: string[]) => ({ matchExpressions: [{ key: 'pool', operator: 'In', values }] });
const nodeOf = async (raw: V1Node, settings = {}) => (await observe({ nodes: [node(raw)] }, settings)).node;

describe('a node', () => {
  test('offers what is allocatable', async () => {
    const allocatable = { cpu: '1900m', memory: '3Gi', pods: '110', 'nvidia.com/gpu': '2' };
    expect(await nodeOf({ status: { capacity: { cpu: '2', memory: '4Gi' }, allocatable } })).toMatchObject({
      cpu: 1.9,
      memory: 3 * 2 ** 30,
      maxUnits: 110,
      resources: { 'nvidia.com/gpu': 2 },
    });
  });

  test.each([
    ['node.cloudprovider.kubernetes.io/uninitialized', 'unready'],
    ['node.cilium.io/agent-not-ready', 'unready'],
    ['startup-taint.cluster-autoscaler.kubernetes.io/cache', 'unready'],
    ['dedicated', 'ready'],
  ])('with the taint %s is %s', async (key, state) => {
    const taints = [{ key, effect: 'NoSchedule' }];
    expect(await nodeOf({ spec: { taints } })).toMatchObject({ state, taints });
  });

  test('whose kubelet is silent is unready, cordoned or not', async () => {
    const status = { conditions: [{ type: 'Ready', status: 'Unknown', message: 'silent' }] };
    expect(await nodeOf({ spec: { unschedulable: true }, status })).toMatchObject({
      state: 'unready',
      problem: 'silent',
    });
  });

  test('that is unready is closed if it is cordoned, and not for the taints that a dead node gets', async () => {
    const status = { conditions: [{ type: 'Ready', status: 'Unknown' }] };
    const taints = ['NoSchedule', 'NoExecute'].map((effect) => ({ key: 'node.kubernetes.io/unreachable', effect }));
    expect((await nodeOf({ spec: { unschedulable: true, taints }, status }))?.closed).toBe(true);
    expect(await nodeOf({ spec: { taints }, status })).not.toHaveProperty('closed');
    expect(await nodeOf({ spec: { unschedulable: true } })).not.toHaveProperty('closed');
  });

  test('that is unready while its kubelet runs pods is kept from repair, unlike one that is empty or silent', async () => {
    const spec = { taints: [{ key: 'node.cilium.io/agent-not-ready', effect: 'NoSchedule' }] };
    const machines = [{ key: 'm', name: 'n1', pool: 'web', addresses: {}, identities: [], labels: {} }];
    const keepOf = async (raw: V1Node, pods = [pod()]) => {
      const seen = (await observe({ nodes: [node(raw)], pods }, { now: 1000, machines })).node;
      expect(seen?.state).toBe('unready');
      return seen?.keep;
    };
    expect(await keepOf({ spec })).toContain('still runs pods');
    expect(await keepOf({ metadata: { labels: { 'nvidia.com/gpu.present': 'true' } } })).toContain('still runs pods');
    expect(await keepOf({ spec }, [pod({}, ownedBy('DaemonSet'))])).toBeUndefined();
    expect(await keepOf({ spec, status: { conditions: [] } })).toBeUndefined();
  });

  test.each<[string, V1Node, object]>([
    ['control-plane', { metadata: { labels: { 'node-role.kubernetes.io/controlplane': 'true' } } }, {}],
    ['control-plane', { metadata: { labels: { 'node-role.kubernetes.io/control-plane': '' } } }, {}],
    ['disabled', { metadata: { annotations: { 'cluster-autoscaler.kubernetes.io/scale-down-disabled': 'true' } } }, {}],
    ['do-not-disrupt', { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } }, {}],
    ['poolscale itself', {}, { NODE_NAME: 'n1' }],
    ['poolscale itself', { metadata: { name: hostname().toLowerCase() } }, {}],
  ])('is kept, up or down: %s', async (reason, raw, env) => {
    for (const conditions of [READY, []])
      expect((await nodeOf({ ...raw, status: { conditions } }, { env }))?.keep).toContain(reason);
  });

  test("is kept if it has poolscale's own pod", async () => {
    const pods = [pod({}, { name: hostname().toLowerCase() })];
    expect((await observe({ pods }, { env: { KUBERNETES_SERVICE_HOST: 'api' } })).node?.keep).toBe(
      'runs poolscale itself',
    );
  });

  test('that has just joined counts with the labels that it is about to get, and waits for its GPUs', async () => {
    const machine = { key: 'm', name: 'n1', pool: 'web', addresses: {}, identities: [] };
    const status = { conditions: READY.map((ready) => ({ ...ready, lastTransitionTime: new Date(0) })) };
    const at = (now: number, labels: object) => nodeOf({ status }, { now, machines: [{ ...machine, labels }] });
    expect((await at(1000, { disk: 'ssd' }))?.labels?.disk).toBe('ssd');
    expect((await at(600_000, { disk: 'ssd' }))?.labels?.disk).toBeUndefined();
    expect((await at(1000, { 'nvidia.com/gpu.present': 'true' }))?.state).toBe('unready');
  });

  test("that is new has the pool's label, and the platform on which the pool's nodes agree", async () => {
    const on = (arch: string) => node({ metadata: { name: arch, labels: { 'kubernetes.io/arch': arch } } });
    const usual = { pool: 'web', 'kubernetes.io/os': 'linux', 'beta.kubernetes.io/os': 'linux' };
    expect((await observe({ nodes: [] })).newNodeLabels).toEqual(usual);
    expect((await observe({ nodes: [on('arm64')] })).newNodeLabels).toMatchObject({ 'kubernetes.io/arch': 'arm64' });
    expect((await observe({ nodes: [on('arm64'), on('amd64')] })).newNodeLabels).toEqual(usual);
  });
});

describe('a pod', () => {
  const waiting = (spec: Partial<V1PodSpec> = {}, condition = {}, metadata = {}, status = {}) =>
    pod({ nodeName: undefined, ...spec }, metadata, {
      conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', ...condition }],
      ...status,
    });
  async function whereIs(one: ReturnType<typeof pod>) {
    const { pending, unassigned, unit } = await observe({ pods: [one] });
    return (
      [pending[0] && 'pending', unassigned?.[0] && 'unassigned', unit && 'on its node'].filter(Boolean).join() ||
      'left out'
    );
  }

  test.each([
    ['selects the pool', 'pending', waiting({ nodeSelector: { pool: 'web' } })],
    ['has an affinity to the pool', 'pending', waiting(requiring(inPools('web')))],
    ['may use two pools', 'unassigned', waiting(requiring(inPools('web'), inPools('db')))],
    ['names no pool', 'unassigned', waiting()],
    ['is a placeholder of priority -10', 'unassigned', waiting({ priority: -10 })],
    ['is expendable, at priority -11', 'left out', waiting({ priority: -11 })],
    ['is gated', 'left out', waiting({}, { reason: 'SchedulingGated' })],
    ['waits for a volume', 'left out', waiting({}, { message: 'persistentvolumeclaim "data" not found' })],
    ['is a daemon without room', 'left out', waiting({}, {}, ownedBy('DaemonSet'))],
    ['is preempting others', 'on its node', waiting({}, {}, {}, { nominatedNodeName: 'n1' })],
    ['is bound and has not started', 'on its node', pod({}, {}, { phase: 'Pending' })],
    ['is shutting down', 'left out', pod({}, { deletionTimestamp: new Date(0) })],
    [
      'is shutting down with an emptyDir',
      'left out',
      pod({ volumes: [{ name: 'v', emptyDir: {} }] }, { deletionTimestamp: new Date(0) }),
    ],
    ['is a job that is shutting down', 'on its node', pod({}, { ...ownedBy('Job'), deletionTimestamp: new Date(0) })],
  ])('that %s is %s', async (_, place, one) => expect(await whereIs(one)).toBe(place));

  test('tolerates a taint as the scheduler has it', async () => {
    const taints = [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' as const }];
    const tolerates = async (toleration: object) =>
      admits({ taints }, (await unitOf(pod({ tolerations: [toleration] })))!);
    const outcomes = [
      { operator: 'Exists' },
      { key: 'gpu', value: 'yes' },
      { key: 'gpu' },
      { operator: 'Exists', effect: 'NoExecute' },
    ];
    expect(await Promise.all(outcomes.map(tolerates))).toEqual([true, true, false, false]);
  });

  test('with an empty affinity term fits no node', async () => {
    expect(admits({ labels: { 'kubernetes.io/hostname': 'n1' } }, (await unitOf(pod(requiring({}))))!)).toBe(false);
  });

  test('claims its host ports', async () => {
    const ports = [
      { containerPort: 1 },
      { containerPort: 2, hostPort: 53, protocol: 'UDP' },
      { containerPort: 3, hostPort: 80 },
    ];
    expect((await unitOf(pod({ containers: [{ name: 'c', ports }] })))?.claims).toEqual({
      'port:53/udp': 1,
      'port:80/tcp': 1,
    });
  });
});
