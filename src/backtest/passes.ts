import type { Plan } from '../model/plan.js';
import type { Snapshot } from '../model/snapshot.js';
import { spareFor } from '../scaler/plan/headroom.js';
import { planPool, surplusRemains } from '../scaler/plan/index.js';
import { isMaintenanceTime, limitsOf, paidTimeLeft, secondsSince } from '../scaler/plan/schedule.js';
import { countOf } from '../scaler/plan/services/count.js';
import type { Fleet } from './fleet.js';
import type { Model } from './model.js';
import type { Replicas } from './replicas.js';

const MOST_REMEMBERED_PLANS = 100_000;

/** Machines rented, or below 0 removed, by one pass. */
export interface Decision {
  time: number;
  change: number;
}

export type Outlook = Pick<Snapshot, 'expected' | 'goal'>;

/** `surplus` is as it will be once the removal is done. */
type Outcome = Pick<Plan, 'add' | 'remove' | 'moves' | 'surplus' | 'saving' | 'scale' | 'enough'>;

/** Does with a fleet what the daemon does with a pool: one plan a pass, one kind of action, and the same timers. */
export class Passes {
  readonly decisions: Decision[] = [];
  plans = 0;
  /** What each snapshot has. */
  readonly base: Snapshot;
  private readonly timers: Pick<Snapshot, 'surplusSince' | 'savingSince' | 'consolidatedAt'> = {};
  private readonly shortcuts?: Shortcuts;
  private readonly known = new Map<string, Outcome>();

  constructor(
    private readonly model: Model,
    private readonly fleet: Fleet,
    private readonly replicas: Replicas | undefined,
    takesShortcuts: boolean,
  ) {
    const { boot, step } = model;
    if (takesShortcuts) this.shortcuts = new Shortcuts(model, fleet);
    const rule = this.shortcuts?.areMachinesAlike ? { ...model.rule, preventRebalance: true } : model.rule;
    this.base = { pool: 'backtest', rule, nodes: [], bootTime: boot + step, interval: step };
  }

  /** Gives the pool what its first load needs, as if it had been running. */
  start(now: number, outlook: Outlook): void {
    const observed = { ...this.fleet.observe(), ...this.replicas?.observe() };
    const { add, scale } = planPool({
      ...this.base,
      goal: outlook.goal,
      now: new Date(now).toISOString(),
      ...observed,
    });
    if (scale?.[0]) this.fleet.setLoad(scale[0].to);
    this.fleet.rent(add, now, 0);
    this.fleet.join(now);
  }

  pass(time: number, outlook: Outlook = {}): void {
    const { timers, fleet, replicas } = this;
    const now = new Date(time).toISOString();
    const outcome = this.outcomeOf({ ...this.base, ...timers, ...outlook, ...replicas?.observe(), now });
    const { add, remove, moves, surplus, saving } = outcome;
    timers.surplusSince = surplus ? (timers.surplusSince ?? now) : undefined;
    timers.savingSince = saving && (timers.savingSince ?? now);
    if (add.some(({ replaces }) => replaces)) timers.consolidatedAt = now;

    if (add.length > 0) fleet.rent(add, time, this.model.boot * 1000);
    else if (remove.length > 0) fleet.remove(this.victimsFor(remove), time);
    else if (moves.length > 0) fleet.move(moves);
    replicas?.follow(outcome, time);
    if (add.length + remove.length > 0) this.decisions.push({ time, change: add.length || -remove.length });
  }

  private outcomeOf(withoutFleet: Snapshot): Outcome {
    const grounds = this.shortcuts?.groundsOf(withoutFleet);
    const known = grounds === undefined ? undefined : this.known.get(grounds);
    if (known) return known;
    const snapshot = { ...withoutFleet, ...this.fleet.observe() };
    const plan = planPool(snapshot);
    this.plans++;
    const { add, saving, scale, enough } = plan;
    // A raise waits for no drain.
    const remove = scale?.some(({ from, to }) => to > from) ? [] : plan.remove;
    const isSpent = remove.length > 0 && !surplusRemains(snapshot, plan);
    const moves = plan.remove.length > 0 || scale?.length ? [] : plan.moves;
    const outcome = { add, remove, moves, surplus: plan.surplus && !isSpent, saving, scale, enough };
    if (this.known.size === MOST_REMEMBERED_PLANS) this.known.clear();
    if (grounds !== undefined) this.known.set(grounds, outcome);
    return outcome;
  }

  /** A remembered plan names machines that have long gone. */
  private victimsFor(remove: string[]): string[] {
    if (!this.shortcuts?.areMachinesAlike) return remove;
    return this.fleet.readyNodes.slice(-remove.length).map(({ id }) => id);
  }
}

/** Tells when a pass would be planned as an earlier one was. It must know each decision that depends on time. */
class Shortcuts {
  /** No figure depends on which machine runs a unit, or on which one goes. */
  readonly areMachinesAlike: boolean;
  private readonly followsNodeTimes: boolean;

  constructor(
    model: Model,
    private readonly fleet: Fleet,
  ) {
    const { rule, kinds } = model;
    const isHourly = kinds.some(({ template }) => template.billing === 'hour');
    this.followsNodeTimes = (isHourly && rule.keepPaidHour) || typeof rule.maxNodeAge === 'number';
    // Whether a spare of another size fits depends on how the units lie.
    const isOneSize = rule.maxContainerCount === kinds[0]?.slots || (!rule.maxContainerCount && !rule.spareMemory);
    this.areMachinesAlike =
      kinds.length === 1 && isOneSize && !isHourly && !this.followsNodeTimes && !rule.consolidate && !rule.maintenance;
  }

  /** Equal for snapshots that get the same actions. It reads neither the snapshot's nodes nor its pending units. */
  groundsOf(snapshot: Snapshot): string | undefined {
    const { fleet } = this;
    const { rule, now, surplusSince } = snapshot;
    if (rule.consolidate) return undefined;
    const { minNodes, maxNodes } = limitsOf(snapshot);
    const isDue = secondsSince(surplusSince, now) >= rule.scaleDownAfter;
    const wanted = fleet.load + spareFor(snapshot, fleet.load).count;
    const common = `${wanted} ${minNodes} ${maxNodes} ${isDue} ${isMaintenanceTime(snapshot)} ${replicaGrounds(snapshot)}`;
    if (this.areMachinesAlike) return `${common} ${fleet.capacity} ${fleet.size} ${fleet.load === 0}`;
    let grounds = `${common} ${fleet.version} `;
    for (const node of this.followsNodeTimes ? fleet.readyNodes : []) {
      const isOld = typeof rule.maxNodeAge === 'number' && secondsSince(node.createdAt, now) >= rule.maxNodeAge;
      grounds += Number(isOld) + 2 * Number(isDue && paidTimeLeft(snapshot, node) > 0);
    }
    return grounds;
  }
}

/** The count that the signal and its timers ask for. Where that is a change, the room to keep depends on the new count. */
function replicaGrounds(snapshot: Snapshot): string {
  const [rule, service] = [snapshot.rule.services?.[0], snapshot.services?.[0]];
  if (!rule || !service) return '';
  const { to, enough } = countOf({ rule, service, running: [] }, snapshot);
  const { expected, goal } = snapshot;
  return to === service.replicas
    ? `${enough}`
    : [enough, service.replicas, to, expected?.units, goal?.units, goal?.share].join();
}
