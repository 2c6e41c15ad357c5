import type { Machine } from '../../src/machines/machine.js';
import { isLiving } from '../../src/machines/states.js';
import type { Simulation } from './simulation.js';
import type { Server } from './world.js';

/** How long poolscale waits for an unanswered resize: half of `waitNewNode`. */
const IN_FLIGHT_MS = 15_000;

/** A resize, from the moment that a pass asks its driver for it. */
export interface Order {
  desired: number;
  at: number;
  /** When the ledger was given its size, if ever. */
  recordedAt: number;
  /** How many changes of size had landed by then. */
  changes: number;
}

/** Checks what poolscale does to a cloud's own group. */
export class GroupReferee {
  /** Cloud ids of the members for which the size has been lowered. */
  private readonly lowered = new Set<string | undefined>();
  /** When each entry last stood for a member, by key. */
  private readonly leftAt = new Map<string, number>();
  /** By size: when an entry was last given it as its target. */
  private readonly recordedAt = new Map<number | undefined, number>();
  private changes = 0;
  /** By how much the resizes that could not be stopped have lowered the group. */
  private excess = 0;

  constructor(private readonly sim: Simulation) {}

  ordered(desired: number): Order {
    const { sim, changes } = this;
    return { desired, at: sim.time.now, recordedAt: this.recordedAt.get(desired) ?? Infinity, changes };
  }

  resized(order: Order) {
    const { sim } = this;
    const { desired } = order;
    const before = sim.group?.sizes.desired ?? 0;
    sim.count('group: resizes');
    if (desired === before) return;
    const isOvertaken = order.changes !== this.changes++;
    // No cloud resizes on a condition, so nothing can stop a call that outlasts the wait for it.
    if (isOvertaken && sim.time.now >= order.recordedAt + IN_FLIGHT_MS) {
      this.excess += Math.max(0, before - desired);
      return sim.count(`group: resizes that outlasted the wait and ${desired < before ? 'lowered' : 'raised'} it`);
    }
    if (desired < before) return sim.fail('shrunk', `a resize lowers the group from ${before} to ${desired}`);
    if (order.recordedAt === Infinity) sim.fail('grown', `the ledger has no record of the size ${desired}`);
    const decided = this.placesSince(order.at);
    if (desired > decided) sim.fail('grown', `a resize raises the group to ${desired}, and ${decided} were decided on`);
  }

  removed(server: Server, lookedAt?: number) {
    const { sim } = this;
    const { id } = server.machine;
    const entries = this.entries.filter(({ cloudId }) => cloudId === id);
    sim.count('group: removals');
    this.changes++;
    if (!entries.some(({ state }) => state === 'destroying')) sim.fail('shrunk', `${id} was removed uncondemned`);
    this.lowered.add(id);
    sim.referee.destroyed(server, lookedAt);
  }

  /** The group had more members than its size, which only poolscale can have caused. */
  endedByGroup({ machine, units }: Server) {
    if (this.excess-- <= 0) this.sim.fail('shrunk', `the group ended ${machine.id}, a member of its own choosing`);
    if (units.length > 0) this.sim.count('group: members with units that it ended after such a resize');
  }

  machineChanged(before: Machine | undefined, after: Machine) {
    const { sim } = this;
    if (after.metadata.group === undefined) return;
    if (Number(after.requestedAt ?? 0) !== Number(before?.requestedAt ?? 0))
      this.recordedAt.set(after.groupTarget, Math.min(sim.time.now, Number(after.requestedAt)));
    if (!isLiving(after)) return void this.leftAt.set(after._id, sim.time.now);
    if (after.cloudId && this.entries.some((other) => other._id !== after._id && other.cloudId === after.cloudId))
      sim.fail('twice', `${after.cloudId} is in the ledger twice`);
  }

  /** How many members the group is to have beyond those that these entries stand for. */
  owed(entries: Machine[]) {
    const places = entries.filter(({ metadata }) => metadata.group !== undefined).length;
    return Math.max(0, (this.sim.group?.sizes.desired ?? 0) - places);
  }

  private get entries() {
    return [...this.sim.machines.values()].filter((m) => m.metadata.group !== undefined && isLiving(m));
  }

  /** One for each entry, whether it has its member or awaits one, unless the size has been lowered for it. */
  private placesSince(time: number) {
    return [...this.sim.machines.values()].filter(
      (m) =>
        m.metadata.group !== undefined &&
        !this.lowered.has(m.cloudId) &&
        (isLiving(m) || (this.leftAt.get(m._id) ?? 0) >= time),
    ).length;
  }
}
