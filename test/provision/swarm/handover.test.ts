import { describe, expect, test } from 'vitest';
import { underRule } from '../../../src/model/observation.js';
import { handoverTracker } from '../../../src/provision/swarm/handover.js';
import type { Service, SwarmNode, Task } from '../../../src/provision/swarm/replies.js';
import { node, nodesIn, service, state, task, unitOf, view, VOLUME, waiting } from './builders.js';

const shop = service('shop');
const closed = (id: string) => node(id, { Availability: 'pause', Labels: { 'poolscale.closed-from': 'active' } });
const NFS = { Type: 'volume', Source: 'files', VolumeOptions: { DriverConfig: { Options: { type: 'nfs' } } } };
const mounting = (mount: object) => ({ ContainerSpec: { Mounts: [mount] } });

/** Of the drain of node `a`, which runs one task of the service. */
function progress(of: Service, others: Task[] = [], b: SwarmNode = node('b')) {
  const old = task(of, 'a');
  const { due, ...rest } = handoverTracker(
    'a',
    state([], [of], [old]),
  )(state([closed('a'), b], [of], [old, ...others]));
  return { due: due.map(({ Spec }) => Spec.Name), ...rest };
}

describe('a replacement is started first', () => {
  test.each<[string, Task[], SwarmNode]>([
    ['has no other copy', [], node('b')],
    ['has one that is only starting', [task(shop, 'b', { Status: { State: 'starting' } })], node('b')],
    ['has one on a node that is being removed too', [task(shop, 'b')], closed('b')],
    ['has one on a node that Swarm has lost', [task(shop, 'b')], node('b', {}, { Status: { State: 'unknown' } })],
  ])('for a service that %s', (_, others, b) => {
    expect(progress(shop, others, b)).toEqual({ due: ['shop'], done: false, waiting: [] });
  });

  test.each<[string, Service, Task[]]>([
    ['runs elsewhere too', shop, [task(shop, 'b')]],
    ['must never run twice', service('shop', {}, { Labels: { 'poolscale.stop-first': 'true' } }), []],
    ['is global', service('shop', {}, { Mode: { Global: {} } }), []],
    ['has local data', service('shop', VOLUME), []],
    ['has one replica on a share', service('shop', mounting(NFS)), []],
  ])('not for a service that %s', (_, of, others) => {
    expect(progress(of, others)).toEqual({ due: [], done: true, waiting: [] });
  });

  test('once a deploy or a handover from another node has ended', () => {
    const leaving = service('shop', {}, { Labels: { 'poolscale.leaving': 'b' } });
    expect(progress({ ...shop, UpdateStatus: { State: 'updating' } })).toMatchObject({ due: [], done: false });
    expect(progress(leaving, [], closed('b'))).toMatchObject({ due: [], done: false });
    expect(progress(leaving).due).toEqual(['shop']);
  });

  test.each<[string, Task]>([
    ['no suitable node', waiting(shop)],
    ['non-zero exit', task(shop, 'b', { Status: { State: 'failed', Err: 'task: non-zero exit (1)' } })],
  ])('and is reported as waiting with the cause: %s', (cause, heir) => {
    expect(progress(shop, [heir]).waiting).toMatchObject([{ because: expect.stringContaining(cause) }]);
  });
});

describe('the only replica of a service that writes to a share', () => {
  test('is pinned, unless the rule allows downtime', async () => {
    const files = service('files', mounting(NFS));
    const nodes = await nodesIn(state([node('a')], [files], [task(files, 'a')]));
    expect(nodes[0].units).toMatchObject([{ pinned: true, pinnedBecause: expect.stringContaining('writes to files') }]);
    expect(underRule(nodes, { allowDowntime: true } as never)[0].units?.[0].pinned).toBeUndefined();
  });

  test.each<[string, Service]>([
    ['it only reads there', service('files', mounting({ ...NFS, ReadOnly: true }))],
    [
      'its deploys start the new task first',
      service('files', mounting(NFS), { UpdateConfig: { Order: 'start-first' } }),
    ],
    ['it accepts the gap', service('files', mounting(NFS), { Labels: { 'poolscale.stop-first': 'true' } })],
  ])('is free if %s', async (_, of) => {
    expect((await unitOf(of))?.pinned).toBeUndefined();
  });
});

test("a waiting task carries Swarm's own words", () => {
  const { unassigned } = view(state([node('a')], [shop], [waiting(shop)]));
  expect(unassigned).toMatchObject([{ waitsBecause: 'no suitable node (insufficient resources on 2 nodes)' }]);
});
