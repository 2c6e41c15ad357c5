import type { Plan } from '../../../src/model/plan.js';
import { parseRule, type RuleInput } from '../../../src/model/rule.js';
import type { Node, Snapshot, Unit } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';

export const GIB = 2 ** 30;
export const RENTED = { iaas: 'cloud' };

let serial = 0;

export function units(count: number, fields: Partial<Unit> = {}): Unit[] {
  return Array.from({ length: count }, () => ({ id: `u${String(++serial).padStart(6, '0')}`, ...fields }));
}

/** One unit of each size, in GiB. */
export function sized(...sizes: number[]): Unit[] {
  return sizes.flatMap((size) => units(1, { memory: size * GIB }));
}

export function node(id: string, held: Unit[] | number | null = 0, fields: Partial<Node> = {}): Node {
  return { id, metadata: RENTED, units: typeof held === 'number' ? units(held) : held, ...fields };
}

/** Nodes `n1`, `n2`, … that hold these units, or this many. */
export function nodes(held: (Unit[] | number | null)[], fields: Partial<Node> = {}): Node[] {
  return held.map((each, index) => node(`n${index + 1}`, each, fields));
}

export function inZone(zone: string): Partial<Node> {
  return { metadata: { ...RENTED, zone } };
}

type Rest = Partial<Omit<Snapshot, 'rule' | 'nodes'>>;

/** Unless the rule says otherwise, no timer or batch limit holds a removal back. */
export function snapshot(rule: RuleInput, all: Node[], rest: Rest = {}): Snapshot {
  const unhindered = { scaleDownAfter: 0, maxRemoveAtOnce: '100%', maxNodes: 1000 };
  return { pool: 'web', rule: parseRule({ ...unhindered, ...rule }), nodes: all, ...rest };
}

export function plan(rule: RuleInput, all: Node[], rest: Rest = {}): Plan {
  return planPool(snapshot(rule, all, rest));
}

export function counts({ add, remove, moves }: Plan) {
  return { add: add.length, remove: remove.length, moves: moves.length };
}

export const NOTHING = { add: 0, remove: 0, moves: 0 };

export function said({ reasons }: Plan, code: string): string | undefined {
  return reasons.find((reason) => reason.code === code)?.message;
}

/** The pool once the plan's moves, removals and restores are done and its new nodes are booting. */
export function applied(before: Snapshot, { add, remove, restore, moves }: Plan): Snapshot {
  const all = new Map(before.nodes.flatMap((each) => each.units ?? []).map((unit) => [unit.id, unit]));
  const moved = new Set(moves.map((move) => move.unit));
  const staying = before.nodes
    .filter(({ id }) => !remove.includes(id))
    .map((each): Node => {
      if (restore.includes(each.id)) {
        const held = each.units?.map((unit) => ({ ...unit, movingTo: undefined }));
        return { ...each, state: 'ready', leaving: undefined, units: held };
      }
      const arrived = moves.filter(({ to }) => to === each.id).map(({ unit }) => all.get(unit) as Unit);
      return each.units === null
        ? each
        : { ...each, units: [...(each.units ?? []).filter(({ id }) => !moved.has(id)), ...arrived] };
    });
  const booting = add.map(({ metadata, template }): Node => {
    const labels = template === undefined ? undefined : before.rule.templates?.[template]?.labels;
    return { id: `new${++serial}`, state: 'booting', metadata, labels };
  });
  return { ...before, nodes: [...staying, ...booting] };
}

export function loads(pool: Snapshot): number[] {
  return pool.nodes.map((each) => each.units?.filter((unit) => !unit.daemon).length ?? 0);
}
