import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { BIN, newWorkspace } from '../support/cli.js';
import { type Site, TEMPLATES, useSites } from '../support/clouds.js';
import { codeBlocks } from '../support/docs.js';
import { exampleIn } from '../support/exec.js';
import { eventually } from '../support/wait.js';

const newSite = useSites();
const idsOf = (machines: { id: string | number }[]) => machines.map(({ id }) => String(id)).sort();

/** Two machines for eight units, then one for one unit, which is the one that runs it. */
async function growAndShrink({ cli, cluster }: Site, living: () => { id: string | number }[]) {
  await cluster.load('web', 8);
  expect(await cli.json('run-once')).toMatchObject([{ action: 'add' }]);
  expect([living().length, cluster.state().units.filter(({ node }) => !node)]).toEqual([2, []]);
  await cluster.load('web', 1);
  expect(await cli.json('run-once')).toMatchObject([{ action: 'remove' }]);
  const { nodes, units } = cluster.state();
  expect([idsOf(living()), idsOf(nodes)]).toEqual(Array(2).fill([units[0].node]));
  expect(await cli.json('status')).toMatchObject([{ size: 1, orphans: [], warnings: [] }]);
}

test('a pool grows and shrinks on Hetzner, with its traffic labels beside its own', async () => {
  const site = await newSite('hetzner');
  await site.useTemplates({ ...TEMPLATES.hetzner, trafficLabels: { lb: 'web' }, trafficGrace: 0 });
  await growAndShrink(site, () => site.hetzner.servers);
  const own = { 'poolscale-installation': 'test', 'poolscale-pool': 'web' };
  expect(site.hetzner.requestsTo(/^PUT/).map(({ body }) => body)).toEqual([
    ...Array(2).fill({ labels: { ...own, lb: 'web' } }),
    { labels: own },
  ]);
});

test.each(['aws', 'tencent'] as const)('a pool grows and shrinks on plain instances of %s', async (name) => {
  const site = await newSite(name);
  await site.useTemplates(TEMPLATES[name]);
  await growAndShrink(site, site[name].living);
});

test('the exec example grows and shrinks as its page says', async () => {
  const cli = newWorkspace();
  try {
    const cluster = exampleIn(cli.folder);
    const prelude = `poolscale() { '${process.execPath}' '${BIN}' "$@"; }\n`;
    const sizes = [];
    for (const block of codeBlocks('docs/clouds/exec.md', 'sh')) {
      await promisify(execFile)('sh', ['-ec', prelude + block.replace('cd examples/exec', '')], {
        cwd: cli.folder,
        env: cli.env,
      });
      const { nodes, units } = cluster.state();
      const machines = readdirSync(join(cli.folder, 'state/machines'));
      sizes.push([machines.length, nodes.length, units.filter(({ node }) => node).length]);
    }
    expect(sizes).toEqual([
      [3, 3, 10],
      [1, 1, 2],
    ]);
  } finally {
    await cli.remove();
  }
});

describe.each([
  {
    name: 'aws',
    resizes: 'UpdateAutoScalingGroup',
    addGroup: async ({ aws }: Site) => ({ id: 'web', group: await aws.addGroup('web') }),
  },
  {
    name: 'tencent',
    resizes: 'ModifyAutoScalingGroup',
    addGroup: ({ tencent }: Site) => tencent.addGroup().then((group) => ({ id: group.id, group })),
  },
] as const)('a group of $name', ({ name, resizes, addGroup }) => {
  async function setUp() {
    const site = await newSite(name);
    const { id, group } = await addGroup(site);
    const sizesSent = () =>
      site[name].requestsTo(resizes).map(({ input }) => Object.keys(input).filter((key) => /Size|Capacity/.test(key)));
    return { site, id, group, sizesSent, scale: ['group', 'scale', name, id] };
  }

  test('grows and shrinks a pool', async () => {
    const { site, id, group, sizesSent } = await setUp();
    await site.useTemplates({ iaas: name, group: id });
    await growAndShrink(site, site[name].living);
    expect([group.desired, sizesSent()]).toEqual([1, [['DesiredCapacity']]]);
  });

  test('is resized by hand with only the sizes given, in an event that shows its progress', async () => {
    const { site, id, group, sizesSent, scale } = await setUp();
    expect(await site.cli.json(...scale, '--max', '7')).toMatchObject({ after: { min: 0, max: 7, desired: 0 } });

    const release = site[name].holdLaunches();
    const waiting = site.cli.start(...scale, '--desired', '2', '--wait');
    await eventually('it tells of its progress', () => waiting.output.stderr.includes('0 of 2'));
    release();
    expect(await waiting.ended).toMatchObject({ status: 0, stdout: expect.stringContaining('size 2 (min 0, max 7)') });
    expect([group.desired, sizesSent()]).toEqual([2, [['MaxSize'], ['DesiredCapacity']]]);
    expect(await site.cli.json('event', 'list', '--action', 'scale')).toMatchObject(
      [{ desired: 2 }, { max: 7 }].map((sizes) => ({ kind: 'group', target: { value: `${name}/${id}` }, sizes })),
    );
    const [last] = await site.cli.json('event', 'list', '--action', 'scale');
    expect((await site.cli.run('event', 'show', last.id)).stdout).toContain(`of group ${name}/${id}`);
  });

  test('is not resized by a bad order, and the message names the setting', async () => {
    const { site, sizesSent, scale } = await setUp();
    for (const [args, status, message] of [
      [[...scale, '--min', '3', '--max', '2'], 2, '--min 3 is above --max 2'],
      [[...scale, '--min', '11'], 2, 'min 11 is above max 10'],
      [scale, 2, 'at least one of'],
      [['group', 'scale', 'other', 'web', '--min', '1'], 2, 'iaas other is not in the config'],
      [['group', 'scale', name, 'asg-missing1', '--min', '1'], 1, 'asg-missing1'],
    ] as const) {
      const { stdout, stderr, ...ended } = await site.cli.run(...args);
      expect([ended.status, stdout + stderr]).toEqual([status, expect.stringContaining(message)]);
    }
    expect(sizesSent()).toEqual([]);
  });
});

test('a daemon acts on a spot notice without waiting for its next pass', async () => {
  const { cli, cluster, aws, configure, useTemplates } = await newSite('aws');
  configure({ interval: '1h' });
  await useTemplates({ ...TEMPLATES.aws, zone: '*', spot: true });
  await cluster.load('web', 4);
  const daemon = cli.start('daemon');
  const isServedBy = (zone: string) => {
    const [first, ...others] = aws.living();
    return first?.zone === zone && others.length === 0 && cluster.state().units.every(({ node }) => node === first.id);
  };
  await eventually('the first node', () => isServedBy('eu-central-1a'));
  aws.interrupt(aws.living()[0].id);
  await eventually('its replacement', () => isServedBy('eu-central-1b'));
  expect([cluster.state().units.length, aws.instances.length, (await daemon.stop()).status]).toEqual([4, 2, 0]);
});
