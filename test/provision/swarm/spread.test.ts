import { expect, test } from 'vitest';
import type { Service, SwarmNode } from '../../../src/provision/swarm/replies.js';
import { REBALANCED_OVER, Swarm } from '../../../src/provision/swarm/swarm.js';
import { node, nodesIn, service, state, task, VOLUME } from './builders.js';

const Labels = { 'poolscale.rebalance': 'true' };
const shop = service('shop', {}, { Labels });
const other = service('other');
const TWO = [node('a'), node('b')];

/** Whether the service's first task on node `a` may be rebalanced. Each letter is a task on that node. */
async function mayMove(of: Service, own: string, others = '', nodes: SwarmNode[] = TWO) {
  const tasks = [...[...own].map((id) => task(of, id)), ...[...others].map((id) => task(other, id))];
  return (await nodesIn(state(nodes, [of, other], tasks)))[0]?.units?.[0]?.rebalance;
}

test.each([
  ['aaaa', '', true],
  ['aab', '', false],
  ['ab', 'aaaa', false],
  ['aab', 'aa', true],
  ['a', 'aaa', true],
  ['a', 'ab', false],
])('with its tasks on %s and others on "%s", whether Swarm would move one is %s', async (own, others, expected) => {
  expect(await mayMove(shop, own, others)).toBe(expected);
});

test('a service that has not opted in, or has local data, is never rebalanced', async () => {
  expect(await mayMove(service('plain'), 'aaaa')).toBe(false);
  expect(await mayMove(service('db', VOLUME, { Labels }), 'aaaa')).toBe(false);
});

test('a node that is closed or that the service may not use is no cause to rebalance', async () => {
  expect(await mayMove(shop, 'aaaa', '', [node('a'), node('b', { Availability: 'pause' })])).toBe(false);
  expect(await mayMove(service('x', { Placement: { Constraints: ['node.id!=b'] } }, { Labels }), 'aaaa')).toBe(false);
});

test.each(['updating', 'paused', 'rollback_started', 'rollback_completed'])(
  'no update follows one that is %s',
  async (State) => {
    expect(await mayMove({ ...shop, UpdateStatus: { State } }, 'aaaa')).toBe(false);
  },
);

test('a service that an update left uneven is not updated again until its nodes change', async () => {
  const nodeSet = new Swarm(state(TWO, [shop]), 'pool').nodeSet(shop);
  const marked = service('shop', {}, { Labels: { ...Labels, [REBALANCED_OVER]: nodeSet } });
  expect(await mayMove(marked, 'aaaa')).toBe(false);
  expect(await mayMove(marked, 'aaaa', '', [...TWO, node('c')])).toBe(true);
});
