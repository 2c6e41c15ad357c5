import { describe, expect, test } from 'vitest';
import type { Plan } from '../../../src/model/plan.js';
import type { RuleInput } from '../../../src/model/rule.js';
import type { Node, Snapshot } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { hasReachedCap } from '../../../src/scaler/plan/money.js';
import { applied, counts, GIB, node, NOTHING, plan, said, snapshot, units } from './builders.js';

const entry = (type: string, zone: string, market: string, pricePerHour: number, gib = 4) => ({
  template: 0,
  metadata: { iaas: 'cloud', type, zone, market },
  offer: { memory: gib * GIB, pricePerHour },
});
const CATALOGUE = [
  entry('a', 'x', 'spot', 0.03),
  entry('a', 'y', 'spot', 0.04),
  entry('b', 'x', 'spot', 0.05),
  entry('a', 'x', 'on-demand', 0.1),
  entry('b', 'x', 'on-demand', 0.12),
];
const BY_MEMORY = { maxMemoryRatio: 1, spareMemory: 0, minNodes: 0 };
const RULE: RuleInput = { ...BY_MEMORY, templates: [{ iaas: 'cloud', type: '*', zone: '*', spot: 'prefer' }] };
const [SPOT, ON_DEMAND] = [CATALOGUE[0], CATALOGUE[3]];

const rentedAs = (id: string, { metadata, offer }: typeof SPOT, gib = 4): Node =>
  node(id, units(gib, { memory: GIB }), { metadata, ...offer });

/** A pool whose waiting units each fill a node. */
const needing = (count: number, rule: RuleInput = {}, all: Node[] = [], rest: Partial<Snapshot> = {}) =>
  snapshot({ ...RULE, ...rule }, all, { catalogue: CATALOGUE, pending: units(count, { memory: 4 * GIB }), ...rest });

function tally({ add }: Plan) {
  const found: Record<string, number> = {};
  for (const { type, zone, market } of add.map(({ metadata }) => metadata))
    found[`${type} ${zone} ${market}`] = (found[`${type} ${zone} ${market}`] ?? 0) + 1;
  return found;
}
const rented = (...args: Parameters<typeof needing>) => tally(planPool(needing(...args)));

describe('spot: prefer', () => {
  test('rents the cheapest spot offer, under the template as it was written', () => {
    const planned = planPool(needing(3));
    expect(tally(planned)).toEqual({ 'a x spot': 3 });
    expect(planned.add.map(({ template }) => template)).toEqual([0, 0, 0]);
    expect(planned.cost?.changePerHour).toBe(0.09);
  });

  test('tries other spot offers before on-demand, and a refusal of spot leaves on-demand open', () => {
    expect(rented(2, {}, [], { unavailable: [SPOT.metadata] })).toEqual({ 'a y spot': 2 });
    expect(rented(2, {}, [], { unavailable: [{ type: 'a', market: 'spot' }] })).toEqual({ 'b x spot': 2 });
    expect(rented(2, {}, [], { unavailable: [{ market: 'spot' }] })).toEqual({ 'a x on-demand': 2 });
  });

  test('takes spot first where no price is known', () => {
    const rule: RuleInput = { maxContainerCount: 1, templates: [{ iaas: 'cloud', type: 'a', spot: 'prefer' }] };
    const markets = (unavailable: Snapshot['unavailable']) =>
      plan(rule, [], { pending: units(2), unavailable }).add.map(({ metadata }) => metadata.market);
    expect(markets([])).toEqual(['spot', 'spot']);
    expect(markets([{ market: 'spot' }])).toEqual(['on-demand', 'on-demand']);
  });
});

describe('minOnDemand', () => {
  test.each([
    [2, 2],
    ['30%', 3],
    ['1%', 1],
  ])('%s makes %d of 10 new nodes on-demand', (minOnDemand, count) => {
    expect(rented(10, { minOnDemand })).toEqual({ 'a x on-demand': count, 'a x spot': 10 - count });
  });

  test('rents no node that nothing needs', () => {
    expect(rented(2, { minOnDemand: 5 })).toEqual({ 'a x on-demand': 2 });
    expect(rented(0, { minOnDemand: 5 }, [rentedAs('n1', SPOT)])).toEqual({});
  });

  test('counts the nodes that the pool has, but not one that is leaving', () => {
    const rule = { minOnDemand: '50%' };
    expect(rented(2, rule, [rentedAs('n1', SPOT), rentedAs('n2', SPOT)])).toEqual({ 'a x on-demand': 2 });
    expect(rented(1, rule, [rentedAs('n1', ON_DEMAND)])).toEqual({ 'a x spot': 1 });
    expect(rented(1, rule, [{ ...rentedAs('n1', ON_DEMAND, 0), state: 'cordoned' }])).toEqual({ 'a x on-demand': 1 });
  });

  test('holds for the nodes of minNodes', () => {
    expect(rented(0, { minNodes: 3, minOnDemand: 1 })).toEqual({ 'a x on-demand': 1, 'a x spot': 2 });
  });

  test('gives way where on-demand is sold out', () => {
    expect(rented(2, { minOnDemand: 1 }, [], { unavailable: [{ market: 'on-demand' }] })).toEqual({ 'a x spot': 2 });
  });

  test('keeps the last on-demand node when the pool shrinks, though it is the dearest', () => {
    const all = [rentedAs('n1', ON_DEMAND, 1), rentedAs('n2', SPOT, 1)];
    expect(planPool(needing(0, {}, all)).remove).toEqual(['n1']);
    expect(planPool(needing(0, { minOnDemand: 1 }, all)).remove).toEqual(['n2']);
  });

  test('lets a pool with no work go to zero', () => {
    expect(planPool(needing(0, { minOnDemand: 1 }, [rentedAs('n1', ON_DEMAND, 0)])).remove).toEqual(['n1']);
  });

  test('does not pass maxHourlyCost', () => {
    const planned = planPool(needing(4, { minOnDemand: 2, maxHourlyCost: 0.24 }));
    expect(tally(planned)).toEqual({ 'a x on-demand': 2, 'a x spot': 1 });
    expect(said(planned, 'max-hourly-cost')).toContain('gets 3');
  });
});

describe('maxPerSpotOffer', () => {
  test.each([2, '25%'])('%s spreads over types and zones, the cheapest first, and then goes on-demand', (most) => {
    expect(rented(8, { maxPerSpotOffer: most })).toEqual({
      'a x spot': 2,
      'a y spot': 2,
      'b x spot': 2,
      'a x on-demand': 2,
    });
  });

  test('counts the nodes that the pool has', () => {
    expect(rented(2, { maxPerSpotOffer: 2 }, [rentedAs('n1', SPOT)])).toEqual({ 'a x spot': 1, 'a y spot': 1 });
  });

  test('gives way where no other offer holds the units', () => {
    const catalogue = [SPOT, entry('tiny', 'x', 'spot', 0.01, 2)];
    expect(rented(3, { maxPerSpotOffer: 1 }, [], { catalogue })).toEqual({ 'a x spot': 3 });
  });

  test('holds together with minOnDemand, and the next pass rents nothing more', () => {
    const pool = needing(6, { maxPerSpotOffer: 2, minOnDemand: 1 });
    const planned = planPool(pool);
    expect(tally(planned)).toEqual({ 'a x on-demand': 1, 'a x spot': 2, 'a y spot': 2, 'b x spot': 1 });
    expect(counts(planPool(applied(pool, planned)))).toEqual(NOTHING);
  });
});

describe('a monthly cap', () => {
  const CAPPED = {
    iaas: 'cloud',
    type: 'a',
    memory: 4 * GIB,
    pricePerHour: 0.01,
    maxPricePerMonth: 6,
    currency: 'EUR',
  };
  const old = (gib: number) =>
    node('n1', units(gib, { memory: GIB }), { metadata: { iaas: 'cloud', type: 'a' }, memory: 4 * GIB });
  const costUnder = (template: typeof CAPPED, rest = {}) =>
    plan({ ...BY_MEMORY, templates: [template] }, [old(4)], { pending: units(8, { memory: GIB }), ...rest }).cost;

  test('limits what each node costs a month, and leaves the hourly price alone', () => {
    expect(costUnder(CAPPED)).toMatchObject({ perHour: 0.01, perMonth: 6, changePerHour: 0.02, changePerMonth: 12 });
    expect(costUnder({ ...CAPPED, maxPricePerMonth: 9 })).toMatchObject({ perMonth: 7.3, changePerMonth: 14.6 });
  });

  test('limits what a removal saves', () => {
    expect(plan({ ...BY_MEMORY, templates: [CAPPED] }, [old(0)]).cost?.changePerMonth).toBe(-6);
  });

  test('is converted with the price', () => {
    const exchange = { currency: 'USD', rates: { EUR: 1.5 } };
    expect(costUnder(CAPPED, { exchange })).toMatchObject({ currency: 'USD', perMonth: 9, changePerMonth: 18 });
  });

  test.each([
    ['2026-11-01T00:00:00Z', '2027-01-25T23:00:00Z', false],
    ['2026-11-01T00:00:00Z', '2027-01-26T01:00:00Z', true],
    ['2026-11-01T00:00:00Z', '2027-02-01T01:00:00Z', false],
    ['2027-01-10T00:00:00Z', '2027-01-31T00:00:00Z', false],
    [undefined, '2027-01-31T00:00:00Z', false],
  ])('of 600 hours, for a node from %s, is reached at %s: %s', (createdAt, now, isReached) => {
    expect(hasReachedCap(node('n1', 0, { pricePerHour: 0.01, maxPricePerMonth: 6, createdAt }), now)).toBe(isReached);
  });
});
