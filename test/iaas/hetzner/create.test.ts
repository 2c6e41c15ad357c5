import { describe, expect, it } from 'vitest';
import { systemClock } from '../../../src/util/clock.js';
import { failureOf, hetzner, OURS, signal, until } from './setup.js';

const IN_SUBNET = { networks: 'private', subnetIPRange: '127.64.1.0/24' };

describe('creating a Hetzner server', () => {
  it('returns it as it is once built, with its private address', async () => {
    const { cloud, create } = await hetzner();
    expect(await create({ networks: 'private' })).toEqual({
      id: '101',
      name: 'web-1',
      state: 'running',
      addresses: { public: cloud.servers[0].publicIp, private: cloud.servers[0].privateIp },
      labels: OURS,
      type: 'cx32',
      zone: 'fsn1',
      providerId: 'hcloud://101',
      createdAt: new Date(cloud.servers[0].created),
      protected: false,
    });
  });

  it.each([
    ['create_server', 'resource_unavailable', 'capacity'],
    ['create_server', 'placement_error', 'capacity'],
    ['attach_to_network', 'no_subnet_available', 'quota'],
    ['start_server', 'server_error', 'retry'],
    ['start_server', 'action_failed', 'fatal'],
  ])('deletes it when %s fails later with %s', async (command, code, kind) => {
    const { cloud, create } = await hetzner();
    cloud.failAction(command, code);
    const { message, ...error } = await failureOf(create({ networks: 'private' }));
    expect(error.kind).toBe(kind);
    expect(message).toMatch(new RegExp(`${command} failed: ${code}.*server 101 was deleted`));
    expect(cloud.servers).toEqual([]);
  });

  it('says so when the failed server could not be deleted', async () => {
    const { cloud, create } = await hetzner();
    cloud.failAction('start_server');
    cloud.fail('DELETE /servers/101', 'unavailable', Infinity);
    await expect(create()).rejects.toThrow(/start_server failed.*server 101 may still exist/);
  });

  it('keeps the servers that were granted when the quota stops the rest', async () => {
    const { cloud, create } = await hetzner();
    cloud.settings.serverLimit = 2;
    const results = await Promise.allSettled(['a', 'b', 'c', 'd', 'e'].map((name) => create({}, { name })));
    const refusal = { kind: 'quota', message: expect.stringContaining('limit project_limit') };
    expect(results.filter(({ status }) => status === 'rejected')).toMatchObject(Array(3).fill({ reason: refusal }));
    expect(cloud.servers).toMatchObject([{ status: 'running' }, { status: 'running' }]);
  });

  it('polls after 500 ms, doubling, and deletes a server that is not built in time', async () => {
    const { cloud, clock, create } = await hetzner({ creationTimeout: '2m' });
    cloud.holdActions('start_server');
    await expect(create()).rejects.toThrow('within the creationTimeout of 2m; server 101 was deleted');
    expect(clock.sleeps.slice(0, 6)).toEqual([500, 1000, 2000, 4000, 8000, 8000]);
    expect(cloud.servers).toEqual([]);
  });

  it('polls for twenty servers together', async () => {
    let wake = () => {};
    const allWaiting = new Promise<void>((resolve) => (wake = resolve));
    const { cloud, create } = await hetzner({}, { clock: { ...systemClock, sleep: () => allWaiting } });
    const creates = Array.from({ length: 20 }, (_, i) => create({}, { name: `web-${i}` }));
    await until(() => cloud.servers.filter(({ status }) => status === 'running').length === 20);
    wake();
    await Promise.all(creates);
    const asked = cloud.requestsTo(/^GET \/actions/).map(({ query }) => query.getAll('id').length);
    expect(asked.reduce((sum, count) => sum + count)).toBe(40);
    // Two requests carry 40 ids. Replies that are still on their way at the first poll need more.
    expect(asked.length).toBeLessThanOrEqual(4);
  });

  it('outlasts failed polls', async () => {
    const { cloud, create } = await hetzner();
    cloud.fail('GET /actions', 'rate_limit_exceeded', 7);
    expect((await create()).state).toBe('running');
  });

  it.each([
    ['GET /actions', { status: 503, body: '' }, 'retry'],
    ['GET /actions', { status: 200, body: { actions: [] } }, 'retry'],
    ['GET /actions', { status: 401, body: '' }, 'fatal'],
    ['GET /servers/101', { status: 403, body: '' }, 'fatal'],
  ])('leaves a server whose state is unknown because %s gives %j', async (request, reply, kind) => {
    const { cloud, create } = await hetzner();
    cloud.answer(request, reply, Infinity);
    expect((await failureOf(create())).kind).toBe(kind);
    expect(cloud.requestsTo(/^DELETE/)).toEqual([]);
  });

  it('leaves the server when aborted', async () => {
    const { cloud, create } = await hetzner();
    const stop = new AbortController();
    cloud.before('GET /actions', () => stop.abort(new Error('stopping')));
    await expect(create({}, {}, stop.signal)).rejects.toThrow('stopping');
    expect(cloud.servers).toMatchObject([{ status: 'running' }]);
  });

  it('does not report a server that was deleted meanwhile', async () => {
    const { cloud, create } = await hetzner();
    cloud.before('GET /servers/101', () => cloud.deleteServer(101));
    await expect(create()).rejects.toThrow('was deleted while it was being built');
  });
});

describe('a Hetzner server in a subnet', () => {
  it('is made stopped, attached, then started', async () => {
    const { cloud, create } = await hetzner();
    const machine = await create({ ...IN_SUBNET, publicIPv4: false, publicIPv6: false });
    expect(machine).toMatchObject({ state: 'running', addresses: { private: cloud.servers[0].privateIp } });
    expect(cloud.actions.map(({ command }) => command)).toEqual(['create_server', 'attach_to_network', 'start_server']);
    expect(cloud.servers[0].networks).toEqual([{ id: 31, range: '127.64.1.0/24' }]);
  });

  it('is deleted when the subnet is full', async () => {
    const { cloud, create } = await hetzner();
    cloud.fail(/attach_to_network/, 'no_subnet_available');
    expect((await failureOf(create(IN_SUBNET))).kind).toBe('quota');
    expect(cloud.servers).toEqual([]);
  });

  it('is started although the reply to its attachment was lost', async () => {
    const { cloud, create } = await hetzner();
    cloud.loseReply(/attach_to_network/);
    expect((await create(IN_SUBNET)).state).toBe('running');
  });

  it.each([/POST \/servers$/, /attach_to_network/, /poweron/])(
    'is completed later after a break at %s',
    async (step) => {
      const { cloud, clock, create } = await hetzner();
      const stop = new AbortController();
      cloud.before(step, () => stop.abort(new Error('stopping')));
      await expect(create(IN_SUBNET, {}, stop.signal)).rejects.toThrow('stopping');
      clock.advance(3_600_000);
      expect(await create(IN_SUBNET)).toMatchObject({ id: '101', state: 'running' });
      expect(cloud.servers).toMatchObject([{ networks: [{ id: 31, range: '127.64.1.0/24' }] }]);
    },
  );
});

describe('repeating a Hetzner create', () => {
  it.each(['quota', 'stock'])('returns the first server although it took the last of the %s', async (what) => {
    const { cloud, create } = await hetzner();
    await create();
    if (what === 'quota') cloud.settings.serverLimit = 1;
    else cloud.sellOut('cx32', 'fsn1');
    expect((await create()).id).toBe('101');
  });

  it('makes no second server while the list lags', async () => {
    const { cloud, driver, create } = await hetzner();
    cloud.settings.lagLists = true;
    cloud.breakBody('POST /servers', 'cut');
    expect((await failureOf(create())).kind).toBe('retry');
    expect(await driver.find('web-1', OURS, signal)).toEqual([]);
    expect((await failureOf(create())).kind).toBe('retry');
    cloud.catchUp();
    expect((await create()).id).toBe('101');
    expect(cloud.servers).toHaveLength(1);
  });

  it("does not take over somebody else's server of that name", async () => {
    const { cloud, create } = await hetzner();
    cloud.addServer({ name: 'web-1', status: 'off', labels: { ...OURS, 'poolscale-installation': 'other' } });
    expect(await failureOf(create())).toMatchObject({
      kind: 'fatal',
      message: expect.stringContaining('other labels'),
    });
    expect(cloud.actions).toEqual([]);
  });

  it('deletes a server whose build failed unseen', async () => {
    const { cloud, create } = await hetzner();
    cloud.loseReply('POST /servers');
    cloud.failAction('create_server', 'resource_unavailable');
    await failureOf(create());
    expect((await failureOf(create())).kind).toBe('capacity');
    expect(cloud.servers).toEqual([]);
  });

  it('never deletes a server that has been in service', async () => {
    const { cloud, clock, create } = await hetzner();
    await create();
    cloud.actions.push({ ...cloud.actions[0], id: 99, command: 'create_image', status: 'error' });
    clock.advance(3_600_000);
    expect(await create()).toMatchObject({ id: '101', state: 'running' });
  });
});
