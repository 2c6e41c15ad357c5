import type { Group } from '../../src/iaas/group.js';
import type { CloudMachine, GroupSizes } from '../../src/model/machine.js';
import { IaasError } from '../../src/plugin/errors.js';
import { GROUP_TEMPLATE } from './scenario.js';
import type { Simulation } from './simulation.js';
import type { Server } from './world.js';

/** Behaves as an Auto Scaling group does: in its own time it launches or ends members until it has `desired` of them. */
export class ScalingGroup {
  readonly sizes: GroupSizes;
  isPaused = false;
  /** When a launch last failed. */
  failedAt = -Infinity;
  /** Members that have ended: shown as in service until the first time, and as leaving until the second. */
  private readonly ended = new Map<CloudMachine, [number, number]>();
  private launched = 0;
  private isDue = false;

  constructor(
    private readonly sim: Simulation,
    readonly pool: string,
    sizes: GroupSizes,
  ) {
    this.sizes = { ...sizes };
  }

  get members() {
    return this.sim.world.existing.filter(({ isMember }) => isMember);
  }

  /** It has its members before poolscale starts. */
  fill() {
    while (this.members.length < this.sizes.desired) this.launch();
  }

  read(): Group {
    const { now } = this.sim.time;
    const listed = this.members.filter(({ listedFrom }) => listedFrom <= now).map(({ machine }) => machine);
    for (const [machine, [servingUntil, leavingUntil]] of this.ended) {
      if (now >= leavingUntil) this.ended.delete(machine);
      else listed.push(now < servingUntil ? machine : { ...machine, state: 'deleting' });
    }
    return { ...this.sizes, members: listed, ...(this.isPaused && { paused: true }) };
  }

  /** A launch is under way until its member is listed. */
  occupancy() {
    const { members } = this;
    const isSettled = this.isPaused && members.every(({ listedFrom }) => listedFrom <= this.sim.time.now);
    return isSettled ? members.length : undefined;
  }

  setLaunching(isOn: boolean) {
    this.isPaused = !isOn;
    this.wake();
  }

  resize(desired: number) {
    this.sizes.desired = desired;
    this.wake();
  }

  remove(server: Server) {
    const { sizes } = this;
    if (sizes.desired <= sizes.min) throw new IaasError('fatal', `that would take it below its min of ${sizes.min}`);
    sizes.desired--;
    this.end(server);
  }

  /** Unless `desired` has been lowered for it, another takes its place. */
  end(server: Server) {
    const { random, time, world } = this.sim;
    const servingUntil = time.now + (this.sim.strikes('listLags', 0.5) ? random.pick([1000, 4000, 25_000]) : 0);
    this.ended.set(server.machine, [servingUntil, servingUntil + random.between(0, 5000)]);
    world.destroy(server);
    this.wake();
  }

  private wake(ms = this.sim.random.between(200, 4000)) {
    if (this.isDue) return;
    this.isDue = true;
    this.sim.time.after(ms, () => {
      this.isDue = false;
      this.converge();
    });
  }

  private converge() {
    const { sim, members } = this;
    const lacking = this.sizes.desired - members.length;
    if (lacking === 0) return;
    if (lacking < 0) {
      const victim = sim.random.pick(members);
      sim.groupReferee.endedByGroup(victim);
      return this.end(victim);
    }
    if (this.isPaused) return;
    if ((sim.world.soldOut.get(GROUP_TEMPLATE.zone) ?? 0) > sim.time.now) {
      this.failedAt = sim.time.shown;
      sim.count('group: failed launches');
      return this.wake(sim.random.between(5000, 20_000));
    }
    this.launch();
    this.wake(sim.random.between(1, 1500));
  }

  private launch() {
    const { sim, pool } = this;
    const server = sim.world.create({ name: `member${++this.launched}`, labels: {}, template: GROUP_TEMPLATE });
    Object.assign(server, { pool, isMember: true });
    sim.count('group: launches');
    sim.note(`the group launches ${server.machine.id}`);
  }
}
