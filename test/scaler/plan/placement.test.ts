import { describe, expect, it } from 'vitest';
import type { Plan } from '../../../src/model/plan.js';
import type { Node, Unit } from '../../../src/model/snapshot.js';
import { planDrain } from '../../../src/scaler/plan/shrink/evacuation.js';
import { counts, GIB, node, NOTHING, plan, said, snapshot, units } from './builders.js';

const MIB = 2 ** 20;
const template = (zone: string, fields = {}) => ({ iaas: 'cloud', zone, memory: 6 * GIB, labels: { zone }, ...fields });
const RULE = { maxMemoryRatio: 1, spareMemory: 0, minNodes: 0, templates: ['x', 'y'].map((zone) => template(zone)) };

const pods = (count: number, app: string, rules: Partial<Unit> = {}) =>
  units(count, { app, memory: 700 * MIB, memberOf: [app], ...rules });
const filler = (mib = 6000) => units(1, { memory: mib * MIB, pinned: true });
const host = (id: string, held: Unit[], fields: Partial<Node> = {}) =>
  node(id, held, { memory: 6 * GIB, labels: { zone: id[0] }, metadata: { iaas: 'cloud', zone: id[0] }, ...fields });
const zones = ({ add }: Plan) => add.map(({ metadata }) => metadata.zone).sort();
const overZones = (fields = {}) => ({ spread: [{ of: 'api', by: 'zone', maxSkew: 1, ...fields }] });
const overHosts = (fields = {}) => ({ spread: [{ of: 'api', maxSkew: 1, ...fields }] });
const apart = (of: string, by?: string, most?: number) => ({ apart: [{ of, by, most }] });

describe('growth', () => {
  it('rents in the zone that a spread waits for, though another has room', () => {
    const pool = [host('x1', pods(1, 'api', overZones())), host('y1', filler())];
    const planned = plan(RULE, pool, { pending: pods(3, 'api', overZones()) });
    expect(zones(planned)).toEqual(['y']);
  });

  it('counts only the zones that the unit may use, unless its rule says otherwise', () => {
    const pool = [host('x1', pods(1, 'api')), host('y1', filler(), { taints: [{ key: 'own', effect: 'NoSchedule' }] })];
    const waiting = (rules: Partial<Unit>) =>
      plan({ ...RULE, templates: [template('x')] }, pool, { pending: pods(1, 'api', rules) }).unplaceable.length;
    const inX = { selector: { zone: 'x' } };
    expect(waiting({ ...overZones(), ...inX })).toBe(0);
    expect(waiting({ ...overZones({ ignoresAffinity: true }), ...inX })).toBe(1);
    expect(waiting(overZones())).toBe(1);
    expect(waiting(overZones({ honorsTaints: true }))).toBe(0);
  });

  it.each([
    ['a spread over five hosts', pods(5, 'api', overHosts({ minDomains: 5 })), ['x', 'x', 'x', 'y', 'y']],
    ['a spread over two zones', pods(4, 'api', overZones({ minDomains: 2 })), ['x', 'y']],
    ['a spread that one zone satisfies', pods(4, 'api', overZones()), ['x']],
    ['an anti-affinity by zone', pods(2, 'api', apart('api', 'zone')), ['x', 'y']],
    ['at most two in a zone', pods(4, 'api', apart('api', 'zone', 2)), ['x', 'y']],
  ])('orders at once, from zero, all that %s needs', (_, pending, rented) => {
    const planned = plan(RULE, [], { pending });
    expect([zones(planned), planned.unplaceable]).toEqual([rented, []]);
  });

  it('rents nothing for replicas beyond the number of zones, and says why', () => {
    const pool = ['x1', 'y1'].map((id) => host(id, pods(1, 'api', apart('api', 'zone'))));
    const pending = pods(2, 'api', apart('api', 'zone'));
    const planned = plan(RULE, pool, { pending });
    expect(planned).toMatchObject({ add: [], unplaceable: pending.map(({ id }) => id) });
    expect(said(planned, 'ruled-out')).toContain('an anti-affinity by zone');
    expect(said(planned, 'cannot-grow')).toBeUndefined();
  });

  it.each([{ headroom: '50%' }, { maxWaiting: '1%' }, { spareMemory: undefined }])(
    'keeps no room under %j on account of replicas that no node could help',
    (fields) => {
      const pool = ['x1', 'y1'].map((id) => host(id, [...pods(1, 'api', apart('api', 'zone')), ...filler(1000)]));
      const pending = pods(50, 'api', { ...apart('api', 'zone'), memory: 5 * GIB });
      expect(plan({ ...RULE, ...fields }, pool, { pending }).add).toEqual([]);
    },
  );

  it('neither rents nor keeps a spare node for a unit that is near nothing', () => {
    const [rule, pending] = [{ ...RULE, spareMemory: undefined }, pods(1, 'api', { near: [{ of: 'queue' }] })];
    expect(plan(rule, [], { pending }).add).toEqual([]);
    expect(plan(rule, [host('x1', [])], { pending }).remove).toEqual(['x1']);
  });

  it('says that rules between units are why an overfull node stays so', () => {
    const planned = plan(RULE, [host('x1', pods(10, 'api', { ...overZones(), rebalance: true }))]);
    expect(said(planned, 'overflow-stays')).toContain('move only in a drain');
  });

  it('tells a zone that is sold out from one that no template has', () => {
    const planned = plan(RULE, [host('x1', pods(1, 'api'))], {
      pending: pods(1, 'api', apart('api', 'zone')),
      unavailable: [{ zone: 'y' }],
    });
    expect([planned.unplaceable, said(planned, 'unavailable')]).toEqual([[], expect.stringContaining('zone=y')]);
  });

  it('keeps an anti-affinity in both directions', () => {
    expect(plan(RULE, [host('x1', pods(1, 'queue'))], { pending: pods(1, 'api', apart('queue')) }).add).toHaveLength(1);
    const wary = host('x1', pods(1, 'api', apart('queue', 'zone')));
    expect(zones(plan(RULE, [wary], { pending: pods(1, 'queue') }))).toEqual(['y']);
  });

  it('rents where the units of an affinity are, and nothing where there are none', () => {
    const pending = pods(1, 'api', { near: [{ of: 'queue', by: 'zone' }] });
    const pool = [host('x1', filler()), host('y1', [...pods(1, 'queue'), ...filler(5400)])];
    expect(zones(plan(RULE, pool, { pending }))).toEqual(['y']);
    expect(plan(RULE, [host('x1', filler())], { pending })).toMatchObject({ add: [], unplaceable: [pending[0].id] });
  });

  it('lets the first of a set that keeps together go anywhere, and the rest follow', () => {
    expect(zones(plan(RULE, [], { pending: pods(12, 'api', { near: [{ of: 'api', by: 'zone' }] }) }))).toEqual([
      'x',
      'x',
    ]);
  });

  it('places a unit beside one that waits too, or beside a daemon of the new node', () => {
    const follower = pods(1, 'api', { memory: 2 * GIB, near: [{ of: 'cache' }] });
    const together = plan(RULE, [], {
      pending: [...follower, ...pods(1, 'cache'), ...pods(30, 'other', { memory: 200 * MIB })],
    });
    expect(together.unplaceable).toEqual([]);
    const daemons = pods(1, 'cache', { daemon: true });
    expect(plan(RULE, [], { pending: follower, daemons })).toMatchObject({ add: [{ units: [follower[0].id] }] });
  });

  it('rents a node for the daemon that it brings to a zone, though the unit then has room on an old one', () => {
    const agent = { id: 'agent', app: 'agent', daemon: true, tolerations: [], memberOf: ['agent'] };
    const old = host('y1', [], { memory: GIB, taints: [{ key: 'own', effect: 'NoSchedule' }] });
    const rules = { near: [{ of: 'agent', by: 'zone' }], selector: { zone: 'y' }, tolerations: [{ key: 'own' }] };
    expect(zones(plan(RULE, [old], { pending: pods(1, 'api', rules), daemons: [agent] }))).toEqual(['y']);
  });

  it("does not doubt the scheduler while a spread waits for another zone's node to boot", () => {
    const pool = [host('x1', pods(1, 'api', overZones())), host('y1', filler()), host('y2', [], { state: 'booting' })];
    const pending = pods(3, 'api', { ...overZones(), waitsBecause: 'skew' });
    expect(plan(RULE, pool, { pending }).fitting).toBeUndefined();
    expect(plan(RULE, pool.slice(0, 1), { pending }).fitting).toEqual(['api']);
  });

  it("counts the members on other pools' nodes", () => {
    const neighbours = [host('x9', pods(1, 'api'), { maxUnits: 0 })];
    expect(zones(plan(RULE, [], { pending: pods(1, 'api', apart('api', 'zone')), neighbours }))).toEqual(['y']);
  });

  it('rents one node at a time where it can not know their zone', () => {
    const rule = { ...RULE, templates: [{ iaas: 'cloud', memory: 6 * GIB }] };
    expect(plan(rule, [], { pending: pods(3, 'api', apart('api', 'zone')) }).add).toHaveLength(1);
  });

  it('chooses the cheapest type in each zone', () => {
    const sizes = (zone: string) => [
      template(zone, { type: 'large', memory: 64 * GIB, pricePerHour: 4 }),
      template(zone, { type: 'small', pricePerHour: 1 }),
    ];
    const pending = [
      ...pods(2, 'api', apart('api', 'zone')),
      ...pods(1, 'db', { memory: 30 * GIB, selector: { zone: 'y' } }),
    ];
    const { add } = plan({ ...RULE, templates: ['x', 'y'].flatMap(sizes) }, [], { pending });
    expect(add.map(({ metadata }) => `${metadata.zone} ${metadata.type}`).sort()).toEqual(['x small', 'y large']);
  });

  it("keeps to a node's limit on volumes once any node has shown it", () => {
    const resources = (count: number) => ({ resources: { 'attachable-volumes/csi': count } });
    const rule = { ...RULE, templates: [{ iaas: 'cloud', memory: 6 * GIB }] };
    expect(plan(rule, [], { pending: units(6, resources(1)) }).add).toHaveLength(1);
    expect(
      plan(rule, [host('x1', units(4, resources(1)), resources(4))], { pending: units(6, resources(1)) }).add,
    ).toHaveLength(2);
  });

  it("takes a template to have its nodes' labels, and those of its type from any zone", () => {
    const templates = ['x', 'y'].map((zone) => ({ iaas: 'cloud', type: 'm', zone, memory: 6 * GIB }));
    const labels = { 'node.kubernetes.io/instance-type': 'm', rack: '1', 'kubernetes.io/hostname': 'h' };
    const pool = [host('x1', filler(), { labels, metadata: { iaas: 'cloud', type: 'm', zone: 'x' } })];
    const rented = Object.entries(labels).map((label) =>
      zones(
        plan({ ...RULE, templates }, pool, {
          pending: units(1, { memory: GIB, selector: Object.fromEntries([label]) }),
        }),
      ),
    );
    expect(rented).toEqual([['y'], ['x'], []]);
  });

  it('charges a daemon only to the templates that it would run on', () => {
    const gpu = { labels: { gpu: 'yes' }, memory: 12 * GIB };
    const templates = [
      template('x', { type: 'cheap', pricePerHour: 0.05 }),
      template('x', { type: 'gpu', ...gpu, pricePerHour: 0.9 }),
    ];
    const driver = units(1, { app: 'driver', daemon: true, memory: 2500 * MIB, selector: { gpu: 'yes' } });
    const typesFor = (pending: Unit[]) =>
      plan({ ...RULE, templates }, [host('x1', [...driver, ...filler(9700)], gpu)], { pending }).add.map(
        ({ metadata }) => metadata.type,
      );
    expect(typesFor(units(1, { memory: 5000 * MIB }))).toEqual(['cheap']);
    expect(typesFor(units(2, { memory: 5000 * MIB, selector: { gpu: 'yes' } }))).toEqual(['gpu', 'gpu']);
  });
});

describe('the proof of fit', () => {
  const volumes = { resources: { 'attachable-volumes/csi': 1 } };
  const limit = { resources: { 'attachable-volumes/csi': 4 } };

  it.each([
    ['an anti-affinity by zone', pods(1, 'api', apart('api', 'zone')), pods(1, 'api', apart('api', 'zone'))],
    ['a spread, in which a closed node still counts', pods(2, 'api', overZones()), pods(2, 'api', overZones())],
    ["another's anti-affinity", pods(1, 'queue'), pods(1, 'api', apart('queue'))],
    ['a limit on volumes', units(3, { memory: MIB, ...volumes }), units(3, { memory: MIB, ...volumes })],
  ])('keeps both nodes for %s', (_, inX, inY) => {
    const pool = [host('x1', inX, limit), host('y1', inY, limit)];
    const planned = plan(RULE, pool);
    expect(counts(planned)).toEqual(NOTHING);
    expect(said(planned, 'kept-no-fit')).toContain('2 nodes');
    expect(planDrain(snapshot(RULE, pool), ['x1'])).toHaveProperty('blocked');
  });

  it('shrinks a pool of spread units within each zone', () => {
    const planned = plan(
      RULE,
      ['x1', 'x2', 'y1', 'y2'].map((id) => host(id, pods(2, 'api', overZones()))),
    );
    expect(planned.remove.map((id) => id[0]).sort()).toEqual(['x', 'y']);
  });

  it("empties a zone where the spread honours the closed node's taint", () => {
    const spread = () => pods(2, 'api', overZones({ honorsTaints: true }));
    expect(plan(RULE, [host('x1', spread()), host('y1', spread())]).remove).toHaveLength(1);
  });

  it('counts on no choice of the scheduler for an affinity', () => {
    const pair = () => [...pods(1, 'queue'), ...pods(1, 'api', { near: [{ of: 'queue' }] })];
    expect(plan(RULE, [host('x1', pair()), host('x2', filler(100))]).remove).toEqual([]);
    expect(plan(RULE, [host('x1', pair()), host('x2', [...pods(1, 'queue'), ...filler(100)])]).remove).toEqual(['x1']);
  });

  it('lets a unit be the first of its set only if no other member is evicted with it', () => {
    const web = pods(1, 'set', { near: [{ of: 'set' }], memory: 3 * GIB });
    const rest = [host('x2', filler(2500)), host('x3', filler(4000))];
    expect(plan(RULE, [host('x1', web), ...rest]).remove).toEqual(['x1']);
    expect(plan(RULE, [host('x1', [...web, ...pods(1, 'set', { memory: GIB })]), ...rest]).remove).toEqual([]);
  });

  it.each([
    ['has room', 2000],
    ['would have to be rented', 6000],
  ])("replaces no old node on the scheduler's choice, where the other node %s", (_, held) => {
    const api = pods(1, 'api', { near: [{ of: 'queue', by: 'zone' }], selector: { zone: 'x' } });
    const [now, createdAt] = ['2027-01-04T09:00:00Z', '2027-01-01T09:00:00Z'];
    const old = host('x1', [...pods(1, 'queue'), ...api], { createdAt });
    const beside = (units: Unit[]) =>
      plan({ ...RULE, maxNodeAge: '1d' }, [old, host('x2', [...units, ...filler(held)], { createdAt: now })], { now });
    expect(counts(beside([]))).toEqual(NOTHING);
    expect(said(beside(pods(1, 'queue', { memory: MIB })), 'age')).toContain('x1');
  });

  it('empties no two nodes at once whose units keep apart and would swap zones', () => {
    const api = pods(1, 'api', { ...apart('queue', 'zone'), selector: { disk: 'ssd' } });
    const ssd = (zone: string) => ({ labels: { zone, disk: 'ssd' } });
    const queue = pods(1, 'queue', { memory: 3 * GIB });
    const pool = [
      host('x1', api, ssd('x')),
      host('y1', queue),
      host('x2', filler(100)),
      host('y2', filler(5000), ssd('y')),
    ];
    const third = host('z1', filler(100));
    expect(plan(RULE, pool).remove).toEqual([]);
    expect(plan(RULE, [third, ...pool.filter(({ id }) => id !== 'x2')]).remove).toEqual(['y1']);
  });

  it('counts the daemons of a node that is being emptied', () => {
    const agent = () => pods(1, 'agent', { daemon: true });
    const api = pods(1, 'api', { ...apart('agent', 'zone'), selector: { zone: 'x' } });
    const drain = (held: Unit[]) => planDrain(snapshot(RULE, [host('x1', held), host('x2', [])]), ['x1']);
    expect(drain(api)).toHaveProperty('transfers');
    expect(drain([...api, ...agent()])).toHaveProperty('blocked');
  });

  it('neither restores nor rents while tied units are on their way', () => {
    const leaving = pods(2, 'api', { ...overZones(), movingTo: 'x2' });
    const pool = [
      host('x1', leaving, { state: 'draining', leaving: 'surplus' }),
      host('x2', []),
      host('y1', pods(2, 'api', overZones())),
    ];
    expect(plan(RULE, pool)).toMatchObject({ add: [], restore: [], remove: [] });
  });
});

it('names a rented node that is cordoned and idle, and not one with work', () => {
  const planned = plan(RULE, [host('x1', [], { state: 'cordoned' }), host('x2', filler(), { state: 'cordoned' })]);
  expect([planned.remove, said(planned, 'cordoned-idle')]).toEqual([[], expect.stringContaining('1 node (x1)')]);
});

describe('other pools', () => {
  const stray = units(1, { memory: 200 * MIB });
  const beside = (fields: Partial<Node>) => ({ neighbours: [host('z1', [], { metadata: undefined, ...fields })] });

  it('lets the last node go if its units have room outside the pool', () => {
    expect(plan(RULE, [host('x1', stray)], beside({}))).toMatchObject({ remove: ['x1'], moves: [{ to: 'z1' }] });
    const draining = host('x1', [{ ...stray[0], movingTo: 'z1' }], { state: 'draining', leaving: 'surplus' });
    expect(plan(RULE, [draining], beside({}))).toMatchObject({ add: [], restore: [] });
  });

  it.each<Partial<Node>>([
    { memory: 100 * MIB },
    { maxUnits: 0 },
    { state: 'cordoned' },
    { units: null },
    { taints: [{ key: 'control-plane', effect: 'NoSchedule' }] },
  ])('keeps it beside a node with %j', (fields) =>
    expect(counts(plan(RULE, [host('x1', stray)], beside(fields)))).toEqual(NOTHING),
  );

  it("keeps minNodes, the wait and the pool's own headroom", () => {
    for (const rule of [{ minNodes: 1 }, { scaleDownAfter: 60 }, { headroom: 1, defaultUnitMemory: MIB }])
      expect(plan({ ...RULE, ...rule }, [host('x1', stray)], beside({})).remove).toEqual([]);
  });
});
