import { LATEST_MS } from './network.js';
import type { LIES } from './scenario.js';
import type { Simulation } from './simulation.js';
import { isOurs, type Server } from './world.js';

const HOUR_MS = 3600_000;

/*
 * No program can see through every lie, so the world keeps to two rules. Only one thing at a time is wrong with a
 * machine, so the cloud and the cluster never agree on a falsehood. And a node goes out of sight for good only after
 * what it holds could be seen.
 */

/** The working nodes that nothing else is wrong with. */
export function soundNodes({ world, time }: Simulation) {
  return world.existing.filter((server) => server.up && isOurs(server) && server.troubledUntil <= time.now);
}

export function isDataKnown(sim: Simulation, server: Server) {
  return !server.units.some((unit) => unit.localData) || sim.entryOf(server)?.localData === true;
}

/** Gives the servers these traits for a while. */
export function trouble(sim: Simulation, servers: Server[], traits: Partial<Server>, ms: number) {
  for (const server of servers) Object.assign(server, traits, { troubledUntil: sim.time.now + ms + 2 * LATEST_MS });
  sim.lasts(ms, () => {
    for (const server of servers) for (const trait in traits) Reflect.deleteProperty(server, trait);
    sim.world.schedule();
  });
  return `${servers.map(({ machine }) => machine.id).join(', ')} for ${ms / 1000} s`;
}

function duration({ random, scenario }: Simulation) {
  return scenario.liesLast && random.chance(0.6) ? HOUR_MS : random.pick([3000, 20_000, 50_000, 100_000]);
}

/** Each returns what it is about, if anything. */
export const TELL: Record<(typeof LIES)[number], (sim: Simulation) => string | undefined> = {
  cloudOmits(sim) {
    const share = sim.random.pick([0.3, 1]);
    const nodes = soundNodes(sim).filter(
      (server) => !server.isMember && !sim.world.blanked.has(server.pool) && sim.entryOf(server)?.joinedAt,
    );
    const omitted = nodes.filter(() => sim.random.chance(share));
    return trouble(sim, omitted, { omittedBy: 'cloud' }, duration(sim));
  },
  clusterOmits(sim) {
    const { world, random, time } = sim;
    const ms = duration(sim);
    const { name } = random.pick(sim.scenario.pools);
    const isTroubled = world.nodesOf(name).some((server) => server.up && server.troubledUntil > time.now);
    if (random.chance(0.5) || isTroubled || world.blanked.has(name)) {
      const omitted = soundNodes(sim).filter(() => random.chance(0.3));
      return trouble(sim, omitted, { omittedBy: 'cluster' }, ms);
    }
    world.blanked.add(name);
    sim.lasts(ms, () => {
      world.blanked.delete(name);
      for (const server of world.nodesOf(name))
        server.troubledUntil = Math.max(server.troubledUntil, time.now + 2 * LATEST_MS);
    });
    return `all of ${name} for ${ms / 1000} s`;
  },
  linkCut(sim) {
    const isWorkKnown = (server: Server) => server.units.length === 0 || sim.entryOf(server)?.lastSeen?.units;
    const hosts = soundNodes(sim).filter((server) => sim.entryOf(server)?.joinedAt && isWorkKnown(server));
    const host = sim.random.pick(hosts.filter((server) => isDataKnown(sim, server)));
    return host && trouble(sim, [host], { isCutOff: true }, duration(sim));
  },
  timeJumps({ time, random }) {
    const ms = random.pick([-2, 10, 180, 180]) * 60_000;
    time.stepMs += ms;
    return `${ms / 60_000} minutes`;
  },
  templateBreaks(sim) {
    const { world, random } = sim;
    const { name } = random.pick(sim.scenario.pools);
    if (world.broken.has(name)) return undefined;
    const fault = random.pick(['neverJoins', 'takesNoWork'] as const);
    const ms = duration(sim);
    world.broken.set(name, fault);
    sim.lasts(ms, () => world.broken.delete(name));
    return `${fault} in ${name} for ${ms / 1000} s`;
  },
};
