import { expect, test } from 'vitest';
import { TEMPLATES, useSites } from '../support/clouds.js';

const newSite = useSites();

test('offers lists what each rule may rent, the cheapest first, with size, price and stock', async () => {
  const { cli, hetzner, aws } = await newSite('hetzner', 'aws');
  expect((await cli.run('offers')).stdout).toContain('No rule has a template');
  hetzner.catalogue.server_types[1].locations[0].available = false;
  await cli.applyRules([
    { pool: 'web', maxContainerCount: 4, templates: [{ ...TEMPLATES.hetzner, type: 'cx*', maxCpu: 2 }] },
    { pool: 'batch', maxContainerCount: 4, templates: [{ ...TEMPLATES.aws, type: 'm5.*', spot: 'prefer' }] },
  ]);
  const size = { iaas: 'hetzner', zone: 'fsn1', market: 'on-demand', arch: 'amd64', cpu: 2, memory: 4 * 1024 ** 3 };
  const common = { pool: 'web', template: 0, ...size, currency: 'EUR' };
  const soldOut = { available: false, why: 'cx23 is sold out in fsn1' };
  expect(await cli.json('offers', 'web')).toEqual([
    { ...common, type: 'cx23', pricePerHour: 0.0064, pricePerMonth: 3.9944, ...soldOut },
    { ...common, type: 'cx22', pricePerHour: 0.0068, pricePerMonth: 4.244, available: true },
  ]);

  const { status, stdout } = await cli.run('offers');
  expect([
    status,
    ...stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/ {2,}/).join('|')),
  ]).toEqual([
    0,
    'POOL|IAAS|TYPE|ZONE|MARKET|ARCH|CPU|MEMORY|COST/HOUR|COST/MONTH|STOCK',
    'batch|aws|m5.large|-|spot|amd64|2|8 GiB|0.046 USD|33.58 USD|can be rented',
    'batch|aws|m5.large|-|on-demand|amd64|2|8 GiB|0.115 USD|83.95 USD|can be rented',
    'web|hetzner|cx23|fsn1|on-demand|amd64|2|4 GiB|0.0064 EUR|3.9944 EUR|cx23 is sold out in fsn1',
    'web|hetzner|cx22|fsn1|on-demand|amd64|2|4 GiB|0.0068 EUR|4.244 EUR|can be rented',
  ]);
  expect([hetzner.servers, aws.instances]).toEqual([[], []]);
  expect(await cli.run('offers', 'wbe')).toMatchObject({ status: 2, stderr: expect.stringContaining('wbe') });
});

test('check counts the offers of a pattern, and it and offers fail once the pattern matches nothing', async () => {
  const { cli, hetzner, useTemplates } = await newSite('hetzner');
  await useTemplates({ ...TEMPLATES.hetzner, type: 'cx2*', zone: '*' });
  expect(await cli.run('check')).toMatchObject({ status: 0, stdout: expect.stringContaining('has 6 offers') });
  hetzner.catalogue.server_types.splice(0, 2);
  const complaint = expect.stringContaining('the cloud has no type cx2*');
  expect(await cli.run('check')).toMatchObject({ status: 1, stdout: complaint });
  expect(await cli.run('offers')).toMatchObject({ status: 1, stderr: complaint });
});

test('run-once hears a spot notice and replaces the machine', async () => {
  const { cli, aws, useTemplates } = await newSite('aws');
  await useTemplates({ ...TEMPLATES.aws, zone: '*', spot: true });
  await cli.json('run-once');
  aws.interrupt(aws.living()[0].id);
  await cli.json('run-once');
  expect(aws.living()).toMatchObject([{ zone: 'eu-central-1b' }]);
});
