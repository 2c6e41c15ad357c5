import { expect, test } from 'vitest';
import { drainTracker } from '../../../src/provision/nomad/actions.js';
import { allocation, job, queue, state } from './builders.js';

const shop = job('shop');
const old = allocation(shop, 'a');
const daemon = allocation(job('agent', {}, { Type: 'system' }), 'a');
const stopped = { ...old, DesiredStatus: 'stop', ClientStatus: 'complete' };
const progressIn = (parts: Parameters<typeof state>[0]) =>
  drainTracker('a', state({ allocations: [old, daemon] }))(state(parts));

test('a drain is done once the old allocation has ended and its replacement runs', () => {
  const [starting, running] = [allocation(shop, 'b', { ClientStatus: 'pending' }), allocation(shop, 'b')];

  expect(progressIn({ allocations: [{ ...old, DesiredStatus: 'stop' }, running] })).toMatchObject({
    done: false,
    awaited: ['shop.app[0] to leave'],
  });
  expect(progressIn({ allocations: [stopped] })).toMatchObject({ done: false, waiting: [] });
  expect(progressIn({ allocations: [stopped, starting] })).toMatchObject({ done: false, waiting: [] });
  expect(progressIn({ allocations: [stopped, running, daemon] }).done).toBe(true);
});

test('a job that is stopped or scaled down meanwhile needs no replacement', () => {
  for (const latest of [job('shop', { Count: 0 }), job('shop', {}, { Stop: true })]) {
    expect(progressIn({ allocations: [stopped], jobs: [latest] }).done).toBe(true);
  }
});

test("only the evicted groups' queued and failed allocations are the drain's", () => {
  const queues = [{ ...queue(shop), because: 'memory exhausted' }, queue(job('other'))];
  const failed = allocation(shop, 'b', { ClientStatus: 'failed' });

  expect(progressIn({ allocations: [stopped], queues }).waiting).toMatchObject([
    { name: 'shop.app (queued 1)', because: 'memory exhausted' },
  ]);
  expect(progressIn({ allocations: [stopped, failed] }).waiting).toMatchObject([{ because: 'it failed on node b' }]);
});
