import { describe, expect, it } from 'vitest';
import { image } from '../../support/hetzner/catalogue.js';
import { failureOf, hetzner, OURS } from './setup.js';

describe('a Hetzner template', () => {
  it('reaches the server with every setting', async () => {
    const { cloud, create } = await hetzner();
    const template = {
      type: 'CX32',
      zone: 'NBG1',
      sshKeys: 'ops',
      networks: [31],
      firewalls: ['nodes', 42, 'web'],
      placementGroup: 'spread',
      publicIPv4: false,
      serverLabels: { team: 'shop', 'poolscale-pool': 'another' },
      labels: { tier: 'web' },
    };
    await create(template, { userData: '#cloud-config\n# é\n' });
    expect(cloud.servers).toMatchObject([
      { type: 'cx32', location: 'nbg1', imageId: 11, sshKeys: [21], networks: [{ id: 31 }], firewalls: [41, 42] },
    ]);
    expect(cloud.servers[0]).toMatchObject({ ipv4: false, ipv6: true, userData: '#cloud-config\n# é\n' });
    expect(cloud.servers[0].labels).toEqual({ team: 'shop', ...OURS });
    expect(cloud.catalogue.placement_groups[0].servers).toEqual([101]);
  });

  it.each([
    [{ firewall: 'nodes' }, 'unknown key "firewall"; did you mean "firewalls"?'],
    [{ imagesForArch: { amd46: 'debian-12' } }, 'did you mean "amd64"?'],
    [{ type: undefined }, 'template.type must be set to a server type'],
    [{ group: 'workers' }, 'Hetzner has no node groups'],
    [{ publicIPv4: 'no' }, 'template.publicIPv4 must be true or false'],
    [{ sshKeys: ['opz'] }, `no SSH key "opz"; correct the template's sshKeys`],
    [{ networks: 'privat' }, `no network "privat"; correct the template's networks`],
    [{ firewalls: ['nodes', 999] }, `no firewall "999"; correct the template's firewalls`],
    [{ placementGroup: 'spred' }, `no placement group "spred"`],
    [{ image: 'debian 12' }, `no image "debian 12" for cx32 (amd64); set the template's image`],
    [{ image: 12 }, 'no image "12" for cx32 (amd64)'],
    [{ image: undefined, imagesForArch: { arm64: 'debian-12' } }, 'there is no image for cx32 (amd64)'],
    [{ publicIPv4: false, publicIPv6: false }, 'turn one on or set networks'],
    [{ subnetIPRange: '127.64.1.0/24' }, 'subnetIPRange needs a network'],
    [{ subnetIPRange: '127.64.1.0' }, 'must be an IPv4 range'],
    [{ subnetIPRange: '127.64.9.0/24', networks: 'private' }, 'no subnet 127.64.9.0/24'],
    [{ serverLabels: { at: '2027-01-04T09:00:00Z' } }, 'a value must be at most 63'],
    [{ serverLabels: { 'hetzner.cloud/x': 'y' } }, 'is reserved'],
  ])('with %j is refused before anything is created', async (template, message) => {
    const { cloud, create } = await hetzner();
    expect(await failureOf(create(template))).toMatchObject({
      kind: 'fatal',
      message: expect.stringContaining(message),
    });
    expect(cloud.requestsTo(/^POST/)).toEqual([]);
  });

  it.each([
    [{ type: 'cx11' }, "no server type cx11; set the template's type to one of cax11, cpx22, cx22"],
    [{ zone: 'fsn9' }, "does not offer cx32 in fsn9; set the template's zone to one of fsn1, nbg1, hel1"],
  ])('with %j gives way to other templates', async (template, message) => {
    const { cloud, create } = await hetzner();
    expect(await failureOf(create(template))).toMatchObject({
      kind: 'capacity',
      message: expect.stringContaining(message),
    });
    expect(cloud.requestsTo(/^POST/)).toEqual([]);
  });

  it('takes user data of up to 32 KiB, counted in bytes', async () => {
    const { cloud, create } = await hetzner();
    await expect(create({}, { userData: `${'é'.repeat(16_384)}x` })).rejects.toThrow('userData has 32769 bytes');
    await create({}, { userData: 'é'.repeat(16_384) });
    expect(cloud.requestsTo('POST /servers')).toHaveLength(1);
  });

  it('tries a number as an id, then as a name', async () => {
    const { cloud, create } = await hetzner();
    cloud.catalogue.firewalls.push({ id: 43, name: '41' }, { id: 44, name: '2027' });
    await create({ firewalls: ['41', '2027'] });
    expect(cloud.servers[0].firewalls).toEqual([41, 44]);
  });

  it('looks each name up once for many servers', async () => {
    const { cloud, create } = await hetzner();
    await Promise.all(['a', 'b'].map((name) => create({ firewalls: 'nodes' }, { name })));
    await create({ firewalls: 'nodes' });
    expect(cloud.requestsTo(/^GET \/(firewalls|images|server_types)/)).toHaveLength(3);
  });

  it('finds a firewall that was made anew, after one refusal', async () => {
    const { cloud, create } = await hetzner();
    await create({ firewalls: 'nodes' }, { name: 'a' });
    cloud.catalogue.firewalls[0].id = 49;
    await expect(create({ firewalls: 'nodes' })).rejects.toThrow('firewalls not found');
    await create({ firewalls: 'nodes' });
    expect(cloud.servers[1].firewalls).toEqual([49]);
  });

  it('creates nothing while its firewall cannot be looked up', async () => {
    const { cloud, create } = await hetzner();
    cloud.fail('GET /firewalls', 'unavailable', Infinity);
    expect((await failureOf(create({ firewalls: 'nodes' }))).kind).toBe('retry');
    expect(cloud.servers).toEqual([]);
  });

  const imagesForArch = { amd64: 'ubuntu-24.04', arm64: 'role=worker' };
  it.each([
    ['a name for x86', { type: 'cx32' }, 11],
    ['a name for arm', { type: 'cax11' }, 12],
    ['an id', { image: 13 }, 13],
    ['a deprecated name', { image: 'debian-11' }, 60],
    ['imagesForArch', { image: undefined, imagesForArch }, 13],
    ['image before imagesForArch', { imagesForArch }, 11],
    ['the newest available snapshot of its architecture', { type: 'cax11', image: undefined, imagesForArch }, 62],
  ])('picks its image by %s', async (_, template, imageId) => {
    const { cloud, create } = await hetzner();
    const worker = { architecture: 'arm', labels: { role: 'worker' } } as const;
    cloud.catalogue.images.push(
      image(60, { name: 'debian-11', deprecated: '2026-06-01T00:00:00Z' }),
      image(61, { ...worker, created: '2026-02-01T00:00:00Z' }),
      image(62, { ...worker, created: '2026-04-01T00:00:00Z' }),
      image(63, { ...worker, created: '2026-03-01T00:00:00Z' }),
      image(64, { ...worker, created: '2026-05-01T00:00:00Z', status: 'creating' }),
      image(65, { ...worker, created: '2026-05-01T00:00:00Z', architecture: 'x86' }),
      image(66, { ...worker, created: '2026-05-01T00:00:00Z', labels: { role: 'db' } }),
    );
    await create(template);
    expect(cloud.servers[0].imageId).toBe(imageId);
  });
});
