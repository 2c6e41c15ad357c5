import { expect, test } from 'vitest';
import { parseRule } from '../../src/model/rule.js';
import type { Node, Snapshot } from '../../src/model/snapshot.js';
import { project } from '../../src/scaler/projection.js';

const GIB = 1024 ** 3;
const SMALL = { iaas: 'sim', type: 'small', memory: 4 * GIB, pricePerHour: 1 };

function node(id: string, units: number, more: Partial<Node> = {}): Node {
  const running = Array.from({ length: units }, (_, index) => ({ id: `${id}-${index}`, app: 'shop', memory: GIB / 4 }));
  return { id, metadata: { iaas: 'sim', type: 'small' }, memory: 4 * GIB, pricePerHour: 1, units: running, ...more };
}

function projectionOf(fields: object, nodes: Node[], more: Partial<Snapshot> = {}) {
  const rule = parseRule({ maxContainerCount: 4, templates: [SMALL], ...fields });
  return project({ pool: 'web', now: '2027-01-04T09:00:00Z', rule, nodes, ...more }, new AbortController().signal);
}

test('a pause and a running drain change nothing in where a pool settles', async () => {
  const nodes = [node('a', 4), node('b', 3, { state: 'draining' })];
  expect(await projectionOf({ minNodes: 3 }, nodes, { paused: 'It is paused' })).toMatchObject({
    nodes: 3,
    waiting: 0,
    cost: { perWeek: 3 * 168 },
  });
});

test.each([
  [200, 5],
  [10, 1],
])('a service with a signal of %i leaves the pool at %i nodes', async (rps, size) => {
  const services = [{ name: 'shop', maxReplicas: 50, target: { rps: 10 } }];
  const observed = { signals: { rps }, services: [{ name: 'shop', replicas: 8 }] };
  expect(await projectionOf({ services }, [node('a', 4), node('b', 4)], observed)).toMatchObject({ nodes: size });
});

test('consolidation ends at the cheaper node', async () => {
  const dear = node('a', 4, { metadata: { iaas: 'sim', type: 'large' }, pricePerHour: 5 });
  expect(await projectionOf({ consolidate: true }, [dear])).toMatchObject({ nodes: 1, cost: { perWeek: 168 } });
});

test("a group's own bound holds over all passes", async () => {
  const member = node('a', 0, { metadata: { iaas: 'sim', type: 'small', group: 'g' } });
  const rule = { minNodes: 9, templates: [{ ...SMALL, group: 'g' }] };
  expect(await projectionOf(rule, [member], { groups: [{ iaas: 'sim', group: 'g', gain: 2 }] })).toMatchObject({
    nodes: 3,
  });
});

test('units over a limit are counted as waiting, and unknown units give no figure', async () => {
  const pending = node('new', 7).units ?? [];
  expect(await projectionOf({ maxNodes: 2 }, [node('a', 4)], { pending })).toMatchObject({ nodes: 2, waiting: 3 });
  expect(await projectionOf({}, [node('a', 4), node('b', 0, { units: null })])).toBeUndefined();
});
