import { expect, test } from 'vitest';
import { planPool } from '../../../src/scaler/plan/index.js';
import { withUse } from '../../../src/scaler/read/measured.js';
import { GIB, node, nodes, said, snapshot, units } from '../plan/builders.js';

const SIZE = { cpu: 4, memory: 4 * GIB };
const RULE = { targetUsage: { cpu: '70%' } };
const unmeasured = (...problems: string[]) => ({ units: new Map(), apps: new Map(), problems });

test('no node goes on the strength of reservations while measuring fails', () => {
  const pool = snapshot(RULE, nodes([units(1, { cpu: 0.1 }), units(1, { cpu: 0.1 })], SIZE));
  expect(planPool(withUse(pool, unmeasured())).remove).toHaveLength(1);
  const blind = planPool(withUse(pool, unmeasured('The use on n1 is unknown')));
  expect([blind.remove, said(blind, 'not-measured')]).toEqual([[], expect.stringContaining('n1')]);
});

test("a dead node that can't be measured holds nothing up", () => {
  const dead = node('dead', units(1, { cpu: 0.1 }), { ...SIZE, state: 'unready' });
  const pool = snapshot(RULE, [...nodes([0, 0], SIZE), dead]);
  expect(planPool(withUse(pool, unmeasured('The use on dead is unknown'))).remove).toHaveLength(1);
});
