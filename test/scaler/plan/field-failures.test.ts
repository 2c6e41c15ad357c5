import { expect, it } from 'vitest';
import type { Node } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { applied, counts, GIB, node, nodes, NOTHING, plan, RENTED, said, sized, snapshot, units } from './builders.js';

const minute = (count: number) => new Date(Date.UTC(2027, 0, 4, 9, count)).toISOString();
const cpus = (...amounts: number[]) => amounts.flatMap((cpu) => units(1, { cpu }));

it('grows once for a job that comes every five minutes, and shrinks only after a whole quiet period', () => {
  const rule = { maxContainerCount: 2, scaleDownAfter: '10m' };
  let all = nodes([...Array<number>(14).fill(2), 1]);
  let surplusSince: string | undefined;
  const actions: string[] = [];
  for (let at = 0; at < 60; at++) {
    const pending = at % 5 === 0 && at <= 30 ? units(2) : [];
    const result = plan(rule, all, { pending, now: minute(at), surplusSince });
    surplusSince = result.surplus ? (surplusSince ?? minute(at)) : undefined;
    actions.push(...result.add.map(() => `add at ${at}`), ...result.remove.map(() => `remove at ${at}`));
    all = [...all.filter(({ id }) => !result.remove.includes(id)), ...result.add.map(() => node(`new${at}`))];
  }
  expect(actions).toEqual(['add at 0', 'remove at 41']);
});

it('removes one of three nodes whose units fit singly but not together, also while that one drains', () => {
  const rule = { maxContainerCount: 100 };
  const all = nodes([cpus(1.5), cpus(1.5), cpus(1.5)], { cpu: 4 });
  expect(plan(rule, all).remove).toEqual(['n1']);
  const draining = all.map((each, index): Node => (index ? each : { ...each, state: 'draining', leaving: 'surplus' }));
  expect(plan(rule, draining)).toMatchObject({ remove: [], restore: [], add: [] });
});

it('buys one machine for a waiting unit, while it boots and while it is ready but still empty', () => {
  const pool = snapshot({ maxContainerCount: 1 }, nodes([1]), { pending: units(1) });
  const first = planPool(pool);
  const booting = planPool(applied(pool, first));
  expect([first.add.length, counts(booting)]).toEqual([1, NOTHING]);
  expect(said(booting, 'booting')).toContain('1 waiting unit');
  expect(counts(planPool({ ...pool, nodes: nodes([1, 0]) }))).toEqual(NOTHING);
});

it.each([
  ['surplus', ['d'], 0],
  ['repair', [], 1],
  ['age', [], 1],
  ['operator', [], 1],
] as const)(
  'buys nothing for a drain as %s alone, and when load returns restores %j and rents %i',
  (leaving, restore, added) => {
    const all = [...nodes([4, 4, 4, 3, 2]), node('d', 2, { state: 'draining', leaving })];
    expect(plan({ maxContainerCount: 4 }, all)).toMatchObject({ add: [], restore: [] });
    const result = plan({ maxContainerCount: 4 }, all, { pending: units(3) });
    expect([result.restore, result.add.length]).toEqual([restore, added]);
  },
);

it.each([{ rebalance: false }, { pinned: true }])(
  'rents nothing for an overflow that cannot move, and does not return an empty node, with units %j',
  (fields) => {
    const full = () => units(9, { memory: GIB, ...fields });
    const size = { memory: 10 * GIB };
    const overfull = plan({ maxMemoryRatio: 0.8 }, nodes([full(), full()], size));
    expect(counts(overfull)).toEqual(NOTHING);
    expect(overfull.reasons.map(({ code }) => code)).toContain('overflow-stays');
    expect(counts(plan({ maxMemoryRatio: 0.8 }, nodes([full(), full(), 0], size)))).toEqual(NOTHING);
  },
);

it('orders a node from its template where there is none to copy', () => {
  const rule = { maxContainerCount: 10, minNodes: 0, templates: [{ ...RENTED, cpu: 2, labels: { role: 'batch' } }] };
  const pending = [{ id: 'job', cpu: 1, selector: { role: 'batch' } }];
  for (const all of [[], [node('by-hand', 0, { metadata: undefined })]]) {
    expect(plan(rule, all, { pending }).add).toEqual([{ metadata: RENTED, template: 0, units: ['job'] }]);
  }
});

it('leaves room for daemons on new and booting nodes, and takes a node with only daemons for empty', () => {
  const templates = [16, 32].map((cpu) => ({ ...RENTED, type: `c${cpu}`, cpu }));
  const rule = { maxContainerCount: 10, templates };
  const small = { metadata: { ...RENTED, type: 'c16' }, cpu: 16 };
  const all = nodes([units(3, { daemon: true, cpu: 0.5 }), units(3, { daemon: true, cpu: 0.5 })], small);
  const booting = node('new', 0, { ...small, state: 'booting' });
  expect(plan(rule, [...all, booting], { pending: cpus(15) }).add).toMatchObject([{ metadata: { type: 'c32' } }]);
  expect(counts(plan(rule, all))).toEqual({ add: 0, remove: 1, moves: 0 });
});

it('buys nothing for work that fits nowhere, and still scales for the rest', () => {
  const rule = { maxMemoryRatio: 1, templates: [{ ...RENTED, memory: '32Gi' }] };
  const result = plan(rule, [], { pending: [{ id: 'huge', memory: 64 * GIB }, ...sized(1)] });
  expect([result.add.length, result.unplaceable]).toEqual([1, ['huge']]);
  expect(said(result, 'unplaceable')).toMatch(/huge \(64 GiB\).*offers 32 GiB/);
});

it('stops buying for a unit that two new nodes with room have turned down', () => {
  const refused = (...refusedBy: string[]) =>
    plan({ maxContainerCount: 1 }, nodes([1, 0]), { pending: [{ id: 'odd', refusedBy }] });
  expect(refused('n2').add).toHaveLength(1);
  expect(refused('n2', 'n3')).toMatchObject({ add: [], unplaceable: ['odd'] });
  expect(said(refused('n2', 'n3'), 'refused')).toContain('odd');
});

it('grows where the free room is of the wrong kind, or split over nodes', () => {
  const templates = ['amd64', 'arm64'].map((arch) => ({ ...RENTED, type: arch, cpu: 8, labels: { arch } }));
  const rule = { maxContainerCount: 100, templates };
  const amd = { cpu: 8, labels: { arch: 'amd64' } };
  const armJob = units(1, { cpu: 1, selector: { arch: 'arm64' } });
  expect(plan(rule, nodes([0], amd), { pending: armJob }).add).toMatchObject([{ template: 1 }]);
  expect(plan(rule, nodes([cpus(7), cpus(7), cpus(7), cpus(7)], amd), { pending: cpus(2) }).add).toHaveLength(1);
});

it('removes and moves nothing after a failed read, says why, and still grows for waiting work', () => {
  const all = [...nodes([9, 0, 0, 0]), node('mute', null, { problem: 'timed out' })];
  const result = plan({ maxContainerCount: 10 }, all);
  expect([counts(result), result.surplus]).toEqual([NOTHING, false]);
  expect(said(result, 'units-unknown')).toContain('mute: timed out');
  expect(plan({ maxContainerCount: 10 }, all, { pending: units(32) }).add).toHaveLength(1);
});
