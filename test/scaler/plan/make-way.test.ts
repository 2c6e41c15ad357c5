import { expect, it } from 'vitest';
import { planPool } from '../../../src/scaler/plan/index.js';
import { applied, counts, node, NOTHING, RENTED, said, snapshot, units } from './builders.js';

const templates = ['amd64', 'arm64'].map((arch) => ({ ...RENTED, type: arch, labels: { arch }, pricePerHour: 1 }));
const amd = (id: string, load: number) =>
  node(id, load, { metadata: { ...RENTED, type: 'amd64' }, labels: { arch: 'amd64' }, pricePerHour: 1 });
const pending = units(1, { selector: { arch: 'arm64' } });
const RULE = { maxContainerCount: 4, minNodes: 0, templates };

it.each([{ maxNodes: 2 }, { maxHourlyCost: 2 }])('at %j an idle node of the wrong kind makes way, once', (limit) => {
  const full = snapshot({ ...RULE, ...limit }, [amd('a', 0), amd('b', 0)], { pending });
  const first = planPool(full);
  expect(counts(first)).toEqual({ ...NOTHING, remove: 1 });
  const second = planPool(applied(full, first));
  expect([second.remove, second.add]).toMatchObject([[], [{ template: 1 }]]);
});

it('a busy node does not', () => {
  const plan = planPool(snapshot({ ...RULE, maxNodes: 2 }, [amd('a', 1), amd('b', 1)], { pending }));
  expect(counts(plan)).toEqual(NOTHING);
});

it('an idle one waits for scaleDownAfter', () => {
  const rule = { ...RULE, maxNodes: 2, scaleDownAfter: '10m' };
  const at = (now: string) =>
    planPool(snapshot(rule, [amd('a', 0), amd('b', 3)], { pending, now, surplusSince: '2030-01-01T10:00:00Z' }));
  expect(at('2030-01-01T10:09:00Z')).toMatchObject({ remove: [], surplus: true });
  expect(at('2030-01-01T10:10:00Z').remove).toEqual(['a']);
  expect(said(at('2030-01-01T10:10:00Z'), 'make-way')).toContain('arm64');
});
