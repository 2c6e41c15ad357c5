import type { Snapshot, Unit } from '../model/snapshot.js';
import { headroomOf } from '../scaler/plan/headroom.js';
import { limitsOf, paidTimeLeft, secondsSince } from '../scaler/plan/schedule.js';
import { remember } from '../util/collections.js';
import type { Fleet } from './fleet.js';
import type { Model } from './model.js';

/** Tells when a pass would be planned as an earlier one was. It must know of all that the planner reads the time for. */
export class Shortcuts {
  /** No figure depends on which machine runs a unit, or on which one goes. */
  readonly areMachinesAlike: boolean;
  private readonly followsNodeTimes: boolean;
  private readonly headrooms = new Map<number, number>();

  constructor(
    private readonly model: Model,
    private readonly fleet: Fleet,
  ) {
    const { rule, kinds } = model;
    const isHourly = kinds.some(({ template }) => template.billing === 'hour');
    this.followsNodeTimes = (isHourly && rule.keepPaidHour) || typeof rule.maxNodeAge === 'number';
    // Whether a spare of another size fits depends on how the units lie.
    const isOneSize = rule.maxContainerCount === kinds[0]?.slots || (!rule.maxContainerCount && !rule.spareMemory);
    this.areMachinesAlike = kinds.length === 1 && isOneSize && !isHourly && !this.followsNodeTimes && !rule.consolidate;
  }

  /** Equal for snapshots that get the same actions. It reads neither the snapshot's nodes nor its pending units. */
  groundsOf(snapshot: Snapshot): string | undefined {
    const { fleet } = this;
    const { rule, now, surplusSince, expected } = snapshot;
    if (rule.consolidate) return undefined;
    const { minNodes, maxNodes } = limitsOf(snapshot);
    const isDue = secondsSince(surplusSince, now) >= rule.scaleDownAfter;
    const wanted = (expected?.units ?? fleet.load) + this.headroomAt(fleet.load);
    const common = `${wanted} ${minNodes} ${maxNodes} ${isDue}`;
    if (this.areMachinesAlike) return `${common} ${fleet.capacity} ${fleet.size} ${fleet.load === 0}`;
    let grounds = `${common} ${fleet.version} `;
    for (const node of this.followsNodeTimes ? fleet.readyNodes : []) {
      const isOld = typeof rule.maxNodeAge === 'number' && secondsSince(node.createdAt, now) >= rule.maxNodeAge;
      grounds += Number(isOld) + 2 * Number(isDue && paidTimeLeft(snapshot, node) > 0);
    }
    return grounds;
  }

  private headroomAt(load: number): number {
    return remember(this.headrooms, load, () => {
      const pending = Array<Unit>(load).fill({ id: '' });
      return headroomOf({ pool: '', rule: this.model.rule, nodes: [], pending })?.count ?? 0;
    });
  }
}
