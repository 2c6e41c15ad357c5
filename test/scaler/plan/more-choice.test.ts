import { expect, test } from 'vitest';
import type { Node } from '../../../src/model/snapshot.js';
import { seeded } from '../../support/random.js';
import { GIB, node, plan, units } from './builders.js';

const FIRST = Number(process.env.PLAN_SEED ?? 0);
const RUNS = Number(process.env.PLAN_RUNS ?? 25);

/** Apps of different sizes, and offers whose prices stray by 30% from what their size would give. */
function randomCase(seed: number, fewest: number, most: number) {
  const { between, pick, chance, fraction } = seeded(seed + 1000 * most);
  const templates = Array.from({ length: chance(0.2) ? between(7, 40) : between(2, 6) }, (_, index) => {
    const cpu = pick([2, 4, 8, 16, 32]);
    const gib = cpu * pick([1, 2, 4, 8]);
    const pricePerHour = Number(((cpu * 0.01 + gib * 0.002) * (0.7 + fraction() * 0.6)).toFixed(4));
    const labels = chance(0.3) ? { disk: 'ssd' } : undefined;
    return { iaas: 'cloud', type: `t${index}`, memory: gib * GIB, cpu, pricePerHour, labels };
  });
  const apps = Array.from({ length: between(1, chance(0.2) ? 30 : 8) }, () => ({
    memory: pick([0.25, 0.5, 1, 2, 3, 5, 7]) * GIB,
    cpu: pick([0.1, 0.25, 0.5, 1, 1.5, 3]),
    selector: chance(0.1) ? { disk: 'ssd' } : undefined,
  }));
  const pending = Array.from({ length: between(fewest, most) }, () => units(1, pick(apps))).flat();
  const scaler = chance(0.3)
    ? { maxContainerCount: between(3, 30) }
    : { maxMemoryRatio: pick([0.8, 1]), spareMemory: pick([0, undefined]) };
  const nodes = chance(0.3) ? [node('n1', units(1, { memory: GIB }), { memory: 8 * GIB, cpu: 4 })] : [];
  const planOver = (some: typeof templates, more: Node[] = []) =>
    plan({ ...scaler, minNodes: 0, maxNodes: 10_000, templates: some }, [...nodes, ...more], { pending });
  const appsThatFit = (some: typeof templates) =>
    apps.filter(({ memory, cpu, selector }) =>
      some.some(
        (each) => memory <= each.memory * (scaler.maxMemoryRatio ?? 1) && cpu <= each.cpu && (!selector || each.labels),
      ),
    ).length;
  return { templates, planOver, appsThatFit };
}

test.each([
  [1, 12],
  [13, 100],
  [101, 1000],
  [1001, 5000],
])('one more offer never makes a plan for %d to %d units more than 2 percent dearer', (fewest, most) => {
  const dearer = [];
  let compared = 0;
  for (let seed = FIRST; seed < FIRST + RUNS; seed++) {
    const { templates, planOver, appsThatFit } = randomCase(seed, fewest, most);
    const all = planOver(templates);
    for (const added of templates.slice(0, 3)) {
      const fewer = templates.filter((template) => template !== added);
      // An offer that gives more units a place is worth paying for.
      if (appsThatFit(fewer) < appsThatFit(templates)) continue;
      compared++;
      const [before, after] = [planOver(fewer).cost!.changePerHour, all.cost!.changePerHour];
      if (after > 1.02 * before) dearer.push({ seed, added: added.type, before, after });
    }
  }
  expect(dearer).toEqual([]);
  expect(compared).toBeGreaterThan(RUNS);
});

test.each(['booting', 'ready'] as const)('a mix of offers is not rented again once its nodes are %s', (state) => {
  for (let seed = FIRST; seed < FIRST + RUNS; seed++) {
    const { templates, planOver } = randomCase(seed, 101, 1000);
    const rented = planOver(templates).add.map(({ metadata, template }, index) => {
      const { memory, cpu, labels } = templates[template!];
      return node(`new${index}`, [], { state, metadata, memory, cpu, labels });
    });
    expect({ seed, add: planOver(templates, rented).add }).toEqual({ seed, add: [] });
  }
});
