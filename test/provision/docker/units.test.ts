import { expect, test } from 'vitest';
import type { Container } from '../../../src/provision/docker/container.js';
import { workloadOf } from '../../../src/provision/docker/units.js';
import { containerIdIn } from '../../../src/provision/own-host.js';
import { container, type ContainerParts, IMAGE_ID, NOW } from './support.js';

const VOLUME = { Type: 'volume', Name: 'pgdata', RW: true };
const networkDrivers = new Map([['lan', 'macvlan']]);

const workload = (...containers: Container[]) => workloadOf({ containers, networkDrivers, now: NOW }, new Set());
const unit = (parts: ContainerParts) => workload(container(parts)).units?.[0];
const published = (HostIp: string, HostPort: string) => ({ PortBindings: { '53/udp': [{ HostIp, HostPort }] } });

test.each([
  [{ Memory: 200, MemoryReservation: 100, NanoCpus: 5e8 }, 100, 0.5],
  [{ Memory: 200, MemoryReservation: 0, CpuQuota: 25_000, CpuPeriod: 50_000 }, 200, 0.5],
  [{ CpuQuota: 150_000, CpuPeriod: 0 }, undefined, 1.5],
  [{ Memory: 0, CpuQuota: -1 }, undefined, undefined],
])('the limits %j ask for %s bytes and %s CPUs', (host, memory, cpu) => {
  expect([unit({ host })?.memory, unit({ host })?.cpu]).toEqual([memory, cpu]);
});

test.each<[ContainerParts, string | undefined]>([
  [{}, undefined],
  [{ config: { Labels: null } }, 'lacks the label poolscale.movable=true'],
  [
    { labels: { 'poolscale.movable': 'false', 'poolscale.disposable': 'true' } },
    'lacks the label poolscale.movable=true',
  ],
  [{ mounts: [{ ...VOLUME, RW: false }] }, 'has the local volume pgdata'],
  [{ mounts: [VOLUME], labels: { 'poolscale.disposable': 'true' } }, undefined],
  [{ mounts: [VOLUME], labels: { 'poolscale.daemon': 'true', 'poolscale.movable': '' } }, undefined],
  [{ status: 'restarting' }, 'is restarting'],
  [{ labels: { 'com.docker.swarm.task.id': 'x' } }, 'is a Swarm task'],
  [{ labels: { 'com.docker.compose.oneoff': 'True' } }, 'is a one-off Compose job'],
  [{ host: { PidMode: 'container:abc' } }, 'shares a namespace with another container'],
  [{ host: { Links: ['/db:/shop/db'] } }, 'is linked to another container'],
  [{ host: { VolumesFrom: ['data:ro'] } }, 'takes volumes from another container'],
  [{ networks: { lan: {} } }, 'is on the macvlan network lan'],
  [{ host: published('10.0.0.2', '53') }, "publishes a port on its host's address 10.0.0.2"],
  [{ host: published('127.0.0.1', '53') }, undefined],
])('a container with %j is pinned because it: %s', (parts, reason) => {
  expect([unit(parts)?.pinned, unit(parts)?.pinnedBecause]).toEqual([reason && true, reason]);
});

test('a container is needed by one that names it or its id, but not by one whose target only looks like its id', () => {
  const main = container({ name: 'main' });
  const reasonWith = (host: object) => workload(main, container({ host })).units?.[0]?.pinnedBecause;
  expect(reasonWith({ Links: ['/main:/shop/db'] })).toBe('is needed on its host by shop');
  expect(reasonWith({ IpcMode: `container:${main.Id.slice(0, 12)}` })).toBe('is needed on its host by shop');
  expect(reasonWith({ Links: [`/${main.Id.slice(0, 2)}:/shop/db`] })).toBeUndefined();
});

test.each<[ContainerParts, string[]]>([
  [{ host: published('', '5353') }, ['name:shop', 'port:5353/udp']],
  [{ host: published('', '0') }, ['name:shop']],
  [{ host: published('', '5000-5010') }, ['name:shop']],
  [{ host: { NetworkMode: 'host' }, config: { ExposedPorts: { '80/tcp': {} } } }, ['name:shop', 'port:80/tcp']],
  [{ name: 'shop.poolscale-0123abcd' }, ['name:shop']],
])('a container with %j claims %j', (parts, claims) => {
  expect(Object.keys(unit(parts)?.claims ?? {})).toEqual(claims);
});

test.each<[ContainerParts, string]>([
  [{ labels: { 'poolscale.app': 'store', 'com.docker.compose.service': 'web' } }, 'store'],
  [{ labels: { 'com.docker.compose.project': 'site', 'com.docker.compose.service': 'web' } }, 'site/web'],
  [{ config: { Image: 'docker.io/library/nginx:1.27' } }, 'nginx'],
  [{ config: { Image: 'localhost:5000/team/shop:2@sha256:ab' } }, 'localhost:5000/team/shop'],
  [{ config: { Image: '5e5e5e5e5e5e' } }, IMAGE_ID],
])('a container with %j belongs to the app %s', (parts, app) => {
  expect(unit(parts)?.app).toBe(app);
});

test('labels give a selector and opt out of rebalancing', () => {
  const labels = { 'poolscale.selector.disk': 'ssd', 'poolscale.rebalance': 'false' };
  expect(unit({ labels })).toMatchObject({ selector: { disk: 'ssd' }, rebalance: false });
});

test('a container that is never started stops being work, and still holds its name and data', () => {
  const created = (minutesAgo: number) =>
    workload(container({ status: 'created', created: NOW - minutesAgo * 60_000, mounts: [VOLUME] }));
  expect(created(1).units).toHaveLength(1);
  expect(created(11)).toEqual({ units: [], claimed: ['name:shop'], localData: true });
});

test.each(['poolscale.daemon', 'poolscale.disposable'])('the volume of a stopped %s is no local data', (label) => {
  const stopped = container({ status: 'exited', mounts: [VOLUME], labels: { [label]: 'true' } });
  expect(workload(stopped).localData).toBeUndefined();
});

test('a process finds its own container among its mounts, and not those of a host that runs containers', () => {
  const id = 'ab'.repeat(32);
  expect(containerIdIn(`9 8 8:1 /var/lib/docker/containers/${id}/hostname /etc/hostname rw - ext4`)).toBe(id);
  expect(containerIdIn(`9 8 0:5 / /var/lib/docker/containers/${id}/mounts/shm rw - tmpfs`)).toBeUndefined();
});
