import { expect, it } from 'vitest';
import { parseRule } from '../../../src/model/rule.js';
import type { Node, Requirement, Unit } from '../../../src/model/snapshot.js';
import { hasRoomFor } from '../../../src/scaler/plan/index.js';
import { GIB, node, nodes, plan, RENTED, units } from './builders.js';

const rule = parseRule({ maxContainerCount: 3 });
const labelled = { labels: { disk: 'ssd', cores: '8' } };
const needing = (key: string, operator: Requirement['operator'], ...values: string[]) => ({
  affinity: [[{ key, operator, values }]],
});
const tainted: Partial<Node> = { taints: [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }] };
const port = (most: number) => ({ claims: { 'port:80/tcp': most } });

it.each<[string, Partial<Node>, Partial<Unit>, boolean]>([
  ['a free slot', { units: units(2) }, {}, true],
  ['no free slot', { units: units(3) }, {}, false],
  ['daemons in no slot', { units: units(5, { daemon: true }) }, {}, true],
  ['daemons up to maxUnits', { units: units(2, { daemon: true }), maxUnits: 2 }, {}, false],
  ['just the memory', { memory: GIB }, { memory: GIB }, true],
  ['a byte too little', { memory: GIB - 1 }, { memory: GIB }, false],
  ['no known size', {}, { memory: GIB, cpu: 99 }, true],
  ['just the CPU, in tenths', { cpu: 0.3, units: units(2, { cpu: 0.1 }) }, { cpu: 0.1 }, true],
  ['just the CPU, in thirds', { cpu: 2, units: units(2, { cpu: 2 / 3 }) }, { cpu: 2 / 3 }, true],
  ['too little CPU', { cpu: 1 }, { cpu: 1.001 }, false],
  [
    'a free GPU',
    { resources: { gpu: 2 }, units: units(1, { resources: { gpu: 1 } }) },
    { resources: { gpu: 1 } },
    true,
  ],
  [
    'its GPU taken',
    { resources: { gpu: 1 }, units: units(1, { resources: { gpu: 1 } }) },
    { resources: { gpu: 1 } },
    false,
  ],
  ['no GPU', {}, { resources: { gpu: 1 } }, false],
  ['the selected label', labelled, { selector: { disk: 'ssd' } }, true],
  ['another value of the label', labelled, { selector: { disk: 'hdd' } }, false],
  ['a label In the values', labelled, needing('disk', 'In', 'ssd', 'nvme'), true],
  ['a label that NotIn excludes', labelled, needing('disk', 'NotIn', 'ssd'), false],
  ['no label for NotIn', labelled, needing('rack', 'NotIn', '1'), true],
  ['no label for Exists', labelled, needing('constructor', 'Exists'), false],
  ['a label against DoesNotExist', labelled, needing('disk', 'DoesNotExist'), false],
  ['a number Gt the value', labelled, needing('cores', 'Gt', '4'), true],
  ['a number Lt the value', labelled, needing('cores', 'Lt', '10'), true],
  [
    'one alternative met',
    labelled,
    { affinity: [[{ key: 'rack', operator: 'Exists' }], [{ key: 'disk', operator: 'Exists' }]] },
    true,
  ],
  ['a taint', tainted, {}, false],
  ['a tolerated taint', tainted, { tolerations: [{ key: 'gpu' }] }, true],
  ['a taint of another value', tainted, { tolerations: [{ key: 'gpu', value: 'no' }] }, false],
  ['a taint that is only a preference', { taints: [{ key: 'gpu', effect: 'PreferNoSchedule' }] }, {}, true],
  ['the claim held', { units: units(1, port(1)) }, port(1), false],
  ['the claim held below its limit', { units: units(1, port(2)) }, port(2), true],
  ['the claim held by no unit', { claimed: ['port:80/tcp'] }, port(1), false],
  ['a refusal on record', {}, { refusedBy: ['n1'] }, false],
  ['unreadable units', { units: null }, {}, false],
  ['a cordon', { state: 'cordoned' }, {}, false],
])('judges a node with %s', (_, fields, unit, fits) => {
  expect(hasRoomFor(node('n1', 0, fields), { id: 'unit', ...unit }, rule)).toBe(fits);
});

it('rents a node for each unit that claims the same port', () => {
  expect(plan({ maxContainerCount: 10 }, nodes([0]), { pending: units(3, port(1)) }).add).toHaveLength(2);
});

it('rents nothing for a port that a daemon will hold on every new node', () => {
  const all = nodes([units(1, { daemon: true, ...port(1) })]);
  const result = plan({ maxContainerCount: 10, templates: [RENTED] }, all, { pending: [{ id: 'proxy', ...port(1) }] });
  expect(result).toMatchObject({ add: [], unplaceable: ['proxy'] });
});

it('leaves the one node that a choosy unit can use to that unit', () => {
  const pending = [...units(1), ...units(1, { selector: { disk: 'ssd' } })];
  expect(plan({ maxContainerCount: 1 }, [node('n1', 0, labelled), node('n2')], { pending }).reasons[0]?.code).toBe(
    'enough-room',
  );
});
