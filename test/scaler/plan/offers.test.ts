import { describe, expect, it } from 'vitest';
import type { Plan } from '../../../src/model/plan.js';
import type { Labels, Unit } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { applied, GIB, inZone, node, nodes, plan, RENTED, said, sized, snapshot, units } from './builders.js';

const chosen = ({ add }: Plan, key: string) => add.map(({ metadata }) => metadata[key]);

describe('without templates', () => {
  it('copies the smallest group node by node, and in a tie the first seen', () => {
    const all = [
      node('x', 5, inZone('b')),
      node('a1', 1, inZone('a')),
      node('c1', 1, inZone('c')),
      node('c2', 1, inZone('c')),
    ];
    expect(chosen(plan({ maxContainerCount: 1 }, all), 'zone')).toEqual(['b', 'a', 'b', 'a']);
  });

  it('copes with crossed and missing metadata keys', () => {
    const metadata: Labels[] = [
      { zone: 'a', net: '1' },
      { net: '1', zone: 'a' },
      { zone: 'a', net: '2' },
      { zone: 'b' },
    ];
    const all = metadata.map((each, index) => node(`n${index}`, index ? 1 : 3, { metadata: { ...RENTED, ...each } }));
    const copied = plan({ maxContainerCount: 1 }, all).add.map((each) => each.metadata);
    expect(copied).toEqual([
      { ...RENTED, zone: 'a', net: '2' },
      { ...RENTED, zone: 'b' },
    ]);
  });

  it('passes over a group that is too small for the unit', () => {
    const ofType = (type: string, size: number) => ({ metadata: { ...RENTED, type }, memory: size * GIB });
    const all = [node('s', 0, ofType('small', 4)), ...nodes([sized(10), sized(10)], ofType('large', 16))];
    expect(chosen(plan({ maxMemoryRatio: 1, spareMemory: 0 }, all, { pending: sized(10) }), 'type')).toEqual(['large']);
  });

  it("does not expect a copy to have its model's own name", () => {
    const result = plan({ maxContainerCount: 1 }, nodes([1], { labels: { host: 'n1' } }), {
      pending: units(1, { selector: { host: 'n1' } }),
    });
    expect(result).toMatchObject({ add: [], unplaceable: [] });
    expect(said(result, 'cannot-grow')).toContain('host=n1');
  });

  it('says why a pool of fixed hosts does not grow', () => {
    const result = plan({ maxContainerCount: 1 }, nodes([3], { metadata: undefined }));
    expect(result.add).toEqual([]);
    expect(said(result, 'cannot-grow')).toMatch(/needs 2 more nodes.*no templates/);
  });
});

describe('with templates', () => {
  const templates = ['a', 'b', 'c'].map((zone) => ({ ...RENTED, zone, userData: 'secret' }));

  it("spreads toward the emptiest zone, then in the rule's order", () => {
    const { add } = plan({ maxContainerCount: 1, templates }, nodes([4], inZone('a')));
    expect(add).toEqual(
      [1, 2, 0].map((template) => ({ template, metadata: { ...RENTED, zone: 'abc'[template] }, units: [] })),
    );
  });

  it('skips what is unavailable', () => {
    const result = plan({ maxContainerCount: 1, minNodes: 3, templates }, [], {
      unavailable: [{ zone: 'a' }, { iaas: 'other', zone: 'b' }],
    });
    expect(chosen(result, 'zone')).toEqual(['b', 'c', 'b']);
  });

  it('takes a unit for waiting, not unplaceable, while all that fits it is unavailable', () => {
    const result = plan({ maxContainerCount: 1, templates }, [], { pending: units(1), unavailable: [RENTED] });
    expect(result).toMatchObject({ add: [], unplaceable: [] });
    expect(said(result, 'unavailable')).toContain('zone=a');
  });

  it('names the pending units that each new node is for', () => {
    const pending = ['p1', 'p2', 'p3'].map((id) => ({ id }));
    expect(plan({ maxContainerCount: 2, templates }, [], { pending }).add.map((each) => each.units)).toEqual([
      ['p1', 'p2'],
      ['p3'],
    ]);
  });

  it("gives new nodes the pool's labels beneath their template's", () => {
    const rule = { maxContainerCount: 1, templates: [{ ...RENTED, labels: { tier: 'gold' } }] };
    const pending: Unit[] = [
      { id: 'p1', selector: { pool: 'web', tier: 'gold' } },
      { id: 'p2', selector: { tier: 'iron' } },
    ];
    const result = plan(rule, [], { pending, newNodeLabels: { pool: 'web', tier: 'iron' } });
    expect(result).toMatchObject({ add: [{ units: ['p1'] }], unplaceable: ['p2'] });
  });

  it('takes a missing size from a node of the same type', () => {
    const model = node('n1', sized(4, 4), { metadata: { ...RENTED, type: 'm', zone: 'a' }, memory: 8 * GIB });
    const rule = { maxMemoryRatio: 1, templates: [{ ...RENTED, type: 'm', zone: 'b' }] };
    expect(plan(rule, [model], { pending: sized(4, 4, 4, 4, 4) }).add).toHaveLength(3);
  });

  it('rents one node at a time while its size is unknown', () => {
    const pool = snapshot({ maxMemoryRatio: 1, templates: [{ ...RENTED, cpu: 1 }] }, [], {
      pending: units(9, { memory: GIB, cpu: 1 }),
    });
    const first = planPool(pool);
    expect(first.add).toHaveLength(1);
    expect(said(first, 'size-unknown')).toContain('one at a time');
    expect(planPool(applied(pool, first)).add).toEqual([]);
  });

  it('puts a small unit beside a large one before it rents for it', () => {
    const rule = {
      maxContainerCount: 9,
      templates: [
        { ...RENTED, type: 's', memory: '4Gi', labels: { x: 'y' } },
        { ...RENTED, type: 'l', memory: '16Gi' },
      ],
    };
    const pending = [...sized(10, 3), ...units(1, { memory: 4 * GIB, selector: { x: 'y' } })];
    expect(chosen(plan(rule, [], { pending }), 'type').sort()).toEqual(['l', 's']);
  });

  it('stays at zero without work, even with spareMemory', () => {
    const rule = { maxMemoryRatio: 1, spareMemory: '1Gi', minNodes: 0, templates: [{ ...RENTED, memory: '4Gi' }] };
    expect(plan(rule, []).add).toEqual([]);
  });
});

it('a copy of a booting node is expected to get its labels', () => {
  const labels = { arch: 'amd64' };
  const booting = [node('n1', 0, { state: 'booting', labels }), node('n2', 0, { state: 'booting' })];
  expect(plan({ maxContainerCount: 1 }, booting, { pending: units(2, { selector: labels }) })).toMatchObject({
    add: [],
    unplaceable: [],
  });
  expect(plan({ maxContainerCount: 1 }, booting, { pending: units(3, { selector: labels }) }).add).toHaveLength(1);
});
