import { isLiving, type Machine } from '../../src/model/machine.js';
import { priceOf } from './bill.js';
import { type PoolRule, SLOTS } from './scenario.js';
import type { Simulation } from './simulation.js';
import { isOpen, isOurs, type Server } from './world.js';

/** What keeps the world from being as it must be once the faults have stopped. It asks the planner nothing. */
export function* unrest(sim: Simulation): Generator<string> {
  yield* sim.fleet?.unrest() ?? [];
  for (const event of sim.events.values()) if (event.unfinished) yield `an event (${event.action}) is unfinished`;

  if (sim.world.billed.some(({ machine }) => Number(machine.createdAt) >= sim.time.shown))
    yield 'the clock has been set back to before a charge on the bill';

  const ledger = [...sim.machines.values()].filter(isLiving);
  const servers = sim.world.existing.filter(isOurs);
  for (const { _id, cloudId } of ledger)
    if (!servers.some(({ machine }) => machine.id === cloudId)) yield `${_id} is in the ledger and not in the cloud`;
  for (const server of servers) {
    const { id } = server.machine;
    const entries = ledger.filter(({ cloudId }) => cloudId === id);
    if (entries.length !== 1) yield `${id} is in the ledger ${entries.length} times`;
    else if (isLeftToOperator(sim, server, entries[0])) {
      if (!sim.held.get(server.pool)?.includes(entries[0]._id)) yield `${id} is held, and that is not reported`;
    } else if (entries[0].state !== 'active') yield `${id} is still ${entries[0].state}`;
    else if (!isOpen(server)) yield `${id} is paid for and ${server.up ? 'closed' : 'dead'}`;
  }
  for (const { exists, machine } of sim.world.servers.values())
    if (!exists && sim.recorded.has(machine.id)) yield `${machine.id} is gone and still in the cluster`;

  for (const { unit, copy } of sim.world.moves) if (copy) yield `${unit} runs twice`;

  const { group } = sim;
  if (group?.isPaused) yield 'the group is still paused';
  for (const { exists, isMember, machine } of group ? sim.world.nodesOf(group.pool) : [])
    if (isMember && !exists) yield `the member ${machine.id} is gone and still in the cluster`;
  if (group && group.sizes.desired !== group.members.length)
    yield `the group has ${group.members.length} members, and its size is ${group.sizes.desired}`;

  for (const { name } of sim.scenario.pools) yield* wrongSize(sim, sim.rulesSince(name, Infinity)[0]);
}

/** Whether there is true cause to pay for a machine that takes no work. */
function isLeftToOperator(sim: Simulation, server: Server, entry: Machine) {
  if (isHeldByMinimum(sim, server, entry)) return true;
  if (server.up) return entry.state === 'destroying' && server.units.some((unit) => unit.pinned);
  const isMassFailed = ['active', 'unjoined'].includes(entry.state) && isMassFailure(sim, server.pool);
  return server.heldPinned || sim.referee.keptTwins.has(entry.cloudId) || isMuteMember(server, entry) || isMassFailed;
}

/** One that poolscale did not ask for, and has never seen as a node, stays until `machine remove`. */
function isMuteMember({ isMember, up }: Server, { state, joinedAt, origin, keep }: Machine) {
  return isMember && !up && state === 'unjoined' && !joinedAt && (origin === 'group' || keep);
}

/** The group's own bounds hold, even for a member that is dead or condemned. */
function isHeldByMinimum({ group, machines }: Simulation, { isMember, up }: Server, { state, stuck }: Machine) {
  if (!isMember || !group) return false;
  const spare = group.sizes.desired - group.sizes.min;
  if (state === 'destroying') return stuck && spare <= 0;
  const condemned = [...machines.values()].filter((m) => m.metadata.group && m.state === 'destroying');
  return !up && ['active', 'unjoined'].includes(state) && spare <= condemned.length;
}

function isMassFailure({ world }: Simulation, pool: string) {
  // A member that never joined is unready too.
  const mute = world.existing.filter((server) => server.pool === pool && server.isMember && !server.inCluster);
  return world.nodesOf(pool).filter(({ up }) => !up).length + mute.length > 3;
}

function* wrongSize(sim: Simulation, rule: PoolRule): Generator<string> {
  const { world } = sim;
  const { pool, minNodes, maxNodes, maxHourlyCost = Infinity, templates = [] } = rule;
  const paid = world.existing.filter((server) => server.pool === pool && isOurs(server));
  const open = paid.filter(isOpen);
  // Nodes of machines that were deleted before poolscale had heard of them.
  const strangers = world.nodesOf(pool).filter(({ exists }) => !exists);
  const waiting = world.pending.get(pool)?.length ?? 0;

  const cost = sim.bill.hourlyCost(pool);
  const { min = 0, max = Infinity, desired = 0 } = sim.group?.sizes ?? {};
  const rentable = templates.filter(({ group }) => group === undefined || desired < max);
  const cheapest = Math.min(...rentable.map(({ type }) => priceOf(type as string | undefined)));
  const isCapped =
    rentable.length === 0 || paid.length + strangers.length >= maxNodes || cost + cheapest > maxHourlyCost + 1e-9;
  if (sim.service?.pool === pool) yield* sim.service.unrest(isCapped);
  if (!isCapped && (waiting > 0 || open.length < minNodes))
    yield `${pool} is too small: ${open.length} open nodes, and ${waiting} units wait`;
  if (waiting > 0 || open.length <= minNodes || open.length < paid.length || isMassFailure(sim, pool)) return;

  const units = open.reduce((sum, server) => sum + server.units.length, 0);
  const room = open.reduce((sum, server) => sum + world.capacityOf(server), 0);
  const meanMemory = open.reduce((sum, { memory }) => sum + memory, 0) / open.length;
  const { unitMemory } = world.poolNamed(pool);
  // The formulas go by totals and keep some slack; the units must fit besides.
  const isSurplus = (server: Server) =>
    !server.units.some((unit) => unit.pinned) &&
    !(server.isMember && desired <= min) &&
    (rule.maxMemoryRatio
      ? (units + 2) * unitMemory <= meanMemory * (open.length - 1) && room - units > world.capacityOf(server)
      : open.length * SLOTS - units > SLOTS * 1.333 && room - units >= world.capacityOf(server));
  if (open.some(isSurplus)) yield `${pool} is too large: ${open.length} nodes for ${units} units`;
}
