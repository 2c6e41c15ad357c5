import { afterEach, beforeEach, expect, vi, test } from 'vitest';
import { ClusterCache, type Publish } from '../../../src/provision/scheduler/cache.js';
import { unlessAborted } from '../../../src/util/deadline.js';
import { pluginContext } from '../../support/plugin.js';

const clock = {
  now: () => Date.now(),
  sleep: (ms: number, signal = new AbortController().signal) =>
    unlessAborted(new Promise<void>((resolve) => setTimeout(resolve, ms)), signal),
};

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function watching() {
  const watches: { publish: Publish<string[]>; fail: (error: Error) => void; signal: AbortSignal }[] = [];
  const cache = new ClusterCache<string[]>(
    {
      list: async () => ['listed'],
      follow: (publish, signal) => new Promise((_, fail) => watches.push({ publish, fail, signal })),
      waiting: (state) => state,
      maxLagMs: 10_000,
    },
    pluginContext({ clock }),
  );
  const [wake, stop] = [vi.fn(), new AbortController()];
  cache.watch(wake, stop.signal);
  return {
    watches,
    wake,
    stop,
    read: (fresh = false) => cache.read({ machines: [], fresh, signal: stop.signal }),
    async publish(...waiting: string[]) {
      watches.at(-1)?.publish(waiting, Date.now());
      await vi.advanceTimersByTimeAsync(100);
    },
  };
}

test('lists until the watch has a state, and whenever a fresh one is wanted', async () => {
  const { read, publish } = watching();
  expect(await read()).toEqual({ state: ['listed'] });
  await publish('a');
  expect([await read(), await read(true)]).toEqual([{ state: ['a'], lagMs: 100 }, { state: ['listed'] }]);
});

test('wakes only when a unit starts to wait', async () => {
  const { wake, publish } = watching();
  const wakes = [];
  for (const waiting of [[], ['a'], ['a'], ['b', 'a'], ['b'], ['b', 'a']]) {
    await publish(...waiting);
    wakes.push(wake.mock.calls.length);
  }
  expect(wakes).toEqual([0, 1, 1, 2, 2, 3]);
});

test('a silent watch is not served, and is replaced', async () => {
  const { read, publish, watches } = watching();
  await publish('a');
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await read()).toEqual({ state: ['listed'] });
  await vi.advanceTimersByTimeAsync(11_000);
  expect(watches.map(({ signal }) => signal.aborted)).toEqual([true, false]);
});

test('a broken watch is not served even if it publishes again, and is retried ever less often', async () => {
  const { read, publish, watches } = watching();
  await publish('a');
  for (const [index, delay] of [500, 1000, 2000].entries()) {
    watches.at(-1)?.fail(new Error('reset'));
    await vi.advanceTimersByTimeAsync(delay - 101);
    await publish('late');
    expect([watches.length, await read()]).toEqual([index + 1, { state: ['listed'] }]);
    await vi.advanceTimersByTimeAsync(1);
  }
  expect(watches).toHaveLength(4);
});

test('the watch ends with its signal', async () => {
  const { read, publish, watches, stop } = watching();
  await publish('a');
  stop.abort();
  await vi.advanceTimersByTimeAsync(60_000);
  expect([watches.map(({ signal }) => signal.aborted), await read()]).toEqual([[true], { state: ['listed'] }]);
});
