import { afterEach, describe, expect, it } from 'vitest';
import { type HetznerOptions, type HetznerStandIn, startHetzner } from '../../support/hetzner/index.js';

const order = { name: 'web-1', server_type: 'cx32', image: 'debian-12' };
let cloud: HetznerStandIn;

async function start(options?: HetznerOptions) {
  cloud = await startHetzner(options);
}

async function call(method: string, path: string, body?: unknown) {
  const headers = { authorization: `Bearer ${cloud.token}`, 'content-type': 'application/json' };
  const response = await fetch(cloud.url + path, { method, headers, body: JSON.stringify(body) });
  return { status: response.status, headers: response.headers, body: JSON.parse((await response.text()) || '{}') };
}

afterEach(() => cloud.close());

describe('the Hetzner stand-in', () => {
  it.each([
    ['an underscore in a name', { name: 'web_1' }],
    ['a datacenter', { datacenter: 'fsn1-dc14' }],
    ['an image of another architecture', { image: '12' }],
    ['a time as a label value', { labels: { at: '2027-01-04T09:00:00Z' } }],
    ['user data over 32 KiB', { user_data: 'é'.repeat(16_385) }],
    ['a network by name', { networks: ['private'] }],
  ])('refuses %s', async (_, fields) => {
    await start();
    expect((await call('POST', '/servers', { ...order, ...fields })).body.error.code).toBe('invalid_input');
    expect(cloud.servers).toEqual([]);
  });

  it('refuses a second server of one name, and ids in brackets', async () => {
    await start();
    expect((await call('POST', '/servers', order)).status).toBe(201);
    expect((await call('POST', '/servers', order)).body.error.code).toBe('uniqueness_error');
    expect((await call('GET', '/actions?id[]=1')).status).toBe(422);
  });

  it.each([
    ['tier=web', ['a']],
    ['tier!=web', ['b', 'c']],
    ['!tier', ['c']],
    ['tier in (web,db),tier notin (web)', ['b']],
  ])('selects by %s', async (selector, names) => {
    await start();
    cloud.addServer({ name: 'a', labels: { tier: 'web' } });
    cloud.addServer({ name: 'b', labels: { tier: 'db' } });
    cloud.addServer({ name: 'c' });
    const { body } = await call('GET', `/servers?sort=id&label_selector=${encodeURIComponent(selector)}`);
    expect(body.servers).toMatchObject(names.map((name) => ({ name })));
  });

  const network = { name: 'new', ip_range: '10.0.0.0/16' };
  const subnet = { type: 'cloud', network_zone: 'eu-central', ip_range: '10.0.0.0/24' };
  const rule = { direction: 'in', protocol: 'tcp', port: '22', source_ips: ['::/0'] };

  it.each([
    ['/networks', { ...network, name: 'private' }, 'uniqueness_error'],
    ['/networks', { ...network, ip_range: '8.8.0.0/16' }, 'invalid_input'],
    ['/networks', { ...network, subnets: [{ ...subnet, ip_range: '10.1.0.0/24' }] }, 'invalid_input'],
    ['/networks', { ...network, subnets: [{ ...subnet, network_zone: 'fsn1' }] }, 'invalid_input'],
    ['/firewalls', { name: 'nodes' }, 'uniqueness_error'],
    ['/firewalls', { name: 'new', rules: [{ ...rule, port: 22 }] }, 'invalid_input'],
    ['/firewalls', { name: 'new', rules: [{ ...rule, source_ips: ['10.0.0.1'] }] }, 'invalid_input'],
    ['/ssh_keys', { name: 'new', public_key: 'ssh-ed25519 AAAA' }, 'invalid_input'],
  ])('refuses at %s %j', async (path, body, code) => {
    await start();
    expect((await call('POST', path, body)).body.error.code).toBe(code);
  });

  it('keeps a firewall that is in use, and detaches the servers of a network that is deleted', async () => {
    await start();
    const server = cloud.addServer({ firewalls: [41], networks: [{ id: 31 }] });
    expect((await call('DELETE', '/firewalls/41')).body.error.code).toBe('resource_in_use');
    expect((await call('GET', '/networks/31')).body.network.servers).toEqual([server.id]);
    expect((await call('DELETE', '/networks/31')).status).toBe(204);
    expect(server.networks).toEqual([]);
  });

  it('refuses requests beyond the allowance and tells when it is full again', async () => {
    await start({ rateLimit: 1, now: () => 0 });
    expect((await call('GET', '/servers')).status).toBe(200);
    const { status, headers } = await call('GET', '/servers');
    expect([status, headers.get('ratelimit-remaining'), headers.get('ratelimit-reset')]).toEqual([429, '0', '3600']);
  });

  it('takes addresses from onCreate and calls onDelete once a server', async () => {
    const seen: string[] = [];
    await start({
      onCreate: async (_, userData) => (seen.push(userData), { publicIp: '127.0.0.9' }),
      onDelete: async ({ name }) => void seen.push(name),
    });
    await call('POST', '/servers', { ...order, user_data: 'hello' });
    while ((await call('GET', '/actions/2')).body.action.status === 'running');
    expect((await call('GET', '/servers/101')).body.server.public_net.ipv4.ip).toBe('127.0.0.9');
    await call('DELETE', '/servers/101');
    await cloud.close();
    expect(seen).toEqual(['hello', 'web-1']);
  });
});
