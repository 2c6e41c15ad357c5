import { afterAll, expect, test } from 'vitest';
import { newWorkspace } from '../support/cli.js';

const cli = newWorkspace();
afterAll(() => cli.remove());

test('without a config, start runs the demo: a simulated pool grows and shrinks, and it says how to go on', async () => {
  const { status, stdout } = await cli.run('start');
  expect(status).toBe(0);
  expect([...stdout.matchAll(/Pool web has (\d+) node/g)].map(([, count]) => count)).toEqual(['1', '4', '1']);
  expect(stdout).toMatch(/reserves nothing[^]*add: [^]*scale: Scaling shop from \d+ to 1\d replicas[^]*to 1 replica:/);
  expect(stdout).toMatch(/simulated[^]*To do the same for real/);
});
