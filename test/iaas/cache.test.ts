import { describe, expect, it } from 'vitest';
import { type CacheOptions, ExpiringCache } from '../../src/iaas/cache.js';
import { systemClock } from '../../src/util/clock.js';
import { silentLog } from '../support/plugin.js';
import { signal } from './contract.js';

function newCache(options: Partial<CacheOptions> = {}) {
  const time = { now: 0 };
  const clock = { ...systemClock, now: () => time.now };
  const cache = new ExpiringCache({ clock, log: silentLog }, { lifeMs: 600_000, ...options });
  return { cache, time, read: (value: string, key = 'k') => cache.get(key, signal, async () => value) };
}

function slowLoader() {
  const loads: { signal: AbortSignal; finish(value: string): void }[] = [];
  return { loads, load: (signal: AbortSignal) => new Promise<string>((finish) => loads.push({ signal, finish })) };
}

const broken = () => Promise.reject(new Error('down'));

describe('an expiring cache', () => {
  it('lets each value expire 5 to 60 seconds early, not all together', async () => {
    const { time, read } = newCache();
    const readAll = async (value: string) =>
      new Set(await Promise.all(Array.from({ length: 100 }, (_, key) => read(value, String(key)))));
    await readAll('old');
    time.now = 539_999;
    expect(await readAll('new')).toEqual(new Set(['old']));
    time.now = 567_500;
    expect(await readAll('new')).toEqual(new Set(['old', 'new']));
    time.now = 595_000;
    expect(await readAll('new')).toEqual(new Set(['new']));
  });

  it('keeps a shared load going when the caller that began it aborts', async () => {
    const { cache } = newCache();
    const { loads, load } = slowLoader();
    const first = new AbortController();
    const [left, stayed] = [cache.get('k', first.signal, load), cache.get('k', signal, load)];
    first.abort(new Error('left'));
    await expect(left).rejects.toThrow('left');
    expect(loads.map(({ signal }) => signal.aborted)).toEqual([false]);
    loads[0].finish('value');
    expect(await stayed).toBe('value');
  });

  it('aborts a load that nobody waits for', async () => {
    const { cache, read } = newCache();
    const { loads, load } = slowLoader();
    const only = new AbortController();
    const left = cache.get('k', only.signal, load);
    only.abort(new Error('left'));
    await expect(left).rejects.toThrow('left');
    expect(loads[0].signal.aborted).toBe(true);
    expect(await read('fresh')).toBe('fresh');
  });

  it('neither keeps a failure nor, by default, hides one', async () => {
    const { cache, time, read } = newCache();
    await read('old');
    time.now = 600_000;
    await expect(cache.get('k', signal, broken)).rejects.toThrow('down');
    expect(await read('new')).toBe('new');
  });

  it('serves the last value for a while after a failed refresh, when asked to', async () => {
    const { cache, time, read } = newCache({ keeps: 'the last value' });
    await read('old');
    time.now = 600_000;
    expect([await cache.get('k', signal, broken), await read('new')]).toEqual(['old', 'old']);
    time.now += 60_000;
    expect(await read('new')).toBe('new');
  });

  it('does not keep what a load from before clear brings', async () => {
    const { cache, read } = newCache();
    const { loads, load } = slowLoader();
    const early = cache.get('k', signal, load);
    cache.clear();
    loads[0].finish('old');
    expect([await early, await read('new')]).toEqual(['old', 'new']);
  });
});
