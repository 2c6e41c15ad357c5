import { describe, expect, it } from 'vitest';
import { planPool } from '../../../src/scaler/plan/index.js';
import { GIB, NOTHING, RENTED, applied, counts, node, nodes, plan, said, sized, snapshot, units } from './builders.js';

const EIGHT = { memory: 8 * GIB };
const gibs = (count: number) => units(count, { memory: GIB });

describe('the count scaler', () => {
  it.each([
    [[4, 4], 0],
    [[5, 4], 1],
    [[8, 0], 0],
    [[17], 4],
  ])('with 4 slots a node and %j units adds %i', (held, added) => {
    expect(plan({ maxContainerCount: 4 }, nodes(held)).add).toHaveLength(added);
  });

  it('counts pinned and pending units, but no daemons', () => {
    const held = [...units(5, { pinned: true }), ...units(9, { daemon: true })];
    const result = plan({ maxContainerCount: 4 }, nodes([held]), { pending: units(4) });
    expect(result.add).toHaveLength(2);
    expect(said(result, 'no-slots')).toBe('The pool has 9 units and only 4 slots on 1 node, so it needs 2 more nodes.');
  });

  it('wins over maxMemoryRatio, but still needs the memory to fit', () => {
    const rule = { maxContainerCount: 10, maxMemoryRatio: 0.5 };
    expect(plan(rule, nodes([gibs(6)], EIGHT), { pending: sized(2) }).add).toHaveLength(0);
    expect(plan(rule, nodes([gibs(6)], EIGHT), { pending: sized(3) }).add).toHaveLength(1);
  });

  it('takes cordoned and unready nodes for neither supply nor demand', () => {
    const idle = [node('closed', 0, { state: 'cordoned' }), node('sick', 30, { state: 'unready' })];
    expect(plan({ maxContainerCount: 4 }, [node('n1', 5), ...idle]).add).toHaveLength(1);
  });
});

describe('the memory scaler', () => {
  it('rents the whole shortfall in one step', () => {
    expect(plan({ maxMemoryRatio: 1 }, nodes([gibs(20), gibs(20), gibs(7)], EIGHT)).add).toHaveLength(3);
  });

  it('keeps room for the largest unit on a single node', () => {
    const result = plan({ maxMemoryRatio: 1 }, nodes([sized(4, 1), sized(4, 1)], EIGHT));
    expect(result.add).toHaveLength(1);
    expect(said(result, 'no-spare')).toContain('4 GiB');
  });

  it('keeps no room with spareMemory 0', () => {
    expect(counts(plan({ maxMemoryRatio: 1, spareMemory: 0 }, nodes([gibs(8)], EIGHT)))).toEqual(NOTHING);
  });

  it.each([
    [0.9, 10, 9],
    [0.29, 100, 29],
    [0.57, 100, 57],
  ])('takes %d of %i GiB for exactly %i', (maxMemoryRatio, memory, usable) => {
    const holding = (count: number) => plan({ maxMemoryRatio }, nodes([gibs(count)], { memory: memory * GIB }));
    expect([holding(usable - 1).add.length, holding(usable).add.length]).toEqual([0, 1]);
  });

  it('sizes units that reserve nothing by defaultUnitMemory', () => {
    expect(plan({ maxMemoryRatio: 1, defaultUnitMemory: '2Gi' }, nodes([9], EIGHT)).add).toHaveLength(2);
  });

  it('rents no room for pinned units, which could never use it', () => {
    const held = units(30, { memory: GIB, pinned: true });
    expect(plan({ maxMemoryRatio: 1, spareMemory: 0 }, nodes([held], EIGHT)).add).toEqual([]);
  });

  it('mixes units that lean on memory with those that lean on CPU', () => {
    const pending = [...units(20, { memory: 3 * GIB, cpu: 1 }), ...units(20, { memory: GIB, cpu: 3 })];
    const templates = [{ ...RENTED, ...EIGHT, cpu: 8 }];
    expect(plan({ maxMemoryRatio: 1, spareMemory: 0, templates }, [], { pending }).add).toHaveLength(10);
  });

  it('neither rents nor removes for a spareMemory that no node could hold', () => {
    const result = plan({ maxMemoryRatio: 1, spareMemory: '9Gi' }, nodes([0, 0, 0, 0], EIGHT));
    expect(counts(result)).toEqual(NOTHING);
    expect(said(result, 'spare-too-large')).toContain('9 GiB');
  });

  it("can't plan a pool where no node gives its memory", () => {
    expect(() => plan({ maxMemoryRatio: 1 }, nodes([1]))).toThrow(/memory, which is unknown for n1/);
  });

  it('rents no spare room for a failed read alone', () => {
    expect(plan({ maxMemoryRatio: 1 }, nodes([gibs(8), null], EIGHT)).add).toEqual([]);
  });

  it('removes nothing while one node does not give its memory', () => {
    const result = plan({ maxMemoryRatio: 1 }, [...nodes([0, 0], EIGHT), node('odd')]);
    expect(counts(result)).toEqual(NOTHING);
    expect(said(result, 'memory-unknown')).toContain('odd');
  });
});

describe('a unit that no node could hold', () => {
  it('sets no spare and blocks no removal while it waits', () => {
    const pending = [
      { id: 'huge', memory: 9 * GIB },
      { id: 'picky', memory: 7 * GIB, selector: { disk: 'ssd' } },
    ];
    const result = plan({ maxMemoryRatio: 1 }, nodes([gibs(2), 0], EIGHT), { pending });
    expect(result).toMatchObject({ add: [], remove: ['n2'], unplaceable: ['huge', 'picky'] });
  });

  it('keeps only its own node while it runs', () => {
    const result = plan({ maxMemoryRatio: 1 }, nodes([[{ id: 'huge', memory: 30 * GIB }], 0, 0], EIGHT));
    expect(result).toMatchObject({ add: [], remove: ['n2'], unplaceable: ['huge'] });
  });

  it('takes no slot in the count formula', () => {
    expect(plan({ maxContainerCount: 2 }, nodes([2]), { pending: units(5, { selector: { a: 'b' } }) }).add).toEqual([]);
  });
});

describe('limits', () => {
  it('reaches minNodes, counting ready and booting nodes', () => {
    const all = [node('n1'), node('n2', 0, { state: 'booting' }), node('n3', 0, { state: 'cordoned' })];
    expect(plan({ maxContainerCount: 4, minNodes: 4 }, all).add).toHaveLength(2);
  });

  it('stops at maxNodes, counting nodes in every state', () => {
    const result = plan({ maxContainerCount: 1, maxNodes: 3 }, [node('n1', 9), node('n2', 0, { state: 'unready' })]);
    expect(result.add).toHaveLength(1);
    expect(said(result, 'max-nodes')).toMatch(/needs 8 more nodes and gets 1: .* maxNodes is 3; .* --max-nodes 10"/);
  });

  it('does not shrink a pool that is above maxNodes', () => {
    expect(counts(plan({ maxContainerCount: 2, maxNodes: 1 }, nodes([2, 2, 2])))).toEqual(NOTHING);
  });

  it('quotes the cause of a hold', () => {
    const result = plan({ maxContainerCount: 1 }, nodes([3]), { holds: { add: 'The last add failed.' } });
    expect(result.add).toEqual([]);
    expect(said(result, 'held')).toBe('Growth (2 nodes) is on hold: The last add failed.');
  });

  it('leaves a pool alone under a disabled rule', () => {
    const result = plan({ enabled: false }, nodes([50, 0]));
    expect([counts(result), result.reasons.map(({ code }) => code)]).toEqual([NOTHING, ['disabled']]);
  });
});

describe('a node that is draining as surplus', () => {
  const draining = (id: string, held: number, fields = {}) =>
    node(id, held, { state: 'draining', leaving: 'surplus', ...fields });

  it('comes back only as far as it is needed', () => {
    const all = [node('n1', 4), draining('d1', 0), draining('d2', 1), draining('d3', 0)];
    const result = plan({ maxContainerCount: 4 }, all, { pending: units(5) });
    expect(result).toMatchObject({ add: [], restore: ['d2', 'd1'] });
  });

  it('comes back before the rest is rented, under any hold on removal', () => {
    const pool = snapshot({ maxContainerCount: 4 }, [node('n1', 4), draining('d1', 0)], {
      pending: units(5),
      holds: { remove: 'No.' },
    });
    const result = planPool(pool);
    expect([result.restore, result.add.length]).toEqual([['d1'], 1]);
    expect(planPool(applied(pool, result))).toMatchObject({ add: [], restore: [] });
  });

  it('goes on draining where it could not hold the unit that waits', () => {
    const all = [node('n1', 4), draining('d1', 0), draining('d2', 0, { labels: { gpu: 'yes' } })];
    expect(plan({ maxContainerCount: 4 }, all, { pending: units(1, { selector: { gpu: 'yes' } }) }).restore).toEqual([
      'd2',
    ]);
  });
});

it('keeps reasons few and short in a large pool', () => {
  const all = Array.from({ length: 500 }, (_, index) => node('n'.repeat(200) + index, units(1, { pinned: true })));
  const { reasons } = plan({ maxContainerCount: 10 }, all, {
    pending: units(5000, { selector: { a: 'b'.repeat(999) } }),
  });
  expect(reasons.map(({ code }) => code)).toEqual(expect.arrayContaining(['unplaceable', 'kept-pinned']));
  expect(JSON.stringify(reasons).length).toBeLessThan(2500);
});
