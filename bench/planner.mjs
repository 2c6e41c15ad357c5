import { parseRule } from '../dist/model/rule.js';
import { planPool } from '../dist/scaler/plan/index.js';
import { median, percentile, result } from './measure.mjs';
import { choosing, growing, growingTied, linearBound, shrinking, shrinkingTied } from './snapshots.mjs';

const asFromFile = (value) => JSON.parse(JSON.stringify(value));

const parsed = (written, copy = asFromFile) => ({ ...copy(written), rule: parseRule(written.rule) });

async function timed(written, { copy, ...options } = {}) {
  const snapshot = parsed(written, copy);
  return { ms: await median(() => planPool(snapshot), options), plan: planPool(snapshot) };
}

export async function* planner(P) {
  const { snapshot, fewest } = growing(1000);
  const growth = await timed(snapshot);
  const nodes = growth.plan.add.length;
  yield result('Plan 30,000 pending units', growth.ms / P, 'P', 0.2, `${growth.ms.toFixed(1)} ms`);
  yield result('Nodes above the fewest possible', 100 * (nodes / fewest - 1), '%', 3, `${nodes} against ${fewest}`);

  const removal = await timed(shrinking(1000));
  const found = `${removal.plan.remove.length} nodes, ${removal.plan.moves.length} moves`;
  if (removal.plan.remove.length !== 300) throw new Error(`expected 300 removals, and got ${found}`);
  yield result('Find 300 removable nodes of 1,000', removal.ms / P, 'P', 0.15, `${removal.ms.toFixed(1)} ms, ${found}`);

  for (const [work, small, large] of [
    ['Growth at ten times the size', growth, growing(10_000).snapshot],
    ['Removal at ten times the size', removal, shrinking(10_000)],
  ]) {
    const { ms } = await timed(large, { runs: 7, warmUps: 1 });
    yield result(work, ms / small.ms, 'times', 12, `${ms.toFixed(0)} ms`);
  }
  yield* catalogue(P, snapshot);
}

async function* catalogue(P, withOneOffer) {
  for (const [name, markets] of [
    ['200 on-demand offers', ['on-demand']],
    ['200 spot and on-demand offers', ['spot', 'on-demand']],
  ]) {
    const snapshot = parsed(choosing(200, { zones: ['a'], markets }));
    yield result(
      `Plan them over ${name}, against one`,
      await timesAsLong(snapshot, parsed(withOneOffer)),
      'times',
      2,
      '',
    );
    const [cost, bound] = [planPool(snapshot).cost.changePerHour, linearBound(snapshot)];
    const costs = `${cost.toFixed(2)} against ${bound.toFixed(2)}`;
    yield result('Their cost above the linear bound', 100 * (cost / bound - 1), '%', 5, costs);
  }
  const region = choosing(2000, { zones: ['a', 'b', 'c'], markets: ['spot', 'on-demand'] });
  const { ms, plan } = await timed(region);
  const above = (100 * (plan.cost.changePerHour / linearBound(region) - 1)).toFixed(1);
  yield result('Plan them over 2,000 offers', ms / P, 'P', 1, `${ms.toFixed(0)} ms, ${above}% above the linear bound`);
}

/** The two take turns, so that other load on the machine slows both alike. */
async function timesAsLong(one, other) {
  const once = (snapshot) => median(() => planPool(snapshot), { runs: 1, warmUps: 0 });
  const ratios = [];
  while (ratios.length < 31) ratios.push((await once(one)) / (await once(other)));
  return percentile(ratios.slice(10), 0.5);
}

export async function* placement(P) {
  const options = { copy: structuredClone, runs: 7, warmUps: 2 };
  const { snapshot, fewest } = growingTied();
  const growth = await timed(snapshot, options);
  const { add, unplaceable } = growth.plan;
  if (unplaceable.length > 0) throw new Error(`${unplaceable.length} units got no place`);
  const rented = `${growth.ms.toFixed(0)} ms, ${add.length} nodes against a bound of ${fewest}`;
  yield result('Plan 30,000 pending units with rules between them', growth.ms / P, 'P', 1, rented);

  const removal = await timed(shrinkingTied(), options);
  const found = `${removal.plan.remove.length} nodes, ${removal.plan.moves.length} moves`;
  if (removal.plan.remove.length === 0) throw new Error('found no removal');
  yield result('Find removals among 1,000 such nodes', removal.ms / P, 'P', 1, `${removal.ms.toFixed(0)} ms, ${found}`);
}
