import { describe, expect, it } from 'vitest';
import type { Node, Snapshot } from '../../../src/model/snapshot.js';
import { movesOf } from '../../../src/scaler/plan/foresee.js';
import { planDrain } from '../../../src/scaler/plan/shrink/evacuation.js';
import { counts, GIB, inZone, node, nodes, NOTHING, plan, RENTED, said, sized, snapshot, units } from './builders.js';

const TEN = { maxContainerCount: 10 };
const EIGHT = { memory: 8 * GIB };
const empties = (count: number, fields = {}) => nodes(Array<number>(count).fill(0), fields);
const LONE = { id: 'api', pinned: true, unpinnedBy: 'allowDowntime' } as const;
const ANCHORS: [string, Partial<Node>, string][] = [
  ['fixed', { metadata: {} }, 'metadata.iaas'],
  ['protected', { keep: 'is delete-protected' }, 'n1 is delete-protected'],
  ['local-data', { localData: true }, 'local data'],
  [
    'pinned',
    { units: [{ id: 'db', pinned: true, pinnedBecause: 'has the volume pg' }] },
    'runs db, which has the volume pg',
  ],
  ['pinned', { units: [{ id: 'db', localData: true }] }, 'runs db, which has local data'],
  ['pinned', { units: [LONE] }, 'needs allowDowntime to go: it runs api'],
  ['pinned', { units: [LONE, { id: 'db', localData: true }] }, 'runs db, which has local data'],
];

describe('how many nodes go', () => {
  it.each([
    [[4, 3], 0],
    [[3, 3], 1],
    [[0, 0, 0, 0], 3],
  ])('with 10 slots a node and %j units is %i', (held, removed) => {
    expect(new Set(plan(TEN, nodes(held)).remove).size).toBe(removed);
  });

  it('takes 45 x 1.4 for 63', () => {
    const removed = (held: number) =>
      plan({ maxContainerCount: 45, scaleDownRatio: 1.4 }, nodes([held, 0])).remove.length;
    expect([removed(27), removed(26)]).toEqual([0, 1]);
  });

  it('stops at minNodes', () => {
    const result = plan({ ...TEN, minNodes: 4 }, empties(4));
    expect(result).toMatchObject({ remove: [], surplus: false });
    expect(said(result, 'min-nodes')).toContain('4 nodes');
  });

  it.each([
    [2, 10, 2],
    ['29%', 100, 29],
    ['20%', 4, 1],
  ])('with maxRemoveAtOnce %s of %i nodes is %i', (maxRemoveAtOnce, size, removed) => {
    expect(plan({ ...TEN, maxRemoveAtOnce }, empties(size)).remove).toHaveLength(removed);
  });

  it('counts draining nodes toward maxRemoveAtOnce, and still reports the surplus', () => {
    const result = plan({ ...TEN, maxRemoveAtOnce: 1 }, [...empties(4), node('d', 0, { state: 'draining' })]);
    expect(result).toMatchObject({ remove: [], surplus: true });
    expect(said(result, 'max-remove-at-once')).toContain('lets 0 go now, and the rest wait for the drain of');
  });

  it('is all of them with minNodes 0, templates and nothing but daemons', () => {
    const all = nodes([units(1, { daemon: true }), 0], EIGHT);
    for (const scaler of [TEN, { maxMemoryRatio: 1, spareMemory: '1Gi' }]) {
      expect(plan({ ...scaler, minNodes: 0, templates: [RENTED] }, all).remove).toHaveLength(2);
    }
  });

  it('leaves the last node of each group where there are no templates', () => {
    const result = plan({ ...TEN, minNodes: 0 }, [...empties(2, inZone('a')), node('b', 0, inZone('b'))]);
    expect(result.remove).toEqual(['n1']);
    expect(said(result, 'kept-last-of-group')).toContain('2 nodes');
  });

  it.each([
    [4, 4, 0],
    [3, 2, 1],
    [9, 11, 8],
  ])('with %i unready and %i ready nodes is %i', (unready, ready, removed) => {
    const sick = Array.from({ length: unready }, (_, index) => node(`s${index}`, null, { state: 'unready' }));
    const result = plan(TEN, [...sick, ...empties(ready)]);
    expect([result.remove.length, said(result, 'mass-failure') === undefined]).toEqual([removed, removed > 0]);
  });
});

describe('which node goes', () => {
  it('is the emptiest', () => {
    expect(plan(TEN, nodes([8, 1, 5])).remove).toEqual(['n2']);
  });

  it('is the dearest, before the emptiest', () => {
    expect(plan(TEN, [node('cheap', 1, { pricePerHour: 1 }), node('dear', 3, { pricePerHour: 2 })]).remove).toEqual([
      'dear',
    ]);
  });

  it('is in the fullest zone where the templates ask for spread', () => {
    const templates = ['a', 'b'].map((zone) => ({ ...RENTED, zone }));
    expect(
      plan({ ...TEN, templates }, [...nodes([6, 5, 6], inZone('a')), node('lone', 0, inZone('b'))]).remove,
    ).toEqual(['n2']);
  });

  it.each(ANCHORS)('is never one kept as %s', (cause, fields, text) => {
    const result = plan({ ...TEN, templates: [RENTED] }, nodes([0, 0], fields));
    expect(result).toMatchObject({ remove: [], surplus: false });
    expect(said(result, `kept-${cause}`)).toContain(text);
  });

  it('is not one with a unit of unknown size, under the memory scaler', () => {
    expect(said(plan({ maxMemoryRatio: 1 }, nodes([1, 1], EIGHT)), 'kept-unsized')).toContain('defaultUnitMemory');
    expect(plan({ maxMemoryRatio: 1, defaultUnitMemory: '1Gi' }, nodes([1, 1], EIGHT)).remove).toHaveLength(1);
  });

  it('is not one that a running drain is moving a unit to', () => {
    const draining = node('d', units(1, { movingTo: 'n1' }), { state: 'draining' });
    expect(plan(TEN, [...nodes([0, 3]), draining])).toMatchObject({
      remove: ['n2'],
      moves: [{ from: 'n2' }, { from: 'n2' }, { from: 'n2' }],
    });
  });
});

describe('the proof of a removal', () => {
  it('fails where the units fit only in sum', () => {
    const result = plan({ maxMemoryRatio: 1, spareMemory: 0 }, nodes([sized(5), sized(5), sized(5)], EIGHT));
    expect(result).toMatchObject({ remove: [], surplus: false });
    expect(said(result, 'kept-no-fit')).toMatch(/3 nodes.*the only room for u\d+ \(5 GiB\)/);
  });

  it('keeps room for spareMemory', () => {
    const all = nodes([sized(3, 3), sized(3, 3), sized(3, 3), sized(3, 3), sized(3), sized(3)], EIGHT);
    expect(plan({ maxMemoryRatio: 1 }, all).remove).toEqual([]);
    expect(plan({ maxMemoryRatio: 1, spareMemory: 0 }, all).remove).toHaveLength(1);
  });

  it('keeps the node that a pending unit is about to get', () => {
    const all = [node('n1', 0, { labels: { disk: 'ssd' } }), node('n2', 2)];
    expect(plan(TEN, all, { pending: units(1, { selector: { disk: 'ssd' } }) }).remove).toEqual(['n2']);
  });

  it('does not rest on a booting node', () => {
    const all = [
      ...nodes([units(1, { cpu: 3 }), units(1, { cpu: 3 })], { cpu: 4 }),
      node('new', 0, { state: 'booting' }),
    ];
    expect(counts(plan(TEN, all))).toEqual(NOTHING);
  });

  it("spreads the victim's units, so that no rebalance follows", () => {
    const { moves } = plan(TEN, nodes([6, 6, 6, 4]));
    expect([moves.length, new Set(moves.map(({ to }) => to)).size]).toEqual([4, 3]);
  });

  it('goes ahead while growth for another kind of node is unavailable', () => {
    const templates = [{ ...RENTED, type: 'arm', labels: { arch: 'arm' } }];
    const rest = { pending: units(1, { selector: { arch: 'arm' } }), unavailable: [{ type: 'arm' }] };
    expect(plan({ ...TEN, templates }, empties(2), rest).remove).toHaveLength(1);
  });
});

it('reports the surplus under a hold, and quotes the cause', () => {
  const result = plan(TEN, empties(2), { holds: { remove: 'The last drain failed' } });
  expect(result).toMatchObject({ remove: [], surplus: true });
  expect(said(result, 'held')).toContain('The last drain failed');
});

describe("an operator's drain", () => {
  const outcome = (pool: Snapshot, ids: string[]) => {
    const proof = planDrain(pool, ids);
    return 'transfers' in proof ? { moves: movesOf(proof.transfers) } : proof;
  };
  const drain = (all: Node[], ids = ['n1']) => outcome(snapshot(TEN, all), ids);

  it('ignores minNodes, timers, groups, holds and a disabled rule', () => {
    const rule = { ...TEN, minNodes: 5, scaleDownAfter: '1h', enabled: false };
    const pool = snapshot(rule, [node('n1', [{ id: 'u' }], inZone('a')), node('n2', 9)], {
      holds: { remove: 'No.' },
      pending: units(5),
    });
    expect(outcome(pool, ['n1'])).toEqual({ moves: [{ unit: 'u', from: 'n1', to: 'n2' }] });
  });

  it.each(ANCHORS)('is blocked on a node kept as %s', (_, fields, text) => {
    expect(drain(nodes([0, 0], fields))).toEqual({ blocked: expect.stringContaining(text) });
  });

  it('is blocked by unknown units, an unknown node and a lack of room', () => {
    expect(drain(nodes([1, null, 0]))).toEqual({ blocked: 'The units of n2 could not be read.' });
    expect(drain(nodes([1]), ['n9'])).toEqual({ blocked: 'Pool web has no node n9.' });
    expect(drain(nodes([2, 9]))).toEqual({ blocked: expect.stringContaining('no room for u'), isFull: true });
  });

  it('empties several nodes together, and none onto another of them', () => {
    const [a, b] = [node('n1', [{ id: 'a' }]), node('n2', [{ id: 'b' }])];
    expect(drain([a, b, node('n3', 8)], ['n1', 'n2'])).toEqual({
      moves: [
        { unit: 'a', from: 'n1', to: 'n3' },
        { unit: 'b', from: 'n2', to: 'n3' },
      ],
    });
    expect(drain([a, b, node('n3', 9)], ['n1', 'n2'])).toHaveProperty('isFull', true);
  });

  it('leaves other drains their room', () => {
    expect(drain([...nodes([1, 9]), node('d', 1, { state: 'draining' })])).toHaveProperty('blocked');
  });

  it.each(['cordoned', 'draining', 'unready', 'booting'] as const)('empties a node that is %s', (state) => {
    expect(drain([node('n1', [{ id: 'u' }], { state }), node('n2', 9)])).toEqual({
      moves: [{ unit: 'u', from: 'n1', to: 'n2' }],
    });
  });
});
