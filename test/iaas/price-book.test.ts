import type { Db } from 'mongodb';
import { pino } from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { PriceBook } from '../../src/iaas/price-book.js';
import { systemClock } from '../../src/util/clock.js';
import { unlessAborted } from '../../src/util/deadline.js';

const TEMPLATE = { iaas: 'cloud', type: 'small' };
const PRICE = { pricePerHour: 1, currency: 'USD' };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function scopeOn(lists: object) {
  const db = { collection: () => lists } as unknown as Db;
  return { db, clock: systemClock, log: pino({ level: 'silent' }), signal: new AbortController().signal };
}

/** Gives the function that runs one short command, on a cloud whose list takes this long. */
function commandsOn(readMs: number) {
  let stored: object | undefined;
  const lists = { findOne: async () => stored, replaceOne: async (_: object, list: object) => (stored = list) };
  const read = async (_: string, signal: AbortSignal) => {
    await unlessAborted(new Promise((resolve) => setTimeout(resolve, readMs)), signal);
    return [{ type: 'small', ...PRICE }];
  };
  return async () => {
    const book = new PriceBook({ key: 'cloud', read }, scopeOn(lists));
    let result: object | undefined;
    void book.priceOf(TEMPLATE).then(async (price) => {
      const { problem } = book;
      await book.close();
      result = { price, problem };
    });
    while (!result) await vi.advanceTimersByTimeAsync(1000);
    return { ...result, isStored: stored !== undefined };
  };
}

test('a list that takes longer than a pass waits is still stored for the next command', async () => {
  const command = commandsOn(40_000);
  expect(await command()).toEqual({ problem: 'the price list is still being read', isStored: true });
  expect(await command()).toEqual({ price: PRICE, isStored: true });
});

test('many offers at once cost the database one read', async () => {
  const findOne = vi.fn(async () => ({ readAt: new Date(), quotes: [{ type: 'small', ...PRICE }] }));
  const book = new PriceBook({ key: 'cloud', read: async () => [] }, scopeOn({ findOne }));
  expect(await Promise.all(Array.from({ length: 50 }, () => book.priceOf(TEMPLATE)))).toEqual(Array(50).fill(PRICE));
  expect(findOne).toHaveBeenCalledOnce();
});

test('a list that never comes is given up, and the next command does not ask for it', async () => {
  const command = commandsOn(86_400_000);
  await command();
  expect(await command()).toEqual({ problem: expect.stringContaining('the read took over'), isStored: true });
});
