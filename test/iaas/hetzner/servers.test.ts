import { describe, expect, it } from 'vitest';
import { failureOf, hetzner, OURS, signal } from './setup.js';

describe('listing Hetzner servers', () => {
  it("selects another autoscaler's pool by its label, in one request", async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ name: 'a', labels: { 'hcloud/node-group': 'web' } });
    for (let i = 0; i < 60; i++) cloud.addServer({ labels: { 'hcloud/node-group': 'db' } });
    expect(await driver.list({ 'hcloud/node-group': 'web' }, signal)).toMatchObject([{ name: 'a' }]);
    expect(cloud.requests).toHaveLength(1);
  });

  it('tells an empty label from any other', async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ name: 'a', labels: { spare: '' } });
    cloud.addServer({ name: 'b', labels: { spare: 'no' } });
    expect(await driver.list({ spare: '' }, signal)).toMatchObject([{ name: 'a' }]);
  });

  it.each<Record<string, string>>([{ pool: 'web,tier' }, { '!pool': '' }, { pool: 'my pool' }])(
    'never reads %j as a selector',
    async (labels) => {
      const { cloud, driver } = await hetzner();
      expect((await failureOf(driver.list(labels, signal))).kind).toBe('fatal');
      expect(cloud.requests).toEqual([]);
    },
  );

  it.each([
    [101, 0],
    [160, 0],
    [101, 1],
    [160, 1],
  ])('misses no server when, between two pages, %i is deleted and %i made', async (deleted, made) => {
    const { cloud, driver } = await hetzner();
    for (let i = 0; i < 60; i++) cloud.addServer({ labels: OURS });
    cloud.before(
      ({ query }) => query.get('page') === '2',
      async () => {
        await cloud.deleteServer(deleted);
        if (made) cloud.addServer({ labels: OURS });
      },
    );
    const ids = (await driver.list(OURS, signal)).map(({ id }) => Number(id));
    const lasting = Array.from({ length: 60 }, (_, i) => 101 + i).filter((id) => id !== deleted);
    expect(ids).toEqual(expect.arrayContaining(lasting));
  });

  it('lists no server twice when a late arrival shifts the pages', async () => {
    const { cloud, driver } = await hetzner();
    for (let i = 0; i < 60; i++) cloud.addServer({ labels: OURS, listed: i < 59 });
    cloud.before(({ query }) => query.get('page') === '2', cloud.catchUp);
    expect(await driver.list(OURS, signal)).toHaveLength(59);
  });

  it('fails when only the first page arrives', async () => {
    const { cloud, driver } = await hetzner();
    for (let i = 0; i < 51; i++) cloud.addServer({ labels: OURS });
    cloud.fail(({ query }) => query.get('page') === '2', 'server_error', Infinity);
    expect((await failureOf(driver.list(OURS, signal))).kind).toBe('retry');
  });

  it.each([
    [{ servers: [] }, 'meta'],
    [{ servers: [{ id: 1 }], meta: { pagination: { next_page: null } } }, 'servers[0].name'],
    [{ servers: [], meta: { pagination: { next_page: 1 } } }, 'meta.pagination'],
  ])('refuses the page %j', async (body, field) => {
    const { cloud, driver } = await hetzner();
    cloud.answer('GET /servers', { status: 200, body }, Infinity);
    await expect(driver.list(OURS, signal)).rejects.toThrow(`wrong shape, in ${field}`);
  });
});

describe('a Hetzner server', () => {
  it.each([
    ['initializing', 'starting'],
    ['migrating', 'running'],
    ['unknown', 'running'],
    ['off', 'stopped'],
    ['deleting', 'deleting'],
  ])('that is %s counts as %s', async (status, state) => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ status });
    expect(await driver.get('101', signal)).toMatchObject({ state });
  });

  it('without IPv4 has the first host of its IPv6 network as its address', async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ ipv4: false });
    expect((await driver.get('101', signal))?.addresses).toEqual({ public: '::1' });
  });

  it("is not taken for gone on a proxy's 404", async () => {
    const { cloud, driver } = await hetzner();
    cloud.answer(/servers/, { status: 404, body: '<html>Not Found</html>' }, Infinity);
    expect((await failureOf(driver.get('101', signal))).kind).toBe('fatal');
    expect((await failureOf(driver.destroy('101', signal))).kind).toBe('fatal');
  });

  it.each(['', 'web-1', '1/../../images/11'])('is never addressed by the id %j', async (id) => {
    const { cloud, driver } = await hetzner();
    await expect(driver.destroy(id, signal)).rejects.toThrow('is no Hetzner server id');
    expect(cloud.requests).toEqual([]);
  });

  it('is deleted outright, by its id, through a lock and a lost reply', async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer();
    cloud.addServer();
    cloud.fail(/^DELETE/, 'locked');
    cloud.loseReply(/^DELETE/);
    await driver.destroy('102', signal);
    expect(cloud.requests.map(({ method, path }) => `${method} ${path}`)).toEqual(Array(3).fill('DELETE /servers/102'));
    expect(cloud.servers.filter(({ status }) => status === 'running')).toMatchObject([{ id: 101 }]);
  });

  it('shows its delete protection, which stays on', async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ protected: true });
    expect(await driver.get('101', signal)).toMatchObject({ protected: true });
    await expect(driver.destroy('101', signal)).rejects.toThrow('turn its delete protection off');
    expect(cloud.servers).toMatchObject([{ status: 'running' }]);
  });

  it('keeps its other labels when some are set and taken off', async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ labels: { team: 'shop', old: 'x' } });
    await driver.setLabels('101', { ...OURS, old: null }, signal);
    expect(cloud.servers[0].labels).toEqual({ team: 'shop', ...OURS });
    expect((await failureOf(driver.setLabels('999', OURS, signal))).kind).toBe('gone');
  });
});
