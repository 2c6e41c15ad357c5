import type { Constraint } from '../../../model/matching.js';
import { asked } from '../../../model/numbers.js';
import type { Rule } from '../../../model/rule.js';
import { isTied, type Node, type Unit } from '../../../model/snapshot.js';
import { lazy, remember, Tally } from '../../../util/collections.js';
import { type Repulsions, repulsionsAmong, type Ties, tiesOf } from './ties.js';
import { cpuOf, memoryOf } from './usage.js';

type Amounts = [name: string, amount: number][];

/** What a unit asks of a node besides memory, CPU and a slot. */
interface Extras {
  key: string;
  constraint: Constraint;
  resources: Amounts | undefined;
  claims: Amounts | undefined;
  refusedBy: string[] | undefined;
  ties: Ties | undefined;
  /** It has fewer nodes to choose from than a plain unit. */
  choosy: boolean;
}

/** All that decides where a unit fits. Units that are alike share one object. */
export interface Shape extends Extras {
  memory: number;
  cpu: number;
}

interface Family {
  extras: Extras;
  byMemoryAndCpu: Map<number, Map<number, Shape>>;
}

const PLAIN: Extras = {
  key: '',
  constraint: {},
  resources: undefined,
  claims: undefined,
  refusedBy: undefined,
  ties: undefined,
  choosy: false,
};

/** Fits wherever a slot is free. */
export const ANYTHING = shapeOf({ ...PLAIN, constraint: { tolerations: [{}] } }, 0, 0);

/** The id of each node that is yet to be rented from this template. */
export function newNodeId(template: number): string {
  return `\0template ${template}`;
}

/** Gives each unit its shape. */
export class Shapes {
  private readonly plain: Family = { extras: PLAIN, byMemoryAndCpu: new Map() };
  private readonly families = new Map<string, Family>();
  private readonly constraints = new Map<string, Constraint>();
  private readonly holders: () => Tally<string>;
  private readonly repulsions: () => Repulsions;
  /** By app. Its units mostly share their very objects, which spares working out a key for each. */
  private readonly latest = new Map<string | undefined, { unit: Unit; family: Family }>();

  constructor(
    private readonly rule: Rule,
    nodes: readonly Node[],
    pending: readonly Unit[],
    neighbours: readonly Node[] = [],
  ) {
    this.repulsions = lazy(() =>
      repulsionsAmong([pending, ...[...nodes, ...neighbours].map(({ units }) => units ?? [])]),
    );
    this.holders = lazy(() => new Tally([...nodes.flatMap(claimsOn), ...claimsOf(pending)]));
  }

  of(unit: Unit): Shape {
    const isPlain = !(
      unit.selector ??
      unit.affinity ??
      unit.tolerations ??
      unit.resources ??
      unit.claims ??
      unit.refusedBy ??
      unit.barredFrom ??
      unit.memberOf ??
      unit.spread ??
      unit.near ??
      unit.apart
    );
    const { extras, byMemoryAndCpu } = isPlain ? this.plain : this.familyOf(unit);
    const memory = memoryOf(unit, this.rule);
    const cpu = asked(cpuOf(unit, this.rule));
    let byCpu = byMemoryAndCpu.get(memory);
    if (!byCpu) byMemoryAndCpu.set(memory, (byCpu = new Map<number, Shape>()));
    let shape = byCpu.get(cpu);
    if (!shape) byCpu.set(cpu, (shape = shapeOf(extras, memory, cpu)));
    return shape;
  }

  private familyOf(unit: Unit): Family {
    const latest = this.latest.get(unit.app);
    if (latest && sharesExtras(latest.unit, unit)) return latest.family;
    const family = this.findFamily(unit);
    this.latest.set(unit.app, { unit, family });
    return family;
  }

  private findFamily(unit: Unit): Family {
    const selector = unit.selector && Object.keys(unit.selector).length > 0 ? unit.selector : undefined;
    const affinity = some(unit.affinity);
    const tolerations = some(unit.tolerations);
    const refusedBy = some([...(unit.refusedBy ?? []), ...(unit.barredFrom ?? []).map(newNodeId)]);
    const resources = amounts(unit.resources, (_, amount) => amount > 0);
    // A claim that nothing else makes, such as a container's name, would give every unit a shape of its own.
    const claims = amounts(unit.claims, (name) => this.holders().of(name) > 1);
    const tied = isTied(unit) ? [unit.memberOf, unit.spread, unit.near, unit.apart] : undefined;
    const choosy = Boolean(selector ?? affinity ?? resources ?? claims ?? refusedBy ?? tied);
    if (!choosy && !tolerations) return this.plain;
    const key = JSON.stringify([selector, affinity, tolerations, resources, claims, refusedBy, ...(tied ?? [])]);
    return remember(this.families, key, () => {
      const wanted = { selector, affinity, tolerations, resourceNames: resources?.map(([name]) => name) };
      const constraint = remember(this.constraints, JSON.stringify(wanted), () => wanted);
      const measured = resources?.map(([name, amount]): Amounts[number] => [name, asked(amount)]);
      const ties = tiesOf(unit, this.repulsions);
      const extras = { key, constraint, resources: measured, claims, refusedBy, ties, choosy };
      return { extras, byMemoryAndCpu: new Map() };
    });
  }
}

function sharesExtras(a: Unit, b: Unit): boolean {
  return (
    a.selector === b.selector &&
    a.affinity === b.affinity &&
    a.tolerations === b.tolerations &&
    a.resources === b.resources &&
    a.claims === b.claims &&
    a.refusedBy === b.refusedBy &&
    a.barredFrom === b.barredFrom &&
    a.memberOf === b.memberOf &&
    a.spread === b.spread &&
    a.near === b.near &&
    a.apart === b.apart
  );
}

function shapeOf(
  { key, constraint, resources, claims, refusedBy, ties, choosy }: Extras,
  memory: number,
  cpu: number,
): Shape {
  return { key, constraint, resources, claims, refusedBy, ties, choosy, memory, cpu };
}

function some<Item>(list: Item[] | undefined): Item[] | undefined {
  return list?.length ? list : undefined;
}

function amounts(
  record: Record<string, number> | undefined,
  matters: (name: string, amount: number) => boolean,
): Amounts | undefined {
  return record && some(Object.entries(record).filter(([name, amount]) => matters(name, amount)));
}

export function claimsOf(units: readonly Unit[]): string[] {
  const names: string[] = [];
  for (const { claims } of units) for (const name in claims) names.push(name);
  return names;
}

/** Each claim that is held on the node, once for each holder. */
export function claimsOn(node: Node): string[] {
  return claimsOf(node.units ?? []).concat(node.claimed ?? []);
}
