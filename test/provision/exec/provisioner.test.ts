import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createExecProvisioner } from '../../../src/provision/exec/index.js';
import { signal } from '../../iaas/contract.js';
import { contextIn, exampleIn, scratchFolder, shellScript } from '../../support/exec.js';
import { actionContext, describeProvisionerContract, UNIT_MEMORY } from '../contract.js';

const machineOf = (name: string, pool = 'web') => ({
  ...{ key: name, name, pool, cloudId: `id-${name}` },
  ...{ addresses: { private: '127.0.0.9' }, labels: {}, identities: [] },
});

const KINDS = {
  plain: {},
  daemon: { daemon: true },
  'local-data': { pinned: true, localData: true, pinnedBecause: 'has a local volume' },
};

describeProvisionerContract(
  'exec, with the example,',
  async () => {
    const folder = scratchFolder();
    const cluster = exampleIn(folder);
    const away = `${cluster.stateFile}.away`;
    let made = 0;
    const addUnit = async (unit: { app: string } & Record<string, unknown>) => {
      const { nodes, units } = cluster.state();
      const added = { id: `${unit.app}-${++made}`, memory: UNIT_MEMORY, ...unit };
      writeFileSync(cluster.stateFile, JSON.stringify({ nodes, units: [...units, added] }));
    };
    return {
      provisioner: createExecProvisioner({ command: ['./cluster.mjs'], cordon: true }, contextIn(folder)),
      async addNode(pool) {
        const id = `node-${++made}`;
        await cluster.join(pool, id);
        return { id, pool, machine: machineOf(id, pool) };
      },
      destroyMachine: async () => {},
      run: (app, { id, pool }, kind) => addUnit({ app, pool, node: id, ...KINDS[kind] }),
      submit: (app, pool, memory) => addUnit({ app, pool, memory }),
      nodesRunning: async (app) => cluster.state().units.flatMap((unit) => (unit.app === app && unit.node) || []),
      setConnected(connected) {
        if (!connected) renameSync(cluster.stateFile, away);
        else if (existsSync(away)) renameSync(away, cluster.stateFile);
      },
      close: async () => {},
    };
  },
  { watch: false },
);

function scripted(body: string, section = {}) {
  const folder = scratchFolder();
  const provisioner = createExecProvisioner({ command: shellScript(folder, body), ...section }, contextIn(folder));
  return {
    provisioner,
    observe: () => provisioner.observe({ machines: [machineOf('a'), machineOf('b')], fresh: true, signal }),
    calls: () => readFileSync(join(folder, 'calls'), 'utf8').trim().split('\n'),
  };
}
const printing = (reply: unknown) => scripted(`echo '${JSON.stringify(reply)}'`);

test('each verb gets its input, and cordon is sent only where the section asks for it', async () => {
  const { provisioner, observe, calls } = scripted(`echo "$1 $(cat)" >> calls; echo '[]'`);
  const node = { id: 'n1', pool: 'web' };
  await observe();
  await provisioner.cordon?.(node, actionContext());
  await provisioner.drain(node, [], actionContext());
  await provisioner.restore(node, actionContext());
  await provisioner.forget(node, actionContext());
  const [first, ...rest] = calls();
  expect(JSON.parse(first.replace('observe ', '')).machines[0]).toEqual({
    ...{ id: 'id-a', name: 'a', pool: 'web', address: '127.0.0.9', labels: {} },
  });
  expect(rest).toEqual(['drain', 'restore', 'forget'].map((verb) => `${verb} {"pool":"web","node":"n1"}`));
});

test('a node is a machine by its name or cloud id, and cannot make itself removable with metadata', async () => {
  const nodes = [{ id: 'a' }, { id: 'id-b', units: null }, { id: 'c', metadata: { iaas: 'hz' } }];
  expect((await (await printing([{ pool: 'web', nodes }]).observe()).read('web')).nodes).toEqual([
    { id: 'a', state: 'ready', units: [], machine: 'a' },
    { id: 'id-b', state: 'ready', units: null, machine: 'b' },
    { id: 'c', state: 'ready', units: [] },
  ]);
});

test.each([[null], [{}], [[{ pool: 'web' }]], [[{ nodes: [] }]]])('the reply %j is an error', async (reply) => {
  await expect(printing(reply).observe()).rejects.toThrow('the output of observe');
});

test.each([
  [[{ pool: 'web', nodes: [{ id: 'a', unit: [] }] }], /unit.*units/],
  [[{ pool: 'web', nodes: [{ id: 'a', units: 3 }] }], /units must be a list/],
  [[{ pool: 'web', nodes: [{ id: 'a' }, { id: 'a' }] }], /used earlier/],
  [Array(2).fill({ pool: 'web', nodes: [] }), /pool web twice/],
])('%j is the error of that pool alone', async (entries, message) => {
  const view = await printing([...entries, { pool: 'db', nodes: [{ id: 'd' }] }]).observe();
  await expect(view.read('web')).rejects.toThrow(message);
  expect((await view.read('db')).nodes).toHaveLength(1);
});

test("a pool whose machine is listed in another pool's bad entry is unknown, not short of a node", async () => {
  const view = await printing([{ pool: 'db', nodes: [{ id: 'a' }, { id: 'd', state: 'fine' }] }]).observe();
  await expect(view.read('web')).rejects.toThrow('pool db');
});

test('the time limit holds for observe, and not for a drain', async () => {
  const { provisioner, observe } = scripted('[ "$1" = drain ] && exec sleep 0.5; sleep 600', { timeout: 0.1 });
  await expect(observe()).rejects.toThrow(/observe was killed.*timeout/);
  await provisioner.drain({ id: 'a', pool: 'web' }, [], actionContext());
});

test('a node that is gone is forgotten, and is not drained', async () => {
  const { provisioner } = scripted(`echo '{"error": "gone"}'; exit 1`);
  await provisioner.forget({ id: 'a', pool: 'web' }, actionContext());
  await expect(provisioner.drain({ id: 'a', pool: 'web' }, [], actionContext())).rejects.toThrow('drain exited');
});

test('a program can say that an unready node is closed, or only unseen', async () => {
  const nodes = [{ id: 'a', state: 'unready', closed: true, unseen: true }];
  expect((await (await printing([{ pool: 'web', nodes }]).observe()).read('web')).nodes).toMatchObject(nodes);
});

test('a machine is shut out by one cordon of its name, where the program has that verb', async () => {
  const ref = { id: 'key', pool: 'web', machine: { ...machineOf('a'), key: 'key' } };
  const failing = (error: string) =>
    scripted(`echo "$1 $(cat)" >> calls; echo '{"error": "${error}"}'; exit 1`, { cordon: true });
  const busy = failing('retry');
  await expect(busy.provisioner.shutOut?.(ref, actionContext())).rejects.toThrow('cordon exited');
  expect(busy.calls()).toEqual(['cordon {"pool":"web","node":"a"}']);
  for (const { provisioner } of [failing('gone'), failing('fatal'), scripted('exit 1', { cordon: true })])
    expect(await provisioner.shutOut?.(ref, actionContext())).toBe(false);
  expect(scripted('true').provisioner.shutOut).toBeUndefined();
});

test("a restore calls nothing where the cordon is not poolscale's", async () => {
  const { provisioner, calls } = scripted(`echo "$1 $(cat)" >> calls`, { cordon: true });
  await provisioner.restore({ id: 'a', pool: 'web', keepCordon: true }, actionContext());
  await provisioner.restore({ id: 'b', pool: 'web' }, actionContext());
  expect(calls()).toEqual(['restore {"pool":"web","node":"b"}']);
});

test("a machine is kept while a node that is no machine's is named after its address", async () => {
  const machine = { ...machineOf('a'), addresses: { private: '10.0.0.7' } };
  const { provisioner } = scripted(`echo '[{"pool": "web", "nodes": [{"id": "ip-10-0-0-7"}]}]'`);
  const view = await provisioner.observe({ machines: [machine], fresh: true, signal: actionContext().signal });
  expect((await view.read('web')).nodes).toMatchObject([
    { id: 'ip-10-0-0-7', machine: undefined },
    { machine: machine.key, state: 'unready', keep: expect.stringContaining('may be the node ip-10-0-0-7') },
  ]);
});

test("observe may carry use and services, and a pool's own timers are not taken from it", async () => {
  const units = [
    { id: 'u1', app: 'shop', used: { cpu: 0.5, memory: '1Mi' } },
    { id: 'u2', app: 'shop', used: { cpu: 0, memory: 0 } },
  ];
  const services = [{ name: 'shop', replicas: 2, unit: { memory: '1Mi' }, lowSince: '2020-01-01T00:00:00Z' }];
  const reply = [
    { pool: 'web', nodes: [{ id: 'a', units }], services },
    { pool: 'ci', nodes: [] },
  ];
  const view = await scripted(`echo '${JSON.stringify(reply)}'`).observe();
  expect((await view.read('web')).nodes[0]?.units?.map(({ used }) => used)).toEqual([
    { cpu: 0.5, memory: 2 ** 20 },
    undefined,
  ]);
  expect(await view.services!('web')).toEqual([{ name: 'shop', replicas: 2, unit: { memory: 2 ** 20 } }]);
  expect(await view.services!('ci')).toEqual([]);
});

test('scale gives the name and the count, after the fence, and takes gone for a conflict', async () => {
  const { provisioner, calls } = scripted(
    `input=$(cat); echo "$1 $input" >> calls; case $input in *version*) echo '{"error":"gone"}'; exit 1; esac`,
  );
  const scale = (version?: string, action = actionContext()) =>
    provisioner.scale!({ pool: 'web', service: { name: 'shop', replicas: 2, version }, replicas: 3 }, action);
  await expect(
    scale(undefined, { ...actionContext(), fence: () => Promise.reject(new Error('lost')) }),
  ).rejects.toThrow('lost');
  expect([await scale(), await scale('7')]).toEqual([true, false]);
  expect(calls()).toEqual([
    'scale {"pool":"web","service":"shop","replicas":3}',
    'scale {"pool":"web","service":"shop","replicas":3,"version":"7"}',
  ]);
});
