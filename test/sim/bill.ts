import { SIMULATED_TYPES } from '../../src/backtest/sim/cloud.js';
import { LATEST_MS } from './network.js';
import type { Simulation } from './simulation.js';
import { isOurs, type Server } from './world.js';

const HOUR_MS = 3600_000;
/** The waits between trials double from `waitNewNode`, so a long breakage has time for this many. */
const MOST_TRIALS = 7;

export const priceOf = (type = 'small') => SIMULATED_TYPES[type].pricePerHour ?? 0;

/** Checks what the cloud really charges. */
export class Bill {
  /** When each machine was decided on, by name. */
  readonly decidedAt = new Map<string, number>();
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
