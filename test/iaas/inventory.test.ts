import { expect, test } from 'vitest';
import { Inventory } from '../../src/iaas/inventory.js';

test('a listing from before the clock was set back counts as old, and gives way to the next', async () => {
  let now = 600_000;
  const inventory = new Inventory(async () => [], { now: () => now, sleep: async () => undefined });
  await inventory.read();
  now -= 120_000;
  expect((await inventory.read()).startedAt).toBeLessThan(now);
  await inventory.readAfresh();
  expect(inventory.peek()?.startedAt).toBe(now);
});
