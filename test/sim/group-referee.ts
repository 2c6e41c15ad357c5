import { isLiving, type Machine } from '../../src/model/machine.js';
import type { Simulation } from './simulation.js';
import type { Server } from './world.js';

/** A resize, from the moment that a pass asks its driver for it. */
export interface Order {
  desired: number;
  at: number;
  /** Whether the ledger had been given its size. */
  isRecorded: boolean;
}

/** Checks what poolscale does to a cloud's own group. */
export class GroupReferee {
  /** Cloud ids of the members for which the size has been lowered. */
  private readonly lowered = new Set<string | undefined>();
  /** When each entry last stood for a member, by key. */
  private readonly leftAt = new Map<string, number>();
  /** The sizes that an entry has had as its target. */
  private readonly targets = new Set<number | undefined>();

  constructor(private readonly sim: Simulation) {}

  ordered(desired: number): Order {
    return { desired, at: this.sim.time.now, isRecorded: this.targets.has(desired) };
  }

  resized(order: Order) {
    const { sim } = this;
    const { desired } = order;
    const before = sim.group?.sizes.desired ?? 0;
    sim.count('group: resizes');
    if (desired === before) return;
    if (desired < before) {
      // Only a paused group is sure to launch no member for a place that is being taken away.
      if (sim.group?.isPaused && desired >= sim.group.members.length) return sim.count('group: raises taken back');
      return sim.fail('shrunk', `a resize lowers the group from ${before} to ${desired}`);
    }
    if (!order.isRecorded) sim.fail('grown', `the ledger has no record of the size ${desired}`);
    const decided = this.placesSince(order.at);
    if (desired > decided) sim.fail('grown', `a resize raises the group to ${desired}, and ${decided} were decided on`);
  }

  removed(server: Server, lookedAt?: number) {
    const { sim } = this;
    const { id } = server.machine;
    const entries = this.entries.filter(({ cloudId }) => cloudId === id);
    sim.count('group: removals');
    if (!entries.some(({ state }) => state === 'destroying')) sim.fail('shrunk', `${id} was removed uncondemned`);
    this.lowered.add(id);
    sim.referee.destroyed(server, lookedAt);
  }

  /** The group had more members than its size, which only poolscale can have caused. */
  endedByGroup({ machine }: Server) {
    this.sim.fail('shrunk', `the group ended ${machine.id}, a member of its own choosing`);
  }

  machineChanged(_: Machine | undefined, after: Machine) {
    const { sim } = this;
    if (after.metadata.group === undefined) return;
    this.targets.add(after.groupTarget);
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
