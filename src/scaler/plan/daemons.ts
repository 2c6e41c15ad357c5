import { admits } from '../../model/matching.js';
import { byId } from '../../model/numbers.js';
import { type Capacity, type Node, type Snapshot, stateOf, type Unit } from '../../model/snapshot.js';
import { best } from '../../util/collections.js';
import { contentsOf, mostOf, totalOf, type Usage } from './fit/usage.js';

/** What the pool's daemons will take of a node that has yet to join. */
export class Daemons {
  /** Of those that run on every node: the most that they take on any, and the longest list. */
  private readonly common: { usage: Usage; units: Unit[] };
  /** The largest of each app that runs only where it is admitted. */
  private readonly choosy = new Map<string, Unit>();

  /** At zero nodes there are those that wait or were learnt. */
  constructor(
    private readonly snapshot: Snapshot,
    nodes: readonly Node[],
  ) {
    const { rule, pending = [], daemons } = snapshot;
    const commonOf = (units: readonly Unit[]): Unit[] =>
      units.filter((unit) => unit.daemon && !this.takeIfChoosy(unit));
    const running = nodes.map((node) => commonOf(node.units ?? []));
    const waiting = new Map(
      commonOf(pending)
        .sort(byId)
        .map((unit) => [unit.app, unit]),
    );
    const learnt = daemons && commonOf(daemons);
    const fullest = best(running, (a, b) => b.length - a.length) ?? [];
    const units = (nodes.some((node) => stateOf(node) === 'ready') ? undefined : learnt) ?? fullest;
    const usages = [...running, [...waiting.values()], units].map((each) => contentsOf(each, rule).daemons);
    this.common = { usage: mostOf(usages), units };
  }

  on(node: Capacity): { usage: Usage; units: Unit[] } {
    const own = [...this.choosy.values()].filter((unit) => admits(node, unit));
    if (own.length === 0) return this.common;
    const usage = totalOf([this.common.usage, contentsOf(own, this.snapshot.rule).daemons]);
    return { usage, units: [...this.common.units, ...own] };
  }

  private takeIfChoosy(unit: Unit): boolean {
    const { app, selector, affinity, tolerations } = unit;
    if (app === undefined || !(selector ?? affinity ?? tolerations)) return false;
    const size = ({ memory = 0, used }: Unit): number => Math.max(memory, used?.memory ?? 0);
    const known = this.choosy.get(app);
    if (!known || size(unit) > size(known)) this.choosy.set(app, unit);
    return true;
  }
}
