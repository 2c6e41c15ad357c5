import type { V1ContainerState, V1ObjectMeta, V1PodStatus } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { node, observe, ownedBy, pod } from './support.js';

const NOW = 1e12;
const RUNNING = { running: {} };
const ENDED = { terminated: { exitCode: 0 } };
const overdue = { deletionTimestamp: new Date(NOW - 1000), deletionGracePeriodSeconds: 30 };
const inGrace = { ...overdue, deletionTimestamp: new Date(NOW + 1000) };
const noGrace = { ...inGrace, deletionGracePeriodSeconds: 0 };
const reports = (...states: V1ContainerState[]) =>
  states.map((state) => ({ state, name: 'c', image: '', imageID: '', ready: false, restartCount: 0 }));
const containers = (...states: V1ContainerState[]) => ({ containerStatuses: reports(...states) });

async function cordonedWith(metadata: V1ObjectMeta, status: V1PodStatus) {
  const nodes = [node({ spec: { unschedulable: true } })];
  const conditions = [{ type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' }];
  const pods = [pod({}, { ...ownedBy('Job'), ...metadata }, { conditions, ...status })];
  return (await observe({ nodes, pods }, { now: NOW })).node;
}

test.each([
  ['is past its grace period, with its containers ended', overdue, containers(ENDED, ENDED)],
  ['is past its grace period, and never started', overdue, containers({ waiting: {} })],
  ['its kubelet has deleted for good', noGrace, containers(ENDED)],
  ['has no grace left and no container', noGrace, {}],
])('a pod that %s no longer holds its node', async (_, metadata, status) => {
  const observed = await cordonedWith(metadata, status);
  expect([observed?.units, observed?.keep, observed?.stopping]).toEqual([[], undefined, undefined]);
});

test.each([
  ['is within its grace period', inGrace, containers(ENDED)],
  ['is past its grace period, with one container running', overdue, containers(ENDED, RUNNING)],
  ['has a sidecar running', overdue, { ...containers(ENDED), initContainerStatuses: reports(RUNNING) }],
  ['is being debugged', overdue, { ...containers(ENDED), ephemeralContainerStatuses: reports(RUNNING) }],
  ['is past its grace period, with no word from its kubelet', overdue, {}],
  ['was deleted by force while it runs', noGrace, containers(RUNNING)],
])('a pod that %s still holds its node', async (_, metadata, status) => {
  expect(await cordonedWith(metadata, status)).toMatchObject({ keep: 'is still shutting down ns/p', stopping: 'ns/p' });
});

test('a pod that someone else has deleted lets a drain begin, but not end', async () => {
  const observed = await cordonedWith({ ...inGrace, ...ownedBy('ReplicaSet') }, { conditions: [] });
  expect([observed?.units, observed?.keep, observed?.stopping]).toEqual([[], undefined, 'ns/p']);
});

test('a container that is between two restarts has not stopped', async () => {
  expect((await cordonedWith({}, containers(ENDED)))?.units).toHaveLength(1);
});
