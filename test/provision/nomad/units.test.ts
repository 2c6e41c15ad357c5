import { expect, test } from 'vitest';
import { allocation, job, MIB, queue, task, unitOf, view } from './builders.js';

const configured = (Config: object, changes: object = {}) => ({ Tasks: [task({ Config, ...changes })] });
const HOST_VOLUME = { Volumes: { v: { Type: 'host', Source: 'pg' } } };
const DISPOSABLE = { Meta: { 'poolscale.disposable': 'true' } };

test.each([
  [HOST_VOLUME, 'has the host volume pg'],
  [{ EphemeralDisk: { Sticky: true, Migrate: false } }, 'has a sticky ephemeral disk'],
  [{ EphemeralDisk: { Sticky: false, Migrate: true } }, 'has a sticky ephemeral disk'],
  [configured({ volumes: ['local/a:/a', '/srv/pg:/data'] }), 'has the writable bind mount /srv/pg'],
  [configured({ volumes: ['${meta.folder}/pg:/data:rw'] }), 'has the writable bind mount ${meta.folder}/pg'],
  [configured({ volumes: ['../../../pg:/data'] }), 'has the writable bind mount ../../../pg'],
  [configured({ volumes: ['pg:/data'], volume_driver: 'local' }), 'has the volume pg'],
  [configured({ mount: [{ source: 'pg', target: '/data' }] }), 'has the volume pg'],
  [configured({ mounts: [{ type: 'bind', source: '/srv' }] }), 'has the writable bind mount /srv'],
])('%j is local data, unless it is disposable or a daemon', async (group, pinnedBecause) => {
  expect(await unitOf(job('db', group))).toMatchObject({ pinned: true, localData: true, pinnedBecause });
  const exempt = [
    job('db', group, DISPOSABLE),
    job('db', { ...group, ...DISPOSABLE }),
    job('db', group, { Type: 'system' }),
  ];
  for (const each of exempt) expect(await unitOf(each)).not.toHaveProperty('pinned');
});

test.each([
  { volumes: ['/etc/ssl:/ssl:ro,z', 'local/app.conf:/app.conf', '../alloc/x:/x', '${NOMAD_ALLOC_DIR}/y:/y'] },
  { mount: [{ type: 'bind', source: '/etc', readonly: true }, { type: 'tmpfs' }, { type: 'bind', source: 'local' }] },
  { volumes: null, mount: 7 },
])('%j is no local data', async (config) => {
  expect(await unitOf(job('shop', configured(config)))).not.toHaveProperty('pinned');
});

test("a group's meta goes over its job's, and one disposable task does not give up another's data", async () => {
  const kept = job('db', { ...HOST_VOLUME, Meta: { 'poolscale.disposable': 'false' } }, DISPOSABLE);
  const mixed = job('db', { ...HOST_VOLUME, Tasks: [task(DISPOSABLE), task()] });
  expect([await unitOf(kept), await unitOf(mixed)]).toMatchObject([{ localData: true }, { localData: true }]);
});

test('a job is left to finish, even a disposable one', async () => {
  for (const Type of ['batch', 'sysbatch']) {
    expect(await unitOf(job('report', {}, { Type, ...DISPOSABLE }))).toMatchObject({
      pinnedBecause: `is a ${Type} job`,
    });
  }
});

test('what a drain would not move, or not replace with its like, is pinned', async () => {
  const shop = job('shop');
  const why = async (...given: Parameters<typeof unitOf>) => (await unitOf(...given))?.pinnedBecause;

  expect(await why(shop, { queues: [queue(shop)] })).toMatch(/queued/);
  expect(await why(shop, { jobs: [job('shop', {}, { JobModifyIndex: 30 })] })).toMatch(/another version/);
  expect(await why(job('shop', { Migrate: { MaxParallel: 0 } }))).toMatch(/max_parallel/);
  const roomy = job('shop', { Count: 3, Migrate: { MaxParallel: 2 } });
  expect(await why(roomy, { queues: [queue(roomy)] })).toBeUndefined();
});

test('an allocation counts from its placement until it has ended or has a replacement', async () => {
  const shop = job('shop');
  const allocations = [
    allocation(shop, 'a', { ID: 'starting', ClientStatus: 'pending' }),
    allocation(shop, 'a', { ID: 'stopping', DesiredStatus: 'stop' }),
    allocation(shop, 'a', { DesiredStatus: 'stop', NextAllocation: 'starting' }),
    allocation(shop, 'a', { ClientStatus: 'failed' }),
  ];
  const { nodes } = await view({ allocations }).read('web');
  expect(nodes[0]?.units).toMatchObject([
    { id: 'starting', rebalance: false },
    { id: 'stopping', pinned: true },
  ]);
});

test('tasks that never run together share their room', async () => {
  const of = (MemoryMB: number, Hook?: string, Sidecar = false) =>
    task({ Resources: { CPU: 100, MemoryMB }, Lifecycle: Hook && { Hook, Sidecar } });
  const memoryOf = async (...Tasks: object[]) => (await unitOf(job('shop', { Tasks })))!.memory! / MIB;

  expect(await memoryOf(of(100), of(50, 'poststart'), of(10, 'prestart', true), of(120, 'prestart'))).toBe(160);
  expect(await memoryOf(of(100), of(10, 'prestart', true), of(500, 'prestart'), of(300, 'poststop'))).toBe(510);
});
