import { describe, expect, test } from 'vitest';
import type { Node } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { applied, counts, GIB, node, nodes, NOTHING, plan, said, sized, snapshot, units } from './builders.js';

const now = '2027-01-04T12:00:00Z';
const ago = (minutes: number) => new Date(Date.parse(now) - minutes * 60_000).toISOString();
const COUNT = { maxContainerCount: 10, templates: [{ iaas: 'cloud', pricePerHour: 0.1 }] };
const dead = (id: string, minutes = 20, rest: Partial<Node> = {}) =>
  node(id, null, { state: 'unready', stateSince: ago(minutes), ...rest });
const fresh = (state: Node['state'] = 'ready') => node('new', 0, { state, createdAt: ago(2) });

describe('repair', () => {
  const busy = () => nodes([9, 9]);

  test('waits for repairAfter, rents first, and removes once the new node has joined', () => {
    expect(counts(plan(COUNT, [...busy(), dead('d', 14)], { now }))).toEqual(NOTHING);
    expect(counts(plan(COUNT, [...busy(), dead('d')], { now }))).toEqual({ ...NOTHING, add: 1 });
    expect(counts(plan(COUNT, [...busy(), dead('d'), fresh('booting')], { now }))).toEqual(NOTHING);
    expect(plan(COUNT, [...busy(), dead('d'), fresh()], { now })).toMatchObject({
      add: [],
      remove: ['d'],
      leaving: 'repair',
      moves: [],
    });
  });

  test('rents nothing that would be given back', () => {
    expect(plan(COUNT, [...nodes([6, 6]), dead('d')], { now })).toMatchObject({ add: [], remove: ['d'] });
  });

  test('with no ready node to vouch for the observer, a new node must join first', () => {
    expect(counts(plan({ ...COUNT, minNodes: 0 }, [dead('d')], { now }))).toEqual({ ...NOTHING, add: 1 });
  });

  test('does not go on removing while the place that it made is waiting for a new node', () => {
    const rule = { ...COUNT, minNodes: 3, maxNodes: 3 };
    expect(plan(rule, [dead('a'), dead('b'), dead('c')], { now }).remove).toEqual(['a']);
    expect(counts(plan(rule, [dead('b'), dead('c')], { now, holds: { add: 'Backing off.' } }))).toEqual(NOTHING);
  });

  test('goes one at a time, the longest dead first', () => {
    const pool = [...busy(), fresh(), dead('a', 20), dead('b', 30)];
    expect(plan(COUNT, pool, { now }).remove).toEqual(['b']);
    expect(plan(COUNT, [...pool, node('x', 0, { state: 'draining' })], { now }).remove).toEqual([]);
  });

  test.each([{ maxNodes: 3 }, { maxHourlyCost: 0.35 }])('removes first where %j forbids the new node', (limit) => {
    for (const pending of [[], units(5)]) {
      expect(plan({ ...COUNT, ...limit }, [...busy(), dead('d')], { now, pending })).toMatchObject({
        add: [],
        remove: ['d'],
      });
    }
  });

  test.each([{ localData: true }, { units: units(1, { pinned: true }) }, { keep: 'is delete-protected' }])(
    'reports a node with %j and leaves it',
    (anchor) => {
      const result = plan({ ...COUNT, maxNodes: 3 }, [...busy(), dead('d', 99, anchor)], { now });
      expect(counts(result)).toEqual(NOTHING);
      expect(said(result, 'not-replaced')).toMatch(/: d\b/);
    },
  );

  test('leaves fixed hosts, and everything under repairAfter: off, a hold or a failed read', () => {
    const pool = [...nodes([6, 6]), dead('d')];
    expect(counts(plan(COUNT, [...nodes([6, 6]), dead('d', 99, { metadata: undefined })], { now }))).toEqual(NOTHING);
    expect(counts(plan({ ...COUNT, repairAfter: 'off' }, pool, { now }))).toEqual(NOTHING);
    expect(counts(plan(COUNT, pool, { now, holds: { remove: 'No listing.' } }))).toEqual(NOTHING);
    expect(counts(plan(COUNT, [...pool, node('x', null)], { now }))).toEqual(NOTHING);
  });

  test('stops and says so when most nodes look sick at once', () => {
    const pool = [node('n1', 1), ...Array.from({ length: 9 }, (_, index) => dead(`d${index}`, 60))];
    const result = plan({ ...COUNT, maxNodes: 10, maxNodeAge: '1m' }, pool, { now });
    expect(counts(result)).toEqual(NOTHING);
    expect(result.reasons[0].message).toMatch(/9 of 10 nodes are unready/);
  });
});

describe('without templates', () => {
  const rule = { maxContainerCount: 10, minNodes: 0, maxNodeAge: '1h' };
  const metadata = { iaas: 'cloud', type: 'rare' };

  test.each([
    ['a dead', dead('last', 20, { metadata })],
    ['an old', node('last', 0, { metadata, createdAt: ago(70) })],
  ])('%s node that is the last of its group is copied before it goes', (_, last) => {
    const pool = [node('fixed', 1, { metadata: undefined }), fresh(), last];
    expect(plan(rule, pool, { now })).toMatchObject({ add: [{ metadata }], remove: [] });
    const copy = node('copy', 0, { metadata: { ...metadata, zone: 'a' }, createdAt: ago(1) });
    expect(plan(rule, [...pool, copy], { now })).toMatchObject({ add: [], remove: ['last'] });
    expect(plan(rule, pool, { now, unavailable: [metadata] })).toMatchObject({ add: [], remove: ['last'] });
  });
});

describe('maxNodeAge', () => {
  const AGED = { ...COUNT, maxNodeAge: '1h' };
  const old = (id: string, held: Parameters<typeof node>[1] = 9, minutes = 70) =>
    node(id, held, { createdAt: ago(minutes) });

  test('rents first, then drains the oldest with a proof of fit', () => {
    const pool = [old('a'), old('b', 9, 90)];
    expect(counts(plan(AGED, [old('a', 9, 59)], { now }))).toEqual(NOTHING);
    expect(counts(plan(AGED, pool, { now }))).toEqual({ ...NOTHING, add: 1 });
    expect(counts(plan(AGED, [...pool, fresh('booting')], { now }))).toEqual(NOTHING);
    const result = plan(AGED, [...pool, fresh()], { now });
    expect(result).toMatchObject({ add: [], remove: ['b'], leaving: 'age' });
    expect(result.moves).toHaveLength(9);
  });

  test('keeps the minimum throughout', () => {
    expect(counts(plan(AGED, [old('a', 0)], { now }))).toEqual({ ...NOTHING, add: 1 });
  });

  test('waits where a limit forbids the new node', () => {
    const result = plan({ ...AGED, maxNodes: 2 }, [old('a', 5), old('b', 5)], { now });
    expect(counts(result)).toEqual(NOTHING);
    expect(said(result, 'replacement-waits')).toMatch(/a limit forbids a new node/);
  });

  test('passes over a node with a job, or with a unit that fits nowhere else', () => {
    const job = old('job', units(9, { pinned: true }), 99);
    const tied = { ...old('tied', units(9, { selector: { host: 'tied' } }), 98), labels: { host: 'tied' } };
    expect(plan(AGED, [job, tied, old('a'), fresh()], { now }).remove).toEqual(['a']);
  });

  test.each(['repair', 'age', 'consolidation', 'operator'] as const)(
    'a node that leaves for %s is not reopened',
    (leaving) => {
      const pool = (cause: Node['leaving']) => [node('n1', 10), node('n2', 2, { state: 'draining', leaving: cause })];
      expect(plan(COUNT, pool('surplus'))).toMatchObject({ restore: ['n2'], add: [] });
      expect(plan(COUNT, pool(leaving))).toMatchObject({ restore: [], add: [{}] });
    },
  );
});

describe('consolidation', () => {
  const templates = [
    { iaas: 'cloud', type: 'large', memory: 16 * GIB, pricePerHour: 0.1 },
    { iaas: 'cloud', type: 'small', memory: 4 * GIB, pricePerHour: 0.04 },
  ];
  const RULE = { maxMemoryRatio: 1, spareMemory: 0, consolidate: true, templates };
  const of = (type: string, id: string, held: Parameters<typeof node>[1], rest: Partial<Node> = {}) =>
    node(id, held, { metadata: { iaas: 'cloud', type }, memory: (type === 'large' ? 16 : 4) * GIB, ...rest });
  const large = of('large', 'big', sized(1, 2));
  const heir = (state: Node['state']) => of('small', 'new', [], { state, replaces: ['big'], createdAt: ago(3) });

  test('rents a cheaper node first, and then drains the dear one', () => {
    expect(plan(RULE, [large], { now })).toMatchObject({
      add: [{ metadata: { type: 'small' }, replaces: ['big'] }],
      remove: [],
    });
    expect(counts(plan(RULE, [large, heir('booting')], { now }))).toEqual(NOTHING);
    expect(plan(RULE, [large, heir('ready')], { now })).toMatchObject({
      remove: ['big'],
      leaving: 'consolidation',
      moves: [{}, {}],
    });
  });

  test('joins small nodes into a large one', () => {
    const pool = ['a', 'b', 'c', 'd'].map((id) => of('small', id, sized(3.5)));
    expect(plan(RULE, pool, { now }).add).toMatchObject([
      { metadata: { type: 'large' }, replaces: ['a', 'b', 'c', 'd'] },
    ]);
  });

  test('needs an opt-in, a saving that is worth it, and room under the limits', () => {
    for (const change of [{ consolidate: false }, { consolidate: '61%' }, { maxNodes: 1 }, { maxHourlyCost: 0.13 }]) {
      expect(counts(plan({ ...RULE, ...change }, [large], { now }))).toEqual(NOTHING);
    }
    expect(plan({ ...RULE, consolidate: '60%' }, [large], { now }).add).toHaveLength(1);
  });

  test('waits until the saving has lasted, and an hour after the last one', () => {
    const rule = { ...RULE, scaleDownAfter: '10m' };
    expect(plan(rule, [large], { now, savingSince: ago(9) })).toMatchObject({ add: [], saving: true });
    expect(plan(rule, [large], { now, savingSince: ago(10), consolidatedAt: ago(59) }).add).toHaveLength(0);
    expect(plan(rule, [large], { now, savingSince: ago(10), consolidatedAt: ago(60) }).add).toHaveLength(1);
  });

  test.each([
    [
      { maxContainerCount: 5, headroom: '30%' },
      [sized(2, 3, 2), sized(3, 3), sized(3, 2), sized(2, 2, 0.5), sized(0.5, 0.5)],
    ],
    [{ maxMemoryRatio: 0.9 }, [sized(3, 3), sized(2, 2, 1), sized(3, 2, 1), sized(3, 3), sized(0.5, 1)]],
  ])('ends cheaper and at rest where the old nodes go one at a time, under %j', (scaler, held) => {
    const size = { memory: 8 * GIB, pricePerHour: 0.02 };
    const rule = { ...scaler, consolidate: true, maxRemoveAtOnce: 1, templates: [{ iaas: 'cloud', ...size }] };
    let pool = snapshot(rule, nodes(held, size), { now });
    const sizes = Array.from({ length: 6 }, () => {
      const result = planPool(pool);
      const joined = { ...size, state: 'ready' as const, createdAt: now, replaces: result.add[0]?.replaces };
      pool = applied(pool, result);
      pool.nodes = pool.nodes.map((each) => (each.state === 'booting' ? { ...each, ...joined } : each));
      return pool.nodes.length;
    });
    expect(sizes).toEqual([6, 5, 4, 4, 4, 4]);
  });

  test('does not rent again for a day for a node that outlasted its replacement', () => {
    const pool = (minutes: number) => [large, { ...heir('ready'), units: sized(4), createdAt: ago(minutes) }];
    const rule = { ...RULE, minNodes: 2 };
    expect(counts(plan(rule, pool(23 * 60), { now }))).toEqual(NOTHING);
    expect(plan(rule, pool(24 * 60), { now }).add).toMatchObject([{ replaces: ['big'] }]);
  });

  test('keeps the dear node if the load has grown meanwhile', () => {
    expect(plan(RULE, [of('large', 'big', sized(3, 3)), heir('ready')], { now }).remove).not.toContain('big');
  });
});
