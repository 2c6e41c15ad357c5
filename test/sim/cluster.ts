import type { ObservedNode } from '../../src/model/observation.js';
import type { NodeRef, PoolObservation, Provisioner } from '../../src/provision/provisioner.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';
import { isOpen, type Server } from './world.js';

/** The provisioner through which one process reaches the cluster. */
export function provisionerOf(sim: Simulation, process: Process): Provisioner {
  const { world, referee, scenario } = sim;
  const conduct = referee.conductOf(process);
  const { read, write } = sim.network.clientOf(process, 'cluster');
  const onNode = (verb: string, { id, machine }: NodeRef, signal: AbortSignal, change: (server: Server) => void) =>
    write(`${verb} ${id}`, signal, () => {
      const server = world.servers.get(id) ?? world.servers.get(machine?.cloudId ?? '');
      if (server?.inCluster) change(server);
    });
  const isShown = (server: Server) => server.omittedBy !== 'cluster' && !world.blanked.has(server.pool);

  function observed(server: Server, machine: string | undefined): ObservedNode {
    const node = { id: server.machine.id, memory: server.memory, machine };
    const closed = scenario.remembersUnits && (server.cordoned || server.inMaintenance);
    if (server.isCutOff) return { ...node, state: 'unready', unseen: true, units: null, closed };
    if (!server.up) return { ...node, state: 'unready', units: scenario.remembersUnits ? server.units : null, closed };
    const units = sim.strikes('unreadableUnits', 0.02) ? null : world.runningOn(server);
    return { ...node, state: isOpen(server) ? 'ready' : 'cordoned', units };
  }

  /** Where a pool of several nodes is blank, even a look-up by name goes to the wrong cluster. */
  function isWrongCluster(pool: string) {
    const nodes = world.nodesOf(pool).filter((server) => server.up && sim.entryOf(server)?.state === 'active');
    return world.blanked.has(pool) && nodes.length > 1;
  }

  const provisioner: Provisioner = {
    async observe({ machines, fresh, only, signal }) {
      const keyOf = ({ machine }: Server) => machines.find(({ cloudId }) => cloudId === machine.id)?.key;
      const { views, services } = await read('observe', signal, () => {
        const views = new Map<string, PoolObservation>();
        for (const [pool, pending] of world.pending) {
          const shown = world.nodesOf(pool).filter(isShown);
          const nodes = shown.map((server) => observed(server, keyOf(server)));
          views.set(pool, { nodes, pending: world.blanked.has(pool) ? [] : pending });
        }
        const { service } = sim;
        return { views, services: service && !world.blanked.has(service.pool) ? [service.observed()] : [] };
      });
      if (only) conduct.looked(only);
      const readPool = (pool: string) => {
        const view = views.get(pool) ?? { nodes: [], pending: [] };
        if (fresh && !only) conduct.views.set(pool, view);
        return Promise.resolve(view);
      };
      return { pools: [...views.keys()], read: readPool, services: () => Promise.resolve(services) };
    },
    ...sim.service?.verbsFor(process),
    cordon: (node, { signal }) => onNode('cordon', node, signal, (server) => (server.cordoned = true)),
    // As on Kubernetes, where a closed Node of its name is made.
    shutOut: ({ id, pool, machine }, { signal }) =>
      write(`shut out ${id}`, signal, () => {
        const server = world.servers.get(machine?.cloudId ?? '');
        if (!server || isWrongCluster(pool)) return false;
        if (!server.up) server.cordoned = server.inCluster = true;
        return server.up;
      }),
    async drain(node, moves, { signal }) {
      signal.throwIfAborted();
      conduct.acts('drain', node.machine?.key ?? '');
      return onNode('drain', node, signal, (server) => {
        server.cordoned = true;
        if (server.isCutOff) throw new Error("its host can't be reached");
        for (const { unit, to } of moves) world.move(unit, server, world.servers.get(to.id));
        world.evict(server, (unit) => !unit.pinned);
      });
    },
    restore: (node, { signal }) => onNode('restore', node, signal, (server) => world.reopen(server)),
    forget: (node, { signal }) =>
      onNode('forget', node, signal, (server) => (referee.forgot(server), world.forget(server))),
    check: () => Promise.resolve([]),
  };
  if (!scenario.movesUnits) return provisioner;

  const must = (isDone: boolean) => {
    if (!isDone) throw new Error("a host has no room, or can't be reached");
  };
  return {
    ...provisioner,
    async move({ unit, from, to }, { signal }) {
      signal.throwIfAborted();
      conduct.acts('move', `${unit} to ${to.id}`, to.id);
      const move = { unit, from: world.servers.get(from.id), to: world.servers.get(to.id) };
      world.moves.add(move);
      await write(`start a copy of ${unit} on ${to.id}`, signal, () => must(world.startCopy(move)));
      await write(`stop ${unit} on ${from.id}`, signal, () => must(world.settle(move)));
      conduct.looked([to.id]);
    },
    settleMove: ({ unit }, { signal }) =>
      write(`settle the move of ${unit}`, signal, () => {
        for (const move of world.moves) {
          if (move.unit !== unit) continue;
          if (move.copy) sim.count('half moves settled');
          must(world.settle(move));
        }
      }),
  };
}
