import { describe, expect, it } from 'vitest';
import type { Finding } from '../../../src/plugin/plugin.js';
import { hetzner, signal, TEMPLATE } from './setup.js';

const FULL = {
  ...TEMPLATE,
  userData: '#cloud-config\n',
  sshKeys: 'ops',
  networks: 'private',
  firewalls: 'nodes',
  subnetIPRange: '127.64.1.0/24',
  placementGroup: 'spread',
};

const subjects = (findings: Finding[], wanted: Finding['status']) =>
  findings.filter(({ status }) => status === wanted).map(({ subject }) => subject);

describe('checking Hetzner', () => {
  it('tries the token and each thing that a template names, by reading alone', async () => {
    const { cloud, driver } = await hetzner();
    const findings = [...(await driver.check(undefined, signal)), ...(await driver.check(FULL, signal))];
    expect(subjects(findings, 'ok')).toEqual([
      'token',
      'type cx32 in zone fsn1',
      'image debian-12',
      'sshKeys ops',
      'networks private',
      'firewalls nodes',
      'subnetIPRange 127.64.1.0/24',
      'placementGroup spread',
      'template',
    ]);
    expect(findings[1].message).toBe('4 CPU, 8 GiB, 0.0121 EUR an hour');
    expect(cloud.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  });

  it.each([
    [{ type: 'cx11', firewalls: 'nodse' }, ['type cx11 in zone fsn1', 'firewalls nodse']],
    [{ zone: 'fsn9', image: 'ubuntu-20.04' }, ['type cx32 in zone fsn9', 'image ubuntu-20.04']],
    [{ subnetIPRange: '127.64.9.0/24' }, ['subnetIPRange 127.64.9.0/24']],
    [{ networks: [] }, ['template']],
    [{ sshKey: 'ops' }, ['template']],
  ])('reports each fault of %j', async (changes, failed) => {
    const { driver } = await hetzner();
    expect(subjects(await driver.check({ ...FULL, ...changes }, signal), 'failed')).toEqual(failed);
  });

  it('warns of what will stop growth, as the project is now', async () => {
    const { cloud, driver, create } = await hetzner();
    await create(FULL);
    cloud.catalogue.server_types[2].locations[0].available = false;
    cloud.catalogue.images[0].deprecated = '2026-06-01T00:00:00Z';
    cloud.catalogue.placement_groups[0].servers = Array(10).fill(1);
    expect(subjects(await driver.check({ ...FULL, userData: undefined }, signal), 'warning')).toEqual([
      'type cx32 in zone fsn1',
      'image debian-12',
      'placementGroup spread',
      'template',
    ]);
  });

  it.each([
    [4, 'ok'],
    [5, 'failed'],
  ])('finds pools of 6 and %i nodes in one placement group %s', async (maxNodes, status) => {
    const { driver } = await hetzner();
    const pools = [
      { pool: 'web', maxNodes: 6, templates: [FULL, { ...FULL, zone: 'nbg1' }] },
      { pool: 'db', maxNodes, templates: [{ ...FULL, placementGroup: 51 }] },
      { pool: 'ci', maxNodes: 20, templates: [TEMPLATE] },
    ];
    expect(await driver.checkPools(pools, signal)).toEqual([
      { subject: 'placementGroup spread', status, message: expect.stringContaining(`web, db total ${6 + maxNodes}`) },
    ]);
  });
});
