import { expect, test } from 'vitest';
import type { Mount, Service } from '../../../src/provision/swarm/replies.js';
import { service, TUESDAY, unitOf, VOLUME, WEDNESDAY } from './builders.js';

const mounting = (mount: Mount, spec = {}) => service('db', { ContainerSpec: { Mounts: [mount] } }, spec);
const driven = (DriverConfig: object) => ({ Type: 'volume', Source: 'files', VolumeOptions: { DriverConfig } });
const DISPOSABLE = { Labels: { 'poolscale.disposable': 'true' } };

test('each of memory and CPU is the reservation, else the limit', async () => {
  const Resources = { Reservations: { MemoryBytes: 100, NanoCPUs: 0 }, Limits: { MemoryBytes: 200, NanoCPUs: 5e8 } };
  expect(await unitOf(service('shop', { Resources }))).toMatchObject({ app: 'shop', memory: 100, cpu: 0.5 });
  expect(await unitOf(service('shop'))).not.toHaveProperty('memory');
});

test('generic resources are counted by kind', async () => {
  const GenericResources = [
    { NamedResourceSpec: { Kind: 'gpu' } },
    { NamedResourceSpec: { Kind: 'gpu' } },
    { DiscreteResourceSpec: { Kind: 'ssd', Value: 3 } },
  ];
  const unit = await unitOf(service('train', { Resources: { Reservations: { GenericResources } } }));
  expect(unit?.resources).toEqual({ gpu: 2, ssd: 3 });
});

test('only a fixed port in host mode is a claim', async () => {
  const Ports = [
    { PublishMode: 'host', PublishedPort: 53, Protocol: 'udp' },
    { PublishMode: 'host', Protocol: 'tcp' },
    { PublishMode: 'ingress', PublishedPort: 80, Protocol: 'tcp' },
  ];
  expect((await unitOf(service('dns', {}, { EndpointSpec: { Ports } })))?.claims).toEqual({ 'port:53/udp': 1 });
});

test.each<[string, Service]>([
  ['has the local volume pgdata', service('db', VOLUME)],
  ['has the local volume at /data', mounting({ Type: 'volume', Target: '/data' })],
  ['has the local volume files', mounting(driven({ Name: 'local', Options: { type: 'none', o: 'bind' } }))],
  ['has the writable bind mount /srv', mounting({ Type: 'bind', Source: '/srv' })],
])('a task that %s holds local data', async (pinnedBecause, of) => {
  expect(await unitOf(of)).toMatchObject({ pinned: true, localData: true, pinnedBecause });
});

test.each<[string, Service]>([
  ['is a job', service('batch', {}, { Mode: { ReplicatedJob: {} } })],
  ['is a job', service('batch', {}, { Mode: { GlobalJob: {} }, ...DISPOSABLE })],
  ['has the restart condition none', service('once', { RestartPolicy: { Condition: 'none' } })],
  ['has a limit on restarts', service('frail', { RestartPolicy: { Condition: 'any', MaxAttempts: 3 } })],
  ['has the constraint node.ip != 10.0.0.0/8', service('x', { Placement: { Constraints: ['node.ip != 10.0.0.0/8'] } })],
  ['needs the volume plugin rexray', mounting(driven({ Name: 'rexray' }), DISPOSABLE)],
  ['has the cluster volume csi', mounting({ Type: 'cluster', Source: 'csi' })],
])('a task that %s is pinned, without local data', async (because, of) => {
  const unit = await unitOf(of);
  expect([unit?.pinned, unit?.localData, unit?.daemon]).toEqual([true, undefined, undefined]);
  expect(unit?.pinnedBecause).toContain(because);
});

test.each<[string, Service]>([
  ['a read-only bind mount', mounting({ Type: 'bind', Source: '/etc/app', ReadOnly: true })],
  ['a tmpfs', mounting({ Type: 'tmpfs', Target: '/tmp' })],
  [
    'an NFS volume of several replicas',
    service('db', mounting(driven({ Options: { type: 'nfs' } })).Spec.TaskTemplate, {
      Mode: { Replicated: { Replicas: 2 } },
    }),
  ],
  ['a volume of a disposable service', service('cache', VOLUME, DISPOSABLE)],
  ['a volume of a disposable container', service('c', { ContainerSpec: { ...VOLUME.ContainerSpec, ...DISPOSABLE } })],
  ['a volume of a global service', service('agent', VOLUME, { Mode: { Global: {} } })],
  ['a limit on restarts in a window', service('x', { RestartPolicy: { MaxAttempts: 3, Window: 1e9 } })],
])('%s pins nothing', async (_, of) => {
  const unit = await unitOf(of);
  expect([unit?.app, unit?.pinned, unit?.localData]).toEqual([of.Spec.Name, undefined, undefined]);
});

test('a network that not every node has pins its tasks', async () => {
  const on = (Name: string) => ({ NetworksAttachments: [{ Network: { DriverState: { Name } } }] });
  expect((await unitOf(service('x'), on('macvlan')))?.pinnedBecause).toContain('macvlan');
  expect(await unitOf(service('x'), on('overlay'))).not.toHaveProperty('pinned');
});

test('a failed update pins the tasks that it has not reached', async () => {
  const broken = { ...service('shop'), UpdateStatus: { State: 'paused', StartedAt: TUESDAY } };
  expect(await unitOf(broken)).toMatchObject({ pinned: true });
  expect(await unitOf(broken, { CreatedAt: WEDNESDAY })).not.toHaveProperty('pinned');
});
