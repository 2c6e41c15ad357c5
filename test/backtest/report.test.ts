import { expect, test } from 'vitest';
import { replay } from '../../src/backtest/replay.js';
import { reportOf } from '../../src/backtest/report.js';
import { DAY, modelWith, traceBy } from './support.js';

/** A short jump to 200 on the second day, and 100 for all of the fourth. */
const trace = traceBy(5 * DAY, (at) => (at === DAY + 600 ? 200 : at >= 3 * DAY && at < 4 * DAY ? 100 : 10), 60);

/** The part of the page under each rule's heading. */
async function sectionsFor(rules: Record<string, object>) {
  const runs = Object.entries(rules).map(async ([name, rule]) => {
    const model = modelWith(rule, { step: 600 });
    return { name, model, ...(await replay(trace, model)) };
  });
  const [first, ...others] = await Promise.all(runs);
  return reportOf('load', trace, [first, ...others], [])
    .split('<h2>')
    .slice(1);
}

const daysIn = (section: string) =>
  [...section.matchAll(/(\d{4}-\d\d-\d\d), .*? under (\w+)/g)].map((found) => found.slice(1).join(' '));

test('waiting has one scale in all charts', async () => {
  const heights = (await sectionsFor({ roomy: { minNodes: 19 }, capped: { minNodes: 10, maxNodes: 10 } })).map(
    (section) => {
      const levels =
        /class="waiting" d="(.*?)"/
          .exec(section)?.[1]
          .match(/(?<=V)[\d.]+/g)
          ?.map(Number) ?? [];
      return Math.max(...levels) - Math.min(...levels);
    },
  );
  expect(heights[1] / heights[0]).toBeCloseTo(100 / 10, 0);
});

test("each rule has its own worst day, and the first rule's that waits", async () => {
  const sections = await sectionsFor({ never: { minNodes: 20 }, roomy: { minNodes: 19 }, capped: { maxNodes: 5 } });
  expect(sections.map(daysIn)).toEqual([
    ['2024-01-02 roomy'],
    ['2024-01-02 roomy'],
    ['2024-01-04 capped', '2024-01-02 roomy'],
  ]);
});
