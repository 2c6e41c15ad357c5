import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { Plan } from '../../../src/model/plan.js';
import { parseRule } from '../../../src/model/rule.js';
import type { Node, Snapshot, Unit } from '../../../src/model/snapshot.js';
import { scaling } from '../../../src/scaler/act/from-plan.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { applied, counts, GIB, node, nodes, NOTHING, plan, said, snapshot, units } from './builders.js';

const SIZE = { cpu: 4, memory: 8 * GIB };
const RULE = { targetUsage: { cpu: '50%', memory: '80%' }, templates: [{ iaas: 'cloud', ...SIZE }] };

/** Units that reserve nothing, and use these cores. */
const burning = (...cores: number[]): Unit[] => cores.flatMap((cpu) => units(1, { used: { cpu, memory: GIB / 8 } }));
const holding = (...gib: number[]): Unit[] => gib.flatMap((size) => units(1, { used: { cpu: 0, memory: size * GIB } }));

describe('the rule', () => {
  it.each([
    [{ cpu: '70%' }, { cpu: 0.7 }],
    [
      { cpu: 0.7, memory: '82.5%' },
      { cpu: 0.7, memory: 0.825 },
    ],
  ])('reads %j', (targetUsage, read) => expect(parseRule({ targetUsage }).targetUsage).toEqual(read));

  it.each([
    [{}, 'targetUsage needs cpu or memory'],
    [{ cpu: 70 }, 'targetUsage.cpu must be a share from 1% to 100%, such as "70%"'],
    [{ cpu: '0%' }, 'targetUsage.cpu must be a share from 1%'],
    [{ memory: '4Gi' }, 'targetUsage.memory must be a share'],
    [{ cpus: '70%' }, 'did you mean "cpu"?'],
  ])('refuses %j', (targetUsage, message) => expect(() => parseRule({ targetUsage })).toThrow(message));
});

describe('growth', () => {
  it('leaves a node that is just at its target, with no spare', () => {
    expect(counts(plan(RULE, nodes([burning(1, 1)], SIZE)))).toEqual(NOTHING);
    expect(counts(plan(RULE, nodes([holding(3.2, 3.2)], SIZE)))).toEqual(NOTHING);
    const thirds = { ...RULE, targetUsage: { cpu: '70%' } };
    expect(counts(plan(thirds, nodes([burning(1.4, 0.7, 0.7)], SIZE)))).toEqual(NOTHING);
  });

  it.each([
    ['CPU', burning(1, 1, 1, 1, 1), 2],
    ['memory', holding(3, 3, 1), 1],
  ])('rents for what a node uses beyond its target of %s', (_, held, add) => {
    const planned = plan(RULE, nodes([held], SIZE));
    expect(counts(planned)).toEqual({ ...NOTHING, add });
    expect(said(planned, 'no-room')).toMatch(/\(using .*on nodes over their limit/);
  });

  it('moves the excess to a node that has room, and rents nothing', () => {
    const held = burning(1, 0.9, 0.2, 0.1);
    const planned = plan(RULE, nodes([held, burning(1.5)], SIZE));
    expect(planned.add).toEqual([]);
    expect(planned.moves).toEqual([{ unit: held[2].id, from: 'n1', to: 'n2' }]);
  });

  it('rents where a node short of CPU and one short of memory could only swap units', () => {
    expect(counts(plan(RULE, nodes([burning(1.5, 1), holding(4, 3)], SIZE))).add).toBe(1);
  });

  it('sizes a unit by its reservation where that is more than its use', () => {
    const idle = (count: number) => units(count, { cpu: 2, used: { cpu: 0.01, memory: 1 } });
    expect(counts(plan(RULE, nodes([idle(2)], SIZE), { pending: units(1, { cpu: 2 }) })).add).toBe(1);
    expect(counts(plan(RULE, nodes([idle(2), idle(1)], SIZE)))).toEqual(NOTHING);
  });

  it('counts what daemons use, on new nodes too', () => {
    const held = [...units(1, { daemon: true, used: { cpu: 1, memory: 1 } }), ...burning(1, 1, 1)];
    expect(counts(plan(RULE, nodes([held], SIZE))).add).toBe(2);
  });

  it.each([
    ['they are pinned', { pinned: true }, {}, {}],
    ['poolscale.rebalance=true', { rebalance: false }, {}, {}],
    ['preventRebalance is set', {}, { preventRebalance: true }, {}],
    ['moves units only in a drain', {}, {}, { holds: { rebalance: 'It moves units only in a drain.' } }],
  ])('rents nothing for units that would not go there: %s', (cause, traits, rule, rest) => {
    const held = burning(1, 1, 1).map((unit) => ({ ...unit, ...traits }));
    const planned = plan({ ...RULE, ...rule }, nodes([held], SIZE), rest);
    expect(counts(planned)).toEqual(NOTHING);
    expect(said(planned, 'overflow-stays')).toContain('over targetUsage');
    expect(said(planned, 'overflow-stays')).toContain(cause);
  });

  it('rents nothing for one unit that is over the target of any node', () => {
    const planned = plan(RULE, nodes([burning(3)], SIZE));
    expect(counts(planned)).toEqual(NOTHING);
    expect(said(planned, 'unplaceable')).toContain('using 3 CPU');
  });

  it('goes by neither measure that has no target, but never overfills a node with it', () => {
    const rule = { ...RULE, targetUsage: { cpu: '50%' } };
    expect(counts(plan(rule, nodes([holding(4, 3.9)], SIZE)))).toEqual(NOTHING);
    expect(counts(plan(rule, nodes([holding(5), holding(5)], SIZE)))).toEqual(NOTHING);
    expect(counts(plan(rule, nodes([holding(4), holding(4)], SIZE))).remove).toBe(1);
  });

  it('holds a count and a memory ratio beside it', () => {
    const quiet = burning(0.1, 0.1, 0.1);
    expect(counts(plan({ ...RULE, maxContainerCount: 2 }, nodes([quiet], SIZE))).add).toBe(1);
    expect(counts(plan({ ...RULE, maxContainerCount: 9 }, nodes([burning(1, 1, 1)], SIZE))).add).toBe(1);
    const reserving = quiet.map((unit) => ({ ...unit, memory: 2 * GIB }));
    expect(counts(plan({ ...RULE, maxMemoryRatio: 0.5 }, nodes([reserving], SIZE))).add).toBe(1);
    // The target is a share of the whole node, not of the ratio.
    expect(counts(plan({ ...RULE, maxMemoryRatio: 0.5 }, nodes([holding(3, 3)], SIZE))).add).toBe(0);
    expect(counts(plan({ ...RULE, maxMemoryRatio: 2 }, nodes([holding(3.5, 3.5)], SIZE))).add).toBe(1);
  });

  it("needs the nodes' CPU, and rents one node at a time while a template's is unknown", () => {
    expect(() => plan(RULE, nodes([burning(1)], { memory: GIB }))).toThrow("targetUsage needs the nodes' CPU");
    const planned = plan({ ...RULE, minNodes: 0, templates: [{ iaas: 'cloud', memory: GIB }] }, [], {
      pending: units(3, { memory: GIB }),
    });
    expect(planned.add).toHaveLength(1);
    expect(said(planned, 'size-unknown')).toContain('set cpu in the template');
  });
});

describe('shrinking', () => {
  it('removes as many nodes as the use allows', () => {
    const planned = plan(RULE, nodes([burning(0.5), burning(0.5), burning(0.5), burning(0.5)], SIZE));
    expect(counts(planned)).toEqual({ add: 0, remove: 3, moves: 3 });
    expect(counts(plan(RULE, nodes([burning(1.1), burning(1)], SIZE)))).toEqual(NOTHING);
  });

  it.each([
    ['no reading', {}],
    ['a reading of nothing but zeros', { used: { cpu: 0, memory: 0 } }],
    ['no reading of CPU', { used: { memory: GIB } }],
    ['only memory reserved', { memory: GIB }],
  ])('keeps the node of a unit with %s, and moves nothing to it', (_, traits) => {
    const planned = plan(RULE, nodes([units(1, traits), burning(0.1)], SIZE));
    expect(counts(planned)).toEqual(NOTHING);
    expect(said(planned, 'kept-unmeasured')).toContain('n1 runs u');
    expect(said(planned, 'usage-unknown')).toContain('1 unit');
  });

  it('names what is not reserved, and does not give that as the cause of growth', () => {
    const planned = plan({ ...RULE, minNodes: 2 }, nodes([units(1, { cpu: 1 })], SIZE));
    expect(said(planned, 'usage-unknown')).toContain('no reservation of memory for 1 unit');
    expect(scaling('add', planned, {}).reasons[0].message).toContain('below minNodes 2');
  });

  it('goes by the reservation of a unit that is not measured', () => {
    const reserving = () => units(1, { cpu: 1, memory: GIB });
    expect(counts(plan(RULE, nodes([reserving(), reserving()], SIZE))).remove).toBe(1);
  });

  it('restarts no unit just to even out the numbers', () => {
    const pool = nodes([burning(...Array(12).fill(0.15)), burning(1)], SIZE);
    expect(counts(plan(RULE, pool))).toEqual(NOTHING);
    expect(plan({ ...RULE, maxContainerCount: 12 }, pool).moves).not.toEqual([]);
  });
});

describe('properties', () => {
  const RUNS = { numRuns: 300, seed: 14 };
  const share = fc.integer({ min: 40, max: 100 });
  const unit = fc.record({
    used: fc.record({
      cpu: fc.integer({ min: 0, max: 150 }).map((n) => n / 100),
      memory: fc.integer({ min: 1, max: 3 * GIB }),
    }),
    cpu: fc.constantFrom(undefined, undefined, 0.5),
    memory: fc.constantFrom(undefined, undefined, GIB),
    pinned: fc.nat(19).map((n) => n === 0),
  });
  const pools = fc
    .record({
      cpu: share,
      memory: share,
      held: fc.array(fc.record({ held: fc.array(unit, { maxLength: 6 }), scale: fc.constantFrom(1, 1, 2) }), {
        minLength: 1,
        maxLength: 7,
      }),
    })
    .map(({ cpu, memory, held }) =>
      snapshot(
        { ...RULE, targetUsage: { cpu: `${cpu}%`, memory: `${memory}%` } },
        held.map(({ held, scale }, index) =>
          node(
            `n${index}`,
            held.flatMap((traits) => units(1, traits)),
            { cpu: SIZE.cpu * scale, memory: SIZE.memory * scale },
          ),
        ),
      ),
    );

  const isOver = ({ rule }: Snapshot, each: Node) =>
    (['cpu', 'memory'] as const).some((what) => {
      const used = (each.units ?? []).reduce((total, { used }) => total + (used?.[what] ?? 0), 0);
      return used > (each[what] ?? 0) * (rule.targetUsage?.[what] ?? 1) * (1 + 1e-6);
    });
  const joined = (before: Snapshot, planned: Plan): Snapshot => {
    const after = applied(before, planned);
    return { ...after, nodes: after.nodes.map((each) => (each.state ? node(each.id, [], SIZE) : each)) };
  };

  it('neither a removal nor a move puts a node over its target', () => {
    let removals = 0;
    fc.assert(
      fc.property(pools, (before) => {
        const planned = planPool(before);
        removals += Number(planned.remove.length > 0 && planned.moves.length > 0);
        const targets = new Set(planned.moves.map(({ to }) => to));
        expect(applied(before, planned).nodes.filter((each) => targets.has(each.id) && isOver(before, each))).toEqual(
          [],
        );
      }),
      RUNS,
    );
    expect(removals).toBeGreaterThan(30);
  });

  it('a steady load settles, with no node over its target but for pinned units, and never grows after shrinking', () => {
    fc.assert(
      fc.property(pools, (start) => {
        let [pool, hasShrunk] = [start, false];
        for (let pass = 0; ; pass++) {
          const planned = planPool(pool);
          if (Object.values(counts(planned)).every((count) => count === 0)) break;
          expect(pass).toBeLessThan(12);
          expect(hasShrunk && planned.add.length > 0).toBe(false);
          hasShrunk ||= planned.remove.length > 0;
          pool = joined(pool, planned);
        }
        const over = pool.nodes.filter((each) => isOver(pool, each));
        expect(over.filter((each) => !each.units?.some(({ pinned }) => pinned))).toEqual([]);
      }),
      RUNS,
    );
  });
});
