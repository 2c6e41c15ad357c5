import { parseRule } from '../dist/model/rule.js';
import { planPool } from '../dist/scaler/plan/index.js';
import { median, result } from './measure.mjs';
import { growing, shrinking } from './snapshots.mjs';

async function timed(written, options) {
  const snapshot = { ...JSON.parse(JSON.stringify(written)), rule: parseRule(written.rule) };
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
}
