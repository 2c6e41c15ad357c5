import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { makeCertificates } from '../provision/docker/walk-through.js';
import { IMAGE as AMI } from '../support/aws/index.js';
import { type Site, TEMPLATES, useSites } from '../support/clouds.js';
import { codeBlocks } from '../support/docs.js';

const newSite = useSites();

describe('the recipes', () => {
  const blocks = codeBlocks('docs/start/recipes.md', 'yaml').map((block) => parse(block.replace(/ami-\w+/, AMI)));
  const [runners, office, overflow] = [0, 2, 4].map((index) => ({ config: blocks[index], rule: blocks[index + 1] }));

  /** Saves the rule under the recipe's own config with stand-in clouds, then swaps its cluster for the example's. */
  async function load({ config, rule }: typeof office) {
    const site = await newSite('hetzner', 'aws');
    const { server_types: types } = site.hetzner.catalogue;
    types.push({ ...types.find(({ name }) => name === 'cx32')!, id: 33, name: 'cx33' });
    const standIns: Record<string, object> = site.config.iaas;
    const clouds = Object.entries<{ type: string }>(config.iaas);
    const iaas = Object.fromEntries(clouds.map(([name, own]) => [name, { ...own, ...standIns[own.type] }]));
    makeCertificates(site.cli.folder);
    site.cli.write('kubeconfig', {
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test' } }],
      clusters: [{ name: 'test', cluster: { server: 'https://127.0.0.1:1' } }],
    });
    site.configure({ ...config, iaas });
    expect(await site.cli.applyRules(rule)).toMatchObject([{ result: 'created', warnings: [] }]);
    site.configure({ ...config, iaas, provisioners: site.config.provisioners });
    return site;
  }

  test('CI runners are rented for the queue', async () => {
    const { cli } = await load({
      ...runners,
      config: { ...runners.config, demand: { runners: { ...runners.config.demand.runners, command: ['echo', '3'] } } },
    });
    expect((await cli.json('plan', '--pool', 'runners'))[0].add).toMatchObject([
      { metadata: { zone: 'fsn1' } },
      { metadata: { zone: 'nbg1' } },
    ]);
  });

  test('the office pool is warm in office hours, and stays under its cap', async () => {
    const { cli } = await load(office);
    const [snapshot] = await cli.json('snapshot', '--pool', 'web');
    const flood = Array.from({ length: 500 }, (_, index) => ({ id: `u${index}`, memory: '1Gi' }));
    const [night, morning] = ['2027-01-04T05:00:00Z', '2027-01-04T06:56:00Z'];
    const cases = [{ now: night }, { now: morning }, { now: morning, pending: flood }].map((each) => ({
      ...snapshot,
      ...each,
    }));
    const plans = await cli.json('plan', '--snapshot', cli.write('cases.json', JSON.stringify(cases)));
    expect([plans[0].add.length, plans[1].add.length]).toEqual([1, 4]);
    expect(plans[2].cost.changePerHour).toBeLessThanOrEqual(0.1);
    expect(plans[2].reasons).toContainEqual(expect.objectContaining({ code: 'max-hourly-cost' }));
  });

  test('the batch pool overflows to AWS in the pass that finds Hetzner sold out', async () => {
    const { cli, hetzner, aws } = await load({ ...overflow, rule: { ...overflow.rule, pool: 'web', minNodes: 1 } });
    expect((await cli.json('plan'))[0].add).toMatchObject([{ metadata: { iaas: 'hz' } }]);
    for (const zone of ['fsn1', 'nbg1']) hetzner.sellOut('cx33', zone);
    expect(await cli.json('run-once')).toMatchObject([{ action: 'add' }]);
    expect([hetzner.servers.length, aws.living().length]).toEqual([0, 1]);
    expect(await cli.json('status')).toMatchObject([{ costPerHour: { EUR: 0.1035 }, costPerMonth: { EUR: 75.555 } }]);
  });
});

describe('a rule is refused when it is saved', () => {
  const hours = { from: '08:00', to: '18:00' };
  const dollars = { ...TEMPLATES.aws, pricePerHour: 0.1, currency: 'USD' };
  const refusals: [object, RegExp][] = [
    [{ schedules: [{ ...hours, timezone: 'Europe/Berlni' }] }, /schedules\[0\]\.timezone .*IANA/],
    [{ schedules: [{ ...hours, minNodes: 3, maxNodes: 2 }] }, /schedules\[0\]\.minNodes is above/],
    [{ schedules: [{ ...hours, minNodes: 21 }] }, /schedules\[0\]\.minNodes is 21, above maxNodes 20/],
    [{ minNodes: 3, schedules: [{ ...hours, maxNodes: 1 }] }, /schedules\[0\]\.maxNodes is 1, below minNodes 3/],
    [{ templates: [{ ...dollars, pricePerHour: -1 }] }, /templates\[0\]\.pricePerHour/],
    [{ templates: [{ ...TEMPLATES.hetzner, type: 'cx99' }] }, /templates\[0\]\.memory can't be known .*cx99/],
    [{ templates: [{ iaas: 'script' }] }, /templates\[0\]\.memory can't be known \(iaas script does not tell it\)/],
    [{ templates: [TEMPLATES.hetzner, dollars] }, /priced in EUR and USD.*exchange/],
    [
      { templates: [TEMPLATES.hetzner, { ...TEMPLATES.tencent, currency: undefined }] },
      /templates\[1\]\.currency is needed/,
    ],
  ];

  test('with its file and field, and nothing is saved', async () => {
    const { cli, config, configure, db } = await newSite('hetzner', 'aws', 'tencent');
    configure({ iaas: { ...config.iaas, script: { type: 'exec', command: ['./cloud.mjs'] } } });
    for (const [fields, message] of refusals) {
      const rules = [
        { pool: 'fine', maxContainerCount: 1 },
        { pool: 'web', maxMemoryRatio: 1, ...fields },
      ];
      const { status, stderr } = await cli.run('rule', 'apply', cli.write('rules.yaml', rules));
      expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
      expect(stderr).toContain('rules.yaml');
    }
    expect(await db.collection('rules').countDocuments()).toBe(0);
  });

  test('but not because its cloud can’t be asked', async () => {
    const { cli, config, configure } = await newSite('hetzner');
    configure({ iaas: { hetzner: { ...config.iaas.hetzner, token: 'a-wrong-token' } } });
    const saved = await cli.applyRules({ pool: 'web', maxMemoryRatio: 1, templates: [TEMPLATES.hetzner] });
    expect(saved).toMatchObject([{ result: 'created', warnings: [expect.stringContaining('could not be checked')] }]);
  });
});

test('plan and status show what a pass would change in the cost, and pause holds it back', async () => {
  const { cli, cluster, hetzner, useTemplates }: Site = await newSite('hetzner');
  await useTemplates(TEMPLATES.hetzner);
  await cluster.load('web', 8);
  // Each server costs 0.0056 and its address 0.0008; their months are capped at 3.4944 and 0.50.
  expect((await cli.run('plan')).stdout).toMatch(/0\.00 → 0\.0128 EUR \(\+0\.0128\) +0\.00 → 7\.9888 EUR/);
  expect((await cli.run('status', '--verbose')).stdout).toContain(
    'the next pass adds 0.0128 EUR an hour, 7.9888 EUR a month',
  );

  expect(await cli.json('pause', 'web')).toEqual({ pool: 'web', paused: true, changed: true });
  expect([await cli.json('run-once'), hetzner.servers]).toMatchObject([[{ action: 'none' }], []]);
  expect((await cli.run('status')).stdout).toMatch(/^web +paused /m);
  await cli.json('resume');
  await cli.json('run-once');
  expect(hetzner.servers).toHaveLength(2);
});
