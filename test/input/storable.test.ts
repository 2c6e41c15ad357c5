import { expect, test } from 'vitest';
import { parseConfig } from '../../src/app/config/load.js';
import { createExecDriver } from '../../src/iaas/exec/index.js';
import { createExecProvisioner } from '../../src/provision/exec/index.js';
import { signal } from '../iaas/contract.js';
import { useSites } from '../support/clouds.js';
import { contextIn, scratchFolder } from '../support/exec.js';
import { useServedWorlds } from '../support/server.js';
import { WEB_RULE } from '../support/world.js';

const newWorld = useServedWorlds();
const newSite = useSites();

const BAD: [object, string][] = [
  [{ labels: { 'x\0': 'y' } }, 'labels has the key "x\\u0000"'],
  [{ _bsontype: 'Long' }, ' has the key "_bsontype"'],
  [{ resources: { _bsontype: 1 } }, 'resources has the key "_bsontype"'],
  [{ disks: [{ options: { _bsontype: 'x' } }] }, 'disks[0].options has the key "_bsontype"'],
  [{ labels: { '\ud800': 'y' } }, 'labels has the key "\\ud800"'],
  [{ link: { $ref: 'a', $id: 'b' } }, 'link has the key "$ref"'],
];

const printing = (reply: unknown) => ({ command: ['sh', '-c', 'printf %s "$0"', JSON.stringify(reply)] });

test('the API refuses a rule with a key that the database cannot hold, and names the field', async () => {
  const world = await newWorld();
  for (const [keys, problem] of BAD) {
    const rule = { ...WEB_RULE, templates: [{ iaas: 'sim', ...keys }] };
    const { status, body } = await world.send('PUT', '/api/rules/web', rule);
    expect([status, body.error]).toEqual([400, expect.stringContaining(problem)]);
    expect(body.error).toContain('body: templates[0]');
  }
  expect(await world.app.rules.list()).toEqual([WEB_RULE]);
});

test('keys with dots, dollars and emoji are stored as they are written', async () => {
  const world = await newWorld();
  const rule = { ...WEB_RULE, templates: [{ iaas: 'sim', labels: { 'a.b/c': 'x', $ref: 'y', '🙂': '_bsontype' } }] };
  expect((await world.send('PUT', '/api/rules/web', rule)).status).toBe(200);
  expect(await world.get('/api/rules/web')).toEqual(rule);
});

test('rule apply and rule set refuse such a key, and save nothing', async () => {
  const { cli, db } = await newSite();
  const file = cli.write('rules.yaml', [
    { pool: 'fine', maxContainerCount: 4 },
    { pool: 'web', maxContainerCount: 4, templates: [{ iaas: 'hz', labels: { _bsontype: 'x' } }] },
  ]);
  const set = ['set', 'web', '--max-container-count', '4', '--template', 'iaas=hz,_bsontype=x'];
  for (const args of [['apply', file], set]) {
    const { status, stderr } = await cli.run('rule', ...args);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/templates\[0\].* has the key "_bsontype"/)]);
  }
  expect(await db.collection('rules').countDocuments()).toBe(0);
});

test.each(BAD)('the defaults %j are refused in a config', (defaults, problem) => {
  const parse = () => parseConfig({ iaas: { own: { type: 'exec', defaults } } }, 'c.yaml', {});
  expect(parse).toThrow('c.yaml: iaas.own.defaults');
  expect(parse).toThrow(problem);
});

test.each([
  [{ nodes: [{ id: 'a', resources: { _bsontype: 1 } }] }, 'nodes[0].resources'],
  [{ nodes: [{ id: 'a', labels: { 'x\0': 'y' } }] }, 'nodes[0].labels'],
  [{ nodes: [{ id: 'a', units: [{ id: 'u', daemon: true, resources: { 'x\0': 1 } }] }] }, 'units[0].resources'],
])('%j from observe is the error of that pool alone', async (entry, field) => {
  const reply = [
    { pool: 'web', ...entry },
    { pool: 'db', nodes: [{ id: 'd' }] },
  ];
  const provisioner = createExecProvisioner(printing(reply), contextIn(scratchFolder()));
  const view = await provisioner.observe({ machines: [], fresh: true, signal });
  await expect(view.read('web')).rejects.toThrow(`${field} has the key`);
  expect((await view.read('db')).nodes).toHaveLength(1);
});

test("a cloud machine's labels are not stored, so such a key fails no list", async () => {
  const machines = [{ id: 'a', name: 'theirs', labels: { _bsontype: 'x' } }];
  expect(await createExecDriver(printing(machines), contextIn(scratchFolder())).list({}, signal)).toHaveLength(1);
});
