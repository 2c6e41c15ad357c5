import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { Move, Plan } from '../../../src/model/plan.js';
import type { Node, Snapshot, Unit } from '../../../src/model/snapshot.js';
import { movesOf } from '../../../src/scaler/plan/foresee.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { planDrain } from '../../../src/scaler/plan/shrink/evacuation.js';
import { evenPools, pools, reorderedPools } from './arbitraries.js';
import { applied, counts } from './builders.js';

const RUNS = { seed: Number(process.env.PLAN_SEED ?? 1), numRuns: Number(process.env.PLAN_RUNS ?? 300) };

/** Checks the plans that `applies` picks, and that the generator made some. */
function forPlans(applies: (plan: Plan) => boolean, check: (pool: Snapshot, plan: Plan) => void, from = pools): void {
  let checked = 0;
  const property = fc.property(from, (pool) => {
    const plan = planPool(pool);
    if (!applies(plan)) return;
    checked++;
    check(pool, plan);
  });
  fc.assert(property, RUNS);
  expect(checked).toBeGreaterThan(RUNS.numRuns / 100);
}

const always = () => true;
const isIdle = ({ add, remove, restore, moves }: Plan) => [add, remove, restore, moves].flat().length === 0;
/** The one removal whose purpose is that a node is rented after it. */
const makesWay = ({ reasons }: Plan) => reasons.some(({ code }) => code === 'make-way');
const isReady = (node: Node) => (node.state ?? 'ready') === 'ready';
const total = (units: Unit[], key: 'memory' | 'cpu') => units.reduce((sum, unit) => sum + (unit[key] ?? 0), 0);
const nodeOf = (pool: Snapshot, id: string) => pool.nodes.find((node) => node.id === id) as Node;

function expectMovesToFit(pool: Snapshot, moves: Move[], remove: string[]): void {
  const after = applied(pool, { ...planPool(pool), add: [], restore: [], moves, remove });
  const { maxContainerCount, maxMemoryRatio = 1 } = pool.rule;
  expect(new Set(moves.map((move) => move.unit)).size).toBe(moves.length);
  for (const move of moves) {
    const unit = nodeOf(pool, move.from).units?.find(({ id }) => id === move.unit) as Unit;
    const target = nodeOf(after, move.to);
    const held = target.units as Unit[];
    expect(unit.pinned ?? unit.daemon).toBeUndefined();
    expect(isReady(target)).toBe(true);
    expect(target.labels).toMatchObject(unit.selector ?? {});
    expect(held.filter((each) => !each.daemon).length).toBeLessThanOrEqual(maxContainerCount ?? Infinity);
    expect(total(held, 'memory')).toBeLessThanOrEqual((target.memory as number) * maxMemoryRatio);
    expect(total(held, 'cpu')).toBeLessThanOrEqual((target.cpu as number) + 1e-6);
    if (unit.claims) expect(held.filter((each) => each.claims)).toHaveLength(1);
  }
  for (const id of remove) {
    const { units, metadata, keep } = nodeOf(pool, id);
    expect([metadata?.iaas, keep]).toEqual(['cloud', undefined]);
    expect(units?.filter((unit) => !unit.daemon && !moves.some((move) => move.unit === unit.id)) ?? []).toEqual([]);
  }
}

describe('every plan', () => {
  it('moves units only between ready nodes, to where they fit, and strands none', () => {
    forPlans(always, (pool, { moves, remove }) => {
      expectMovesToFit(pool, moves, remove);
      expect([...remove, ...moves.map(({ from }) => from)].filter((id) => !isReady(nodeOf(pool, id)))).toEqual([]);
    });
  });

  it('keeps the limits, and never both grows and shrinks', () => {
    forPlans(always, ({ nodes, rule }, { add, remove, restore, moves }) => {
      if (add.length > 0) expect(nodes.length + add.length).toBeLessThanOrEqual(rule.maxNodes);
      if (nodes.some((node) => isReady(node) && node.units === null)) expect([...remove, ...moves]).toEqual([]);
      if (remove.length === 0) return;
      const supply = nodes.filter((node) => isReady(node) || node.state === 'booting').length;
      const draining = nodes.filter((node) => node.state === 'draining').length;
      const limit = rule.maxRemoveAtOnce;
      const atOnce = typeof limit === 'number' ? limit : Math.max(1, (nodes.length * parseInt(limit)) / 100);
      expect([...add, ...restore]).toEqual([]);
      expect(supply - remove.length).toBeGreaterThanOrEqual(rule.minNodes);
      expect(remove.length + draining).toBeLessThanOrEqual(atOnce);
    });
  });

  it('gives a few short reasons and leaves its input alone', () => {
    forPlans(always, (pool, { reasons }) => {
      expect(reasons.length).toBeGreaterThan(0);
      expect(reasons.length).toBeLessThan(30);
      for (const { message } of reasons) expect(message).not.toMatch(/undefined|NaN|Infinity|.{700}/);
      expect(planPool(deepFreeze(pool)).reasons).toEqual(reasons);
    });
  });

  it('has the same counts whatever the order of nodes and units', () => {
    const summary = (plan: Plan) => [counts(plan), plan.restore.length, plan.unplaceable.toSorted(), plan.surplus];
    const property = fc.property(reorderedPools, ([pool, reordered]) => {
      expect(summary(planPool(reordered))).toEqual(summary(planPool(pool)));
    });
    fc.assert(property, RUNS);
  });

  it('reports a surplus while a timer runs just when it would remove without the timer', () => {
    forPlans(always, (pool, plan) => {
      const waiting = planPool({ ...pool, rule: { ...pool.rule, scaleDownAfter: 600 } });
      expect([waiting.surplus, waiting.remove]).toEqual([plan.surplus, []]);
      if (pool.nodes.every((node) => node.state !== 'draining')) expect(plan.surplus).toBe(plan.remove.length > 0);
    });
  });
});

describe('the pass after a plan', () => {
  it('rents nothing more while the new nodes boot', () => {
    forPlans(
      ({ add }) => add.length > 0,
      (pool, plan) => expect(planPool(applied(pool, plan)).add).toEqual([]),
    );
  });

  it('keeps the new nodes once they have joined, where nodes and units are each of one size', () => {
    forPlans(
      ({ add, restore }) => add.length > 0 && restore.length === 0,
      (pool, plan) => expect(planPool(joined(pool, plan)).remove).toEqual([]),
      evenPools,
    );
  });

  // With mixed sizes, new room can let running units be packed more tightly, so one removal may follow growth.
  it('comes to rest, and never adds once it has removed', () => {
    forPlans(
      (plan) => !isIdle(plan),
      (start, first) => {
        let [pool, plan, hasRemoved] = [start, first, false];
        for (let pass = 0; pass < 20 && !isIdle(plan); pass++) {
          if (hasRemoved) expect(plan).toMatchObject({ add: [], restore: [] });
          hasRemoved ||= plan.remove.length > 0 && !makesWay(plan);
          pool = joined(pool, plan);
          plan = planPool(pool);
        }
        expect(isIdle(plan)).toBe(true);
      },
    );
  });

  it('neither adds nor restores after a removal, during the drain or after it', () => {
    forPlans(
      (plan) => plan.remove.length > 0 && !makesWay(plan),
      (pool, plan) => {
        expect(planPool(applied(pool, plan))).toMatchObject({ add: [], restore: [] });
        expect(planPool(whileDraining(pool, plan))).toMatchObject({ add: [], restore: [] });
      },
    );
  });

  it('makes way only with nodes that hold no work, and does not put them back', () => {
    forPlans(always, (pool, plan) => {
      if (!makesWay(plan)) return;
      const victims = plan.remove.map((id) => nodeOf(pool, id));
      expect(victims.flatMap(({ units }) => units?.filter((unit) => !unit.daemon))).toEqual([]);
      expect(planPool(whileDraining(pool, plan)).restore).toEqual([]);
    });
  });

  it('does not drain again a node that was restored', () => {
    forPlans(
      ({ restore }) => restore.length > 0,
      (pool, plan) => {
        const { remove } = planPool(applied(pool, plan));
        expect(remove.filter((id) => plan.restore.includes(id))).toEqual([]);
      },
    );
  });

  it('neither rents nor moves a unit back after a rebalance', () => {
    forPlans(
      ({ moves, remove }) => moves.length > 0 && remove.length === 0,
      (pool, plan) => {
        const next = planPool(applied(pool, plan));
        const isBack = ({ unit, to }: Move) => plan.moves.some((move) => move.unit === unit && move.from === to);
        expect(next.add).toEqual([]);
        if (next.remove.length === 0) expect(next.moves.filter(isBack)).toEqual([]);
      },
    );
  });
});

it("an operator's drain fits, whichever node it names", () => {
  let allowed = 0;
  const property = fc.property(pools, fc.nat(5), (pool, index) => {
    const outcome = planDrain(pool, [`n${index}`]);
    if ('blocked' in outcome) return;
    allowed++;
    expectMovesToFit(pool, movesOf(outcome.transfers), [`n${index}`]);
  });
  fc.assert(property, RUNS);
  expect(allowed).toBeGreaterThan(RUNS.numRuns / 10);
});

function deepFreeze<Value>(value: Value): Value {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

function whileDraining(pool: Snapshot, { remove, moves }: Plan): Snapshot {
  const heading = (unit: Unit) => ({ ...unit, movingTo: moves.find((move) => move.unit === unit.id)?.to });
  const drained = (node: Node): Node => ({
    ...node,
    state: 'draining',
    leaving: 'surplus',
    units: node.units?.map(heading),
  });
  return { ...pool, nodes: pool.nodes.map((node) => (remove.includes(node.id) ? drained(node) : node)) };
}

let joinedSoFar = 0;

/** The new nodes are ready, and run the units that they were rented for. */
function joined(pool: Snapshot, plan: Plan): Snapshot {
  const old = applied(pool, { ...plan, add: [] });
  const daemon = pool.nodes.flatMap((node) => node.units ?? []).find((unit) => unit.daemon);
  const fresh = plan.add.map(({ metadata, units = [] }): Node => {
    const id = `new${++joinedSoFar}`;
    const template = pool.rule.templates?.find(({ type }) => type === metadata.type);
    const { memory, cpu, labels } =
      template ?? (pool.nodes.find((node) => node.metadata?.type === metadata.type) as Node);
    const held = pool.pending?.filter((unit) => units.includes(unit.id)) ?? [];
    return {
      id: id,
      metadata,
      memory,
      cpu,
      labels,
      units: daemon ? [...held, { ...daemon, id: `${id}-agent` }] : held,
    };
  });
  const placed = plan.add.flatMap(({ units = [] }) => units);
  return { ...old, nodes: [...old.nodes, ...fresh], pending: pool.pending?.filter(({ id }) => !placed.includes(id)) };
}
