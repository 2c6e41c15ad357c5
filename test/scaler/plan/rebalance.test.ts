import { expect, it } from 'vitest';
import { planPool } from '../../../src/scaler/plan/index.js';
import { GIB, applied, loads, node, nodes, plan, said, sized, snapshot, units } from './builders.js';

const KEEP_ALL = { maxContainerCount: 10, minNodes: 9, maxNodes: 9 };
const fixed = { metadata: undefined };

it.each([
  [[5, 3], [5, 3], 0],
  [[3, 0], [2, 1], 1],
  [[10, 0], [5, 5], 5],
  [[9, 9, 1, 5], [6, 6, 6, 6], 6],
  [[11, 9], [10, 10], 1],
  [[12, 10], [12, 10], 0],
])('turns %j into %j with %i moves', (before, after, moved) => {
  const pool = snapshot(KEEP_ALL, nodes(before, fixed));
  const result = planPool(pool);
  expect([loads(applied(pool, result)), result.moves.length]).toEqual([after, moved]);
});

it('spreads each app', () => {
  const pool = snapshot(KEEP_ALL, nodes([[...units(6, { app: 'shop' }), ...units(4, { app: 'api' })], 0], fixed));
  const moved = applied(pool, planPool(pool)).nodes[1]?.units?.map(({ app }) => app);
  expect(moved?.sort()).toEqual(['api', 'api', 'shop', 'shop', 'shop']);
});

it('moves no unit that is pinned, a daemon, on its way or for drains only', () => {
  const stuck = [{ pinned: true }, { daemon: true }, { rebalance: false }, { movingTo: 'n3' }].flatMap((fields) =>
    units(2, fields),
  );
  const { moves } = plan(KEEP_ALL, nodes([[...stuck, { id: 'free' }], 0, 0], fixed));
  expect(moves).toEqual([{ unit: 'free', from: 'n1', to: 'n2' }]);
});

it('does not shuffle other nodes for a gap that pinned units keep open', () => {
  const result = plan(KEEP_ALL, nodes([units(9, { pinned: true }), 2, 0], fixed));
  expect(result.moves).toEqual([]);
  expect(said(result, 'rebalance-blocked')).toContain('n1 runs 9 units');
});

it('sheds memory with as few units as will do, whatever the gap', () => {
  const held = [...sized(1, 1, 1, 4), { id: 'three', memory: 3 * GIB }];
  const all = nodes([held, sized(1, 1, 1)], { ...fixed, memory: 8 * GIB });
  expect(plan({ maxMemoryRatio: 1, spareMemory: 0 }, all).moves).toEqual([{ unit: 'three', from: 'n1', to: 'n2' }]);
});

it('sheds no small units where a large one has to go anyway', () => {
  const held = [{ id: 'five', memory: 5 * GIB }, ...units(1, { memory: 3 * GIB, pinned: true }), ...sized(0.25, 0.25)];
  const others = [node('n2', sized(1, 1), { ...fixed, memory: 7.5 * GIB })];
  const { moves } = plan({ maxMemoryRatio: 1, spareMemory: 0 }, [
    node('n1', held, { ...fixed, memory: 7.5 * GIB }),
    ...others,
  ]);
  expect(moves.map(({ unit }) => unit)).toEqual(['five']);
});

it('does not split up the room that spareMemory needs', () => {
  const all = nodes([sized(1, 1, 1, 1, 1, 1, 1, 1), 0], { memory: 8 * GIB });
  expect(plan({ maxMemoryRatio: 1, spareMemory: '6Gi' }, all).moves).toHaveLength(2);
});

it('uses no node that is booting, cordoned or unready', () => {
  const others = (['booting', 'cordoned', 'unready'] as const).map((state) => node(state, 0, { state, ...fixed }));
  expect(plan(KEEP_ALL, [node('n1', 9, fixed), ...others]).moves).toEqual([]);
});

it('waits for a drain', () => {
  const result = plan(KEEP_ALL, [...nodes([9, 0], fixed), node('d', 1, { state: 'draining', ...fixed })]);
  expect(result.moves).toEqual([]);
  expect(said(result, 'rebalance-blocked')).toContain('the drain of d');
});

it('obeys preventRebalance and a hold', () => {
  const off = plan({ ...KEEP_ALL, preventRebalance: true }, nodes([15, 0], fixed));
  const held = plan(KEEP_ALL, nodes([15, 0], fixed), { holds: { rebalance: 'A move failed.' } });
  expect([off.moves, held.moves]).toEqual([[], []]);
  expect(said(off, 'rebalance-off')).toContain('preventRebalance');
  expect(said(held, 'held')).toContain('A move failed.');
});
