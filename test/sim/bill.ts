import { SIMULATED_TYPES } from '../../src/backtest/sim/cloud.js';
import { chargeWithin } from '../../src/model/billing.js';
import type { Machine } from '../../src/model/machine.js';
import { sum } from '../../src/model/numbers.js';
import { readSpending } from '../../src/scaler/spending.js';
import { LATEST_MS } from './network.js';
import type { Simulation } from './simulation.js';
import { isOurs, type Server } from './world.js';

const HOUR_MS = 3600_000;
/** A process sets its clock by the database's once in each pass. */
const CLOCK_CHECK_MS = 20_000;
/** The waits between trials double from `waitNewNode`, so a long breakage has time for this many. */
const MOST_TRIALS = 7;

export const priceOf = (type = 'small') => SIMULATED_TYPES[type].pricePerHour ?? 0;

/** Checks what the cloud really charges. */
export class Bill {
  /** When each machine was decided on, by name. */
  readonly decidedAt = new Map<string, number>();
  /** When the clock of one process last jumped. */
  clockJumpedAt = -Infinity;
  private readonly stepWhenCondemned = new Map<string | undefined, number>();
  private readonly unknowable = new Set<string | undefined>();
  private readonly inVain = new Map<string, number>();

  constructor(private readonly sim: Simulation) {}

  /** All that is being paid for. Where hours are billed, this is also what has been charged within the last hour. */
  hourlyCost(pool: string) {
    const { world, scenario, time } = this.sim;
    const isPaidFor = ({ machine, endedAt }: Server) => {
      if (endedAt === undefined || !scenario.billsHours) return endedAt === undefined;
      const start = Number(machine.createdAt);
      return time.shown < start + Math.max(1, Math.ceil((endedAt - start) / HOUR_MS)) * HOUR_MS;
    };
    const paid = world.billed.filter((server) => server.pool === pool && isOurs(server) && isPaidFor(server));
    return paid.reduce((sum, { machine }) => sum + priceOf(machine.type), 0);
  }

  /** If a clock was set between the last that was heard of a machine and the news of its end, nothing tells on which side it ended. */
  machineChanged({ cloudId, state, evidence }: Machine) {
    const { stepMs } = this.sim.time;
    if (state === 'destroying') this.stepWhenCondemned.set(cloudId, stepMs);
    if (state !== 'forgetting') return;
    const isUnanswered = evidence?.cloud === 'missing' && (this.stepWhenCondemned.get(cloudId) ?? stepMs) !== stepMs;
    const server = this.sim.world.billed.find(({ machine }) => machine.id === cloudId);
    const isClockOff = this.sim.time.now < this.clockJumpedAt + CLOCK_CHECK_MS;
    // No cloud says when it ended a machine, so nothing tells either on which side of an hour that turns before its answer.
    const isOnTheHour =
      server &&
      evidence?.cloud === 'destroyed' &&
      this.sim.scenario.billsHours &&
      this.chargeFor(server) !== this.chargeFor({ ...server, endedAt: undefined });
    if (isOnTheHour) this.sim.count('destroys during which a paid hour turned');
    if (isClockOff || isUnanswered || isOnTheHour || server?.stepAtEnd !== stepMs) this.unknowable.add(cloudId);
  }

  /** At the end, `cost` must tell what the cloud has charged for each pool, wherever that could be known. */
  async compare() {
    const { sim } = this;
    const [, app] = [...sim.apps].find(([{ dead }]) => !dead) ?? [];
    if (!app) return;
    const now = sim.time.shown;
    const clock = { ...app.clock, now: () => now };
    const rows = await readSpending({ ...app, clock }, { since: new Date(0), isBrief: true });
    const lives = await app.ledger.bill.livesSince(new Date(0), [...sim.machines.values()], new Date(now));
    for (const { name } of sim.scenario.pools) {
      const told = sum(rows, ({ pool, spent }) => (pool === name ? spent : 0));
      const own = sim.world.billed.filter((server) => server.pool === name && isOurs(server));
      const charged = sum(own, (server) => {
        const { id } = server.machine;
        const onBill = sum(lives, (life) => (life.cloudId === id ? chargeWithin(life, 0, now) : 0));
        const charge = this.chargeFor(server);
        if (Math.abs(charge - onBill) > 0.001) sim.note(`${id} has cost ${charge}, and is on the bill with ${onBill}`);
        // Someone may also have deleted it before poolscale could hear of it.
        const isUnknowable = this.unknowable.has(id) || !sim.recorded.has(id);
        sim.count(`machines whose charge is ${isUnknowable ? 'unknowable' : 'checked'}`);
        return isUnknowable ? onBill : charge;
      });
      if (charged >= 0.02) sim.count('bills of 2 cents or more');
      if (Math.abs(told - charged) >= 0.005) sim.fail('bill', `${name} has cost ${charged}, and "cost" says ${told}`);
    }
  }

  private chargeFor({ machine, endedAt = this.sim.time.shown }: Server) {
    const hours = Math.max(0, endedAt - Number(machine.createdAt)) / HOUR_MS;
    return priceOf(machine.type) * (this.sim.scenario.billsHours ? Math.max(1, Math.ceil(hours)) : hours);
  }

  /** The cost rises only when a machine is made. */
  created({ pool, machine }: Server) {
    const { sim } = this;
    // What was sent under an earlier rule may land, and come to light, only after the decision.
    const rules = sim.rulesSince(pool, (this.decidedAt.get(machine.name) ?? 0) - 2 * LATEST_MS);
    const cost = this.hourlyCost(pool);
    // A group launches what it likes, so the referee checks such a pool's decisions instead.
    if (sim.group?.pool !== pool && rules.every(({ maxHourlyCost = Infinity }) => cost > maxHourlyCost + 1e-9))
      sim.fail('cap', `with ${machine.id}, ${pool} costs ${cost} an hour, past maxHourlyCost`);

    if (sim.isStormy || !sim.world.broken.has(pool)) return;
    const template = `${pool} ${machine.type} ${machine.zone}`;
    const count = (this.inVain.get(template) ?? 0) + 1;
    this.inVain.set(template, count);
    // Two misses and a whole batch, then the template's trials and those of the units that it has failed.
    if (count > 2 + sim.rulesSince(pool, Infinity)[0].maxNodes + 2 * MOST_TRIALS)
      sim.fail('runaway', `${machine.id} is useless machine ${count} of ${template} since the storm`);
  }
}
