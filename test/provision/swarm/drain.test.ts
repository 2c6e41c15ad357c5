import { expect, test } from 'vitest';
import { drainTracker } from '../../../src/provision/swarm/actions.js';
import type { Service, Task } from '../../../src/provision/swarm/replies.js';
import { service, state, task, waiting } from './builders.js';

const shop = service('shop');
const agent = service('agent', {}, { Mode: { Global: {} } });
const [old, daemon] = [task(shop, 'a', { Slot: 1 }), task(agent, 'a')];
const stopping = { ...old, DesiredState: 'shutdown' };
const stopped = { ...stopping, Status: { State: 'shutdown' } };
const heir = (State: string, Err?: string) => task(shop, 'b', { Slot: 1, Status: { State, Err } });

function progress(tasks: Task[], services: Service[] = [shop], before = [old]) {
  const progressIn = drainTracker('a', state([], [shop, agent], [...before, daemon]));
  return progressIn(state([], [...services, agent], [...tasks, daemon]));
}

test.each<[string, Task[], boolean]>([
  ['Swarm has not begun', [old], false],
  ['the old task is still stopping', [stopping, heir('running')], false],
  ['the replacement has no node yet', [stopped, task(shop, undefined, { Slot: 1, Status: { State: 'new' } })], false],
  ['the replacement is starting', [stopped, heir('starting')], false],
  ['the replacement runs', [stopped, heir('running')], true],
  ['a second try runs', [stopped, heir('rejected'), heir('running')], true],
])('when %s, nothing waits', (_, tasks, done) => {
  expect(progress(tasks)).toEqual({ done, waiting: [] });
});

test.each<[string, Task[]]>([
  ['no suitable node', [stopped, waiting(shop, { Slot: 1 })]],
  ['No such image', [stopped, heir('rejected', 'No such image'), heir('preparing')]],
  ['has not replaced it', [stopped]],
])('a replacement is reported as waiting with the cause: %s', (cause, tasks) => {
  expect(progress(tasks).waiting).toEqual([
    { owner: shop.ID, name: 'shop.1', because: expect.stringContaining(cause) },
  ]);
});

test('a task whose service is removed or scaled down needs no replacement', () => {
  const none = service('shop', {}, { Mode: { Replicated: { Replicas: 0 } } });
  expect(progress([stopped], [])).toEqual({ done: true, waiting: [] });
  expect(progress([stopped], [none])).toEqual({ done: true, waiting: [] });
});

test('a task that was not running needs only a new node', () => {
  const crashing = { ...old, Status: { State: 'starting' } };
  expect(progress([stopped, heir('assigned')], [shop], [crashing]).done).toBe(true);
});
