import { isDataKnown, soundNodes, trouble } from './lies.js';
import { SERVICES } from './network.js';
import { type MISHAPS, ruleOf } from './scenario.js';
import type { Simulation } from './simulation.js';

const someNode = (sim: Simulation) => sim.random.pick(soundNodes(sim).filter((server) => isDataKnown(sim, server)));
const somePool = ({ random, scenario }: Simulation) => random.pick(scenario.pools);

/** What the world and the operator do to poolscale. Each returns what it befell, if anything. */
export const BEFALL: Record<(typeof MISHAPS)[number], (sim: Simulation) => string | undefined> = {
  nodeDies(sim) {
    const server = someNode(sim);
    if (server) sim.world.bringDown(server);
    return server?.machine.id;
  },
  nodeBlinks(sim) {
    const server = someNode(sim);
    if (!server) return undefined;
    sim.world.bringDown(server);
    const ms = sim.random.between(1000, 50_000);
    sim.time.after(ms, () => sim.world.bringUp(server));
    return trouble(sim, [server], {}, ms);
  },
  machineDeleted(sim) {
    const server = someNode(sim);
    // Nothing would tell of the hour that it had started.
    if (sim.scenario.billsHours && !sim.recorded.has(server?.machine.id)) return undefined;
    if (server?.isMember) sim.group?.end(server);
    else if (server) sim.world.destroy(server);
    return server?.machine.id;
  },
  stockOut({ world, random, time }) {
    const zone = random.pick(['a', 'b']);
    world.soldOut.set(zone, time.now + random.between(5000, 40_000));
    return zone;
  },
  outage({ network, random, time }) {
    const service = random.pick(SERVICES);
    network.outages.set(service, time.now + random.between(2000, 25_000));
    return service;
  },
  clockJumps({ instances, random, bill, time }) {
    bill.clockJumpedAt = time.now;
    const process = random.pick([...instances.keys()]);
    if (process) process.skewMs += random.between(-120_000, 120_000);
    return process?.name;
  },
  ruleChanges(sim) {
    const rule = ruleOf(sim.random, somePool(sim));
    sim.setRule(sim.random.chance(0.15) ? { ...rule, enabled: false } : rule);
    return rule.pool;
  },
  pause(sim) {
    const _id = sim.random.pick([somePool(sim).name, '*']);
    const pools = sim.database.collection('pools');
    pools.updateOne({ _id }, { $set: { paused: { by: 'operator', at: new Date(sim.time.now) } } }, { upsert: true });
    sim.time.after(sim.random.between(5000, 30_000), () => pools.updateOne({ _id }, { $unset: { paused: '' } }));
    return _id;
  },
  cancel({ database, time, random }) {
    // Events are short, so it waits a while for one.
    const attempt = (triesLeft: number) => {
      const request = { $set: { cancelledBy: 'operator' } };
      const { matchedCount } = database.collection('events').updateOne({ running: true }, request);
      if (matchedCount === 0 && triesLeft > 0) time.after(random.between(1, 1000), () => attempt(triesLeft - 1));
    };
    attempt(30);
    return 'the next event';
  },
  restart(sim) {
    const process = sim.random.pick([...sim.instances.keys()]);
    if (process) sim.stop(process);
    return process?.name;
  },
  pinnedUnit(sim) {
    const { name } = somePool(sim);
    sim.world.addUnit(name, { pinned: true, localData: sim.random.chance(0.7) });
    sim.world.schedule();
    return name;
  },
  /** An operator closes and empties a node, and takes longer over its reboot than any `repairAfter`. */
  maintenance(sim) {
    const { world, time, scenario } = sim;
    const server = someNode(sim);
    if (!server || sim.entryOf(server)?.state !== 'active') return undefined;
    const about = trouble(sim, [server], { inMaintenance: true }, 120_000);
    world.evict(server, (unit) => !unit.pinned);
    time.after(30_000, () => {
      const couldBeSeen = scenario.remembersUnits || sim.entryOf(server)?.lastSeen?.closed;
      if (!couldBeSeen || !isDataKnown(sim, server) || world.blanked.has(server.pool)) return;
      sim.count('reboots');
      world.bringDown(server);
      time.after(80_000, () => world.bringUp(server));
    });
    return about;
  },
};
