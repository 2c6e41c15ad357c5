import { totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { REGISTRY } from '../support/registry.js';
import { a, b, image, MOVABLE, open, readNodes, runOnA } from './fixture.js';

const MIB = 1024 ** 2;

export function observationTests() {
  test('a node has its size and labels, and a unit its reservation, else its limit', async () => {
    const options = ['--network', 'bridge', '-p', '8082:80', '-p', '81', '--cpus', '0.25'];
    const id = await runOnA('shop', '--memory', '64m', '--memory-reservation', '32m', ...options);
    await runOnA('agent', '--memory', '16m', '--label', 'poolscale.daemon=true', '--volume', '/state');

    const [node] = await readNodes(open(), [{ ...a.machine, labels: { role: 'web' } }]);

    const chosenPort = (await a.inspect('shop')).NetworkSettings.Ports['81/tcp']?.[0]?.HostPort;
    const app = `${REGISTRY}/shop`;
    expect(node).toEqual({
      id: 'web-a',
      machine: 'web-a',
      state: 'ready',
      memory: totalmem(),
      cpu: (await a.api.info()).NCPU,
      labels: { disk: 'ssd', role: 'web' },
      claimed: expect.arrayContaining([`port:${chosenPort}/tcp`]),
      units: [
        { id: expect.any(String), name: 'agent', app, memory: 16 * MIB, daemon: true, claims: { 'name:agent': 1 } },
        { id, name: 'shop', app, memory: 32 * MIB, cpu: 0.25, claims: { 'name:shop': 1, 'port:8082/tcp': 1 } },
      ],
    });
  });

  test('each container that could not be moved is pinned, with its reason', async () => {
    await a.docker('network', 'create', '--subnet', '10.92.0.0/24', 'fixed');
    await Promise.all([runOnA('main'), runOnA('linked', '--network', 'fixed'), runOnA('paused')]);
    await Promise.all([
      a.docker('run', '--detach', '--name', 'plain', '--network', 'none', image),
      a.docker('create', '--name', 'new', ...MOVABLE, image),
      a.docker('pause', 'paused'),
      runOnA('bind', '--volume', '/opt/uploads:/uploads'),
      runOnA('reader', '--volume', '/opt/uploads:/uploads:ro', '--tmpfs', '/scratch'),
      runOnA('sidecar', '--network', 'container:main'),
      runOnA('linker', '--network', 'fixed', '--link', 'linked:db'),
      runOnA('static', '--network', 'fixed', '--ip', '10.92.0.9'),
    ]);

    const [node] = await readNodes(open());

    expect(Object.fromEntries(node!.units!.map((unit) => [unit.name, unit.pinned && unit.pinnedBecause]))).toEqual({
      plain: 'lacks the label poolscale.movable=true',
      new: 'has not started yet',
      paused: 'is paused',
      bind: 'has the writable bind mount /opt/uploads',
      reader: undefined,
      main: 'is needed on its host by sidecar',
      sidecar: 'shares a namespace with another container',
      linked: 'is needed on its host by linker',
      linker: 'is linked to another container',
      static: 'has the fixed address 10.92.0.9',
    });
  });

  test('a stopped container is no unit, but its name is claimed and its volume is local data', async () => {
    const provisioner = open();
    await runOnA('db', '--volume', 'pgdata:/data');
    expect((await readNodes(provisioner))[0]).toMatchObject({ units: [{ localData: true }] });
    await a.docker('stop', 'db');
    expect((await readNodes(provisioner))[0]).toMatchObject({ units: [], claimed: ['name:db'], localData: true });
  });

  test('a fresh read sees a limit that docker update has changed', async () => {
    const provisioner = open();
    await runOnA('shop', '--cpus', '0.5');
    await readNodes(provisioner);
    await a.docker('update', '--cpus', '0.75', 'shop');
    expect((await readNodes(provisioner, undefined, { fresh: true }))[0]?.units?.[0]?.cpu).toBe(0.75);
  });

  test('a fixed host that is also a machine counts once and is kept', async () => {
    const nodes = [a.socket, `tcp://${b.host.address}:2376`].map((address) => ({ address, pool: 'web' }));
    const keep = expect.stringContaining('fixed nodes');
    expect(await readNodes(open({ nodes }))).toMatchObject([
      { id: 'web-a', keep },
      { id: 'web-b', keep },
    ]);
  });
}
