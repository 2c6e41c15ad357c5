import type { Constraint } from '../../../model/matching.js';
import { asked } from '../../../model/numbers.js';
import type { Rule } from '../../../model/rule.js';
import type { Node, Unit } from '../../../model/snapshot.js';
import { lazy, remember, Tally } from '../../../util/collections.js';
import { cpuOf, memoryOf } from './usage.js';

type Amounts = [name: string, amount: number][];

/** What a unit asks of a node besides memory, CPU and a slot. */
interface Extras {
  key: string;
  constraint: Constraint;
  resources: Amounts | undefined;
  claims: Amounts | undefined;
  refusedBy: string[] | undefined;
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

  constructor(
    private readonly rule: Rule,
    nodes: readonly Node[],
    pending: readonly Unit[],
  ) {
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
      unit.barredFrom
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
    const selector = unit.selector && Object.keys(unit.selector).length > 0 ? unit.selector : undefined;
    const affinity = some(unit.affinity);
    const tolerations = some(unit.tolerations);
    const refusedBy = some([...(unit.refusedBy ?? []), ...(unit.barredFrom ?? []).map(newNodeId)]);
    const resources = amounts(unit.resources, (_, amount) => amount > 0);
    // A claim that nothing else makes, such as a container's name, would give every unit a shape of its own.
    const claims = amounts(unit.claims, (name) => this.holders().of(name) > 1);
    const choosy = Boolean(selector ?? affinity ?? resources ?? claims ?? refusedBy);
    if (!choosy && !tolerations) return this.plain;
    const key = JSON.stringify([selector, affinity, tolerations, resources, claims, refusedBy]);
    return remember(this.families, key, () => {
      const wanted = { selector, affinity, tolerations, resourceNames: resources?.map(([name]) => name) };
      const constraint = remember(this.constraints, JSON.stringify(wanted), () => wanted);
      const measured = resources?.map(([name, amount]): Amounts[number] => [name, asked(amount)]);
      return { extras: { key, constraint, resources: measured, claims, refusedBy, choosy }, byMemoryAndCpu: new Map() };
    });
  }
}

function shapeOf(
  { key, constraint, resources, claims, refusedBy, choosy }: Extras,
  memory: number,
  cpu: number,
): Shape {
  return { key, constraint, resources, claims, refusedBy, choosy, memory, cpu };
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
