import { describe, expect, test } from 'vitest';
import type { Plan } from '../../../src/model/plan.js';
import type { Template } from '../../../src/model/rule.js';
import type { Unit } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { seeded } from '../../support/random.js';
import { applied, counts, GIB, node, NOTHING, plan, said, sized, snapshot, units } from './builders.js';

const type = (name: string, gib: number, pricePerHour: number, rest = {}) => ({
  iaas: 'cloud',
  type: name,
  memory: gib * GIB,
  pricePerHour,
  ...rest,
});
const SMALL = type('small', 4, 0.01);
const LARGE = type('large', 16, 0.03);
const BY_MEMORY = { maxMemoryRatio: 1, spareMemory: 0, minNodes: 0, templates: [LARGE, SMALL] };
const types = ({ add }: Plan) => add.map(({ metadata }) => metadata.type).sort();

function randomCase(seed: number, mostUnits: number) {
  const { between, pick, chance, fraction } = seeded(seed);
  const templates = Array.from({ length: between(2, 5) }, (_, index) => {
    const cpu = pick([2, 4, 8, 16]);
    const gib = cpu * pick([1, 2, 4, 8]);
    const price = Number(((cpu * 0.01 + gib * 0.002) * (0.7 + fraction() * 0.6)).toFixed(4));
    return type(`t${index}`, gib, price, { cpu, labels: chance(0.3) ? { disk: 'ssd' } : {} });
  });
  const pending = Array.from({ length: between(1, mostUnits) }, (_, index): Unit => {
    const selector = chance(0.15) ? { disk: 'ssd' } : undefined;
    return {
      id: `u${index}`,
      memory: pick([0.5, 1, 2, 3, 5, 7, 12]) * GIB,
      cpu: pick([0.25, 0.5, 1, 1.5, 3]),
      selector,
    };
  });
  const slots = chance(0.3) ? between(2, 5) : undefined;
  return {
    slots,
    templates,
    pending,
    pool: snapshot({ ...BY_MEMORY, maxContainerCount: slots, templates }, [], { pending }),
  };
}

/** Tries every way to split the units into nodes. It shares nothing with the planner. */
function leastCost(all: Unit[], templates: Template[], slots = Infinity) {
  const holds = (template: Template, some: Unit[]) =>
    some.length <= slots &&
    some.reduce((sum, unit) => sum + unit.memory!, 0) <= template.memory! &&
    some.reduce((sum, unit) => sum + unit.cpu!, 0) <= template.cpu! &&
    some.every((unit) => !unit.selector || template.labels?.disk === unit.selector.disk);
  const placeable = all.filter((unit) => templates.some((template) => holds(template, [unit])));
  const alone = Array.from({ length: 2 ** placeable.length }, (_, set) => {
    const some = placeable.filter((_, index) => set & (1 << index));
    return Math.min(...templates.filter((template) => holds(template, some)).map((template) => template.pricePerHour!));
  });
  const least = [0];
  for (let set = 1; set < alone.length; set++) {
    least[set] = Infinity;
    for (let part = set; part > 0; part = (part - 1) & set)
      least[set] = Math.min(least[set], alone[part] + least[set ^ part]);
  }
  return least.at(-1)!;
}

describe('the cheapest set', () => {
  test('costs what an exact solver finds, on 500 small cases', () => {
    const ratios = Array.from({ length: 500 }, (_, seed) => {
      const { pool, pending, templates, slots } = randomCase(seed, 11);
      const least = leastCost(pending, templates, slots);
      return least === 0 ? 1 : planPool(pool).cost!.changePerHour / least;
    });
    expect(Math.min(...ratios)).toBeCloseTo(1, 6);
    expect(Math.max(...ratios)).toBeCloseTo(1, 6);
  });

  test.each([12, 80])('is not bought again while it boots, with up to %d units', (mostUnits) => {
    for (let seed = 0; seed < 100; seed++) {
      const { pool } = randomCase(seed, mostUnits);
      expect({ seed, ...counts(planPool(applied(pool, planPool(pool)))) }).toEqual({ seed, ...NOTHING });
    }
  });

  test('is within a node of the best single type, on cases too large to search', () => {
    for (let seed = 0; seed < 80; seed++) {
      const { pool, templates } = randomCase(seed, 80);
      const mixed = planPool(pool);
      const alone = templates.map((template) => planPool({ ...pool, rule: { ...pool.rule, templates: [template] } }));
      const whole = alone.filter(({ unplaceable }) => unplaceable.length === mixed.unplaceable.length);
      expect(mixed.cost!.changePerHour).toBeLessThanOrEqual(
        Math.min(...whole.map(({ cost, add }) => cost!.changePerHour * (1 + 1 / add.length) || Infinity)),
      );
    }
  });

  test('mixes sizes', () => {
    expect(types(plan(BY_MEMORY, [], { pending: units(18, { memory: GIB }) }))).toEqual(['large', 'small']);
    expect(types(plan(BY_MEMORY, [], { pending: units(4002, { memory: GIB }) }))).toEqual([
      ...Array(250).fill('large'),
      'small',
    ]);
  });

  test('leaves the room that there is to the units that would be dearest to rent for', () => {
    const pending = [...sized(3), ...units(1, { memory: 2 * GIB, selector: { disk: 'ssd' } })];
    const templates = [SMALL, { ...LARGE, labels: { disk: 'ssd' } }];
    const ssd = node('n1', [], { memory: 4 * GIB, labels: { disk: 'ssd' } });
    expect(types(plan({ ...BY_MEMORY, templates }, [ssd], { pending }))).toEqual(['small']);
  });

  test('takes fewer, dearer nodes where maxNodes has no room for the cheapest', () => {
    const rule = { ...BY_MEMORY, templates: [SMALL, type('large', 16, 0.08)] };
    const pending = units(16, { memory: GIB });
    expect(types(plan(rule, [], { pending }))).toEqual(Array(4).fill('small'));
    expect(types(plan({ ...rule, maxNodes: 2 }, [], { pending }))).toEqual(['large']);
  });

  test('uses the nodes that minNodes pays for anyway', () => {
    expect(types(plan({ ...BY_MEMORY, minNodes: 4 }, [], { pending: units(16, { memory: GIB }) }))).toEqual(
      Array(4).fill('small'),
    );
    expect(types(plan({ ...BY_MEMORY, minNodes: 1 }, []))).toEqual(['small']);
  });

  test('prefers a template with a price to one without', () => {
    const templates = [{ ...LARGE, pricePerHour: undefined }, SMALL];
    expect(types(plan({ ...BY_MEMORY, templates }, [], { pending: sized(3, 3) }))).toEqual(['small', 'small']);
    expect(types(plan({ ...BY_MEMORY, templates }, [], { pending: sized(9) }))).toEqual(['large']);
  });
});

describe('zones', () => {
  const templates = ['a', 'b', 'c'].flatMap((zone) =>
    [SMALL, LARGE].map((each) => ({ ...each, zone, labels: { zone } })),
  );
  const inZone = (id: string, zone: string, held: Unit[]) =>
    node(id, held, { memory: 4 * GIB, labels: { zone }, metadata: { iaas: 'cloud', type: 'small', zone } });
  const zones = ({ add }: Plan) => add.map(({ metadata }) => metadata.zone);
  const pool = (fill: number) =>
    [...'aaabbbc'].map((zone, index) => inZone(`n${index}`, zone, sized(zone === 'c' ? fill : 2)));

  test('growth goes to the thinnest zone, unless the work is tied to another', () => {
    const rule = { ...BY_MEMORY, templates };
    expect(zones(plan(rule, pool(2), { pending: sized(4, 4) }))).toEqual(['c', 'c']);
    expect(zones(plan(rule, pool(2), { pending: units(1, { memory: 4 * GIB, selector: { zone: 'b' } }) }))).toEqual([
      'b',
    ]);
    expect(zones(plan(rule, [], { pending: sized(16, 16, 16) }))).toEqual(['a', 'b', 'c']);
  });

  test('a fullest zone shrinks, though the emptiest node is alone in its own', () => {
    const { remove } = plan({ ...BY_MEMORY, templates, maxRemoveAtOnce: 1 }, pool(0.5));
    expect(remove).toEqual(['n0']);
  });

  test('a sold-out option gives way to another zone, then to a dearer type', () => {
    const choice = (unavailable: Record<string, string>[]) =>
      plan({ ...BY_MEMORY, templates }, [], { pending: sized(1), unavailable }).add[0].metadata;
    expect(choice([{ type: 'small', zone: 'a' }])).toMatchObject({ type: 'small', zone: 'b' });
    expect(choice([{ type: 'small' }])).toMatchObject({ type: 'large' });
  });
});

describe('at zero nodes', () => {
  test('the daemons that were learnt are subtracted from each new node', () => {
    const daemons = [{ id: 'd', daemon: true, memory: GIB }];
    expect(types(plan(BY_MEMORY, [], { pending: sized(3.5) }))).toEqual(['small']);
    expect(types(plan(BY_MEMORY, [], { pending: sized(3.5), daemons }))).toEqual(['large']);
  });
});

describe('maxHourlyCost', () => {
  const templates = [type('one', 4, 0.2)];
  const full = (id: string, pricePerHour?: number, state?: 'booting' | 'draining') =>
    node(id, state ? [] : sized(4), { memory: 4 * GIB, pricePerHour, state });
  const capped = (maxHourlyCost: number, rest = {}) => ({ ...BY_MEMORY, templates, maxHourlyCost, ...rest });

  test('refuses a node that would pass it, counting booting and draining nodes, and names itself', () => {
    const pool = [full('n1', 0.3), full('n2', 0.3, 'booting'), full('n3', 0.3, 'draining')];
    const result = plan(capped(1), pool, { pending: sized(4, 4) });
    expect(counts(result)).toEqual(NOTHING);
    expect(said(result, 'max-hourly-cost')).toBe(
      'The pool needs 1 more node and gets none: it costs 0.90 an hour and would cost 1.10, but maxHourlyCost is 1.00; ' +
        'raise it with "poolscale rule set web --max-hourly-cost 1.1".',
    );
  });

  test('allows a sum that meets it exactly', () => {
    expect(plan(capped(0.3), [full('n1', 0.1)], { pending: sized(4, 4) }).add).toHaveLength(1);
  });

  test('holds against minNodes', () => {
    expect(plan(capped(0.5, { minNodes: 5 }), []).add).toHaveLength(2);
  });

  test('spends what is left on a smaller node', () => {
    expect(
      types(plan(capped(0.025, { templates: [SMALL, LARGE] }), [], { pending: units(16, { memory: GIB }) })),
    ).toEqual(['small', 'small']);
  });

  test('stops growth where a price is unknown, but a fixed host is free', () => {
    const pending = sized(4);
    expect(said(plan(capped(9), [full('n1')], { pending }), 'price-unknown')).toMatch(/price of n1 is unknown/);
    expect(plan(capped(9, { templates: [{ ...SMALL, pricePerHour: undefined }] }), [], { pending }).add).toEqual([]);
    expect(plan(capped(9), [{ ...full('n1'), metadata: undefined }], { pending }).add).toHaveLength(1);
  });

  test('holds for copied nodes too, and removes nothing from a pool that is over it', () => {
    const rule = { ...BY_MEMORY, templates: undefined, maxHourlyCost: 0.5 };
    expect(plan(rule, [full('n1', 0.2)], { pending: sized(4, 4) }).add).toHaveLength(1);
    expect(counts(plan(rule, [full('n1', 0.4), full('n2', 0.4)]))).toEqual(NOTHING);
  });
});

describe('bounds', () => {
  test('a raised minimum rents, and a raised maximum does not', () => {
    expect(plan({ ...BY_MEMORY, minNodes: 1 }, []).add).toHaveLength(1);
    const seven = Array.from({ length: 7 }, (_, index) => node(`n${index}`, sized(4), { memory: 4 * GIB }));
    expect(counts(plan({ ...BY_MEMORY, maxNodes: 20 }, seven))).toEqual(NOTHING);
  });
});

describe('currencies', () => {
  const templates = [type('euro', 4, 0.1, { currency: 'EUR' }), type('dollar', 4, 0.11, { currency: 'USD' })];
  const atRate = (USD: number) =>
    plan({ ...BY_MEMORY, templates }, [], { pending: sized(1), exchange: { currency: 'EUR', rates: { USD } } });

  test('are compared at the rate', () => {
    expect(types(atRate(1))).toEqual(['euro']);
    expect(types(atRate(0.8))).toEqual(['dollar']);
    expect(atRate(0.8).cost).toEqual({
      currency: 'EUR',
      perHour: 0,
      perMonth: 0,
      changePerHour: 0.088,
      changePerMonth: 64.24,
      unpriced: 0,
    });
  });

  test('without a rate are an error that gives the setting', () => {
    expect(() => plan({ ...BY_MEMORY, templates }, [])).toThrow(
      'add "exchange: { currency: EUR, rates: { USD: RATE } }" to the config',
    );
  });
});
