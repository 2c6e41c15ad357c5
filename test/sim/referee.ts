import type { EventDocument } from '../../src/events/types.js';
import { isLiving, type Machine } from '../../src/model/machine.js';
import type { PoolObservation } from '../../src/provision/provisioner.js';
import { remember } from '../../src/util/collections.js';
import { priceOf } from './bill.js';
import type { Fault } from './scenario.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';
import { isOurs, type Server } from './world.js';

/** Only with one of these can a search miss a machine that has been asked for. */
const HIDING_FAULTS: Fault[] = ['stall', 'freeze', 'lateRequest', 'lateReply', 'listLags', 'clockJumps', 'timeJumps'];

/** Checks the promises that must hold at every moment. */
export class Referee {
  /** By event, as last stored. */
  readonly leases = new Map<string, number>();
  /** Names that have been asked for without a search first. */
  readonly askedBlindly = new Set<string>();
  /** Each as the hook's name and the machine's cloud id. */
  readonly hooksRun = new Set<string>();
  readonly hooksPassed = new Set<string>();
  /** Second machines that were seen at work. As orphans they are the operator's, should they die. */
  readonly keptTwins = new Set<string | undefined>();
  private readonly conducts = new Map<string, Conduct>();
  /** When each event was first stored. Its own times are by a clock that may jump. */
  private readonly startedAt = new Map<string, number>();

  constructor(private readonly sim: Simulation) {}

  conductOf({ name }: Pick<Process, 'name'>) {
    return remember(this.conducts, name, () => new Conduct(this.sim, name));
  }

  created(server: Server) {
    const { sim } = this;
    const { name } = server.machine;
    sim.bill.created(server);
    if (!sim.world.existing.some((other) => other !== server && other.machine.name === name)) return server;
    sim.count('second machines');
    if (!HIDING_FAULTS.some((fault) => sim.scenario.faults.has(fault))) sim.fail('twice', `${name} was made twice`);
    return server;
  }

  destroyed(server: Server) {
    const { sim } = this;
    const { id } = server.machine;
    sim.count('destroyed');
    if (!isOurs(server)) sim.fail('foreign', `${id} was destroyed, and is another's`);
    if (server.units.length > 0)
      sim.fail('units', `${id} was destroyed while it held ${server.units.map((unit) => unit.id).join(', ')}`);
    if (server.inMaintenance && sim.entryOf(server)?.leaving === 'repair')
      sim.fail('maintenance', `${id} was taken for dead while an operator worked on it`);
  }

  forgot({ exists, machine }: Server) {
    if (exists) this.sim.fail('forgotten', `${machine.id} was taken out of the cluster while it ran`);
  }

  machineChanged(before: Machine | undefined, after: Machine) {
    const { sim } = this;
    if (after.holder && after.holder !== before?.holder) {
      const event = sim.events.get(after.holder);
      if (event) this.conductOf({ name: event.owner }).holders.set(after._id, after.holder);
    }
    if (before?.state === after.state) return;
    sim.note(`${after._id} (${after.cloudId ?? 'no id'}) is ${after.state}`);
    sim.bill.machineChanged(after);
    if (sim.scenario.hasHooks) this.checkHooks(`${before?.state} to ${after.state}`, after);
    if (before?.state === 'duplicate' && after.state === 'unjoined') this.keptTwins.add(after.cloudId);
    if (before?.state === 'destroying' && !['forgetting', 'released'].includes(after.state))
      sim.fail('final', `${after._id} went from destroying to ${after.state}`);
    if (after.state === 'gone' && sim.world.servers.get(after.cloudId ?? '')?.exists)
      sim.fail('leak', `${after._id} left the ledger while the cloud had it`);
  }

  private checkHooks(change: string, { cloudId, _id }: Machine) {
    if (change.endsWith('to draining')) this.hooksPassed.delete(`beforeDestroy ${cloudId}`);
    if (change === 'draining to destroying' && !this.hooksPassed.has(`beforeDestroy ${cloudId}`))
      this.sim.fail('hook', `${_id} is condemned without its beforeDestroy hook`);
    if (change.endsWith('to active') && !change.startsWith('restoring') && !this.hooksRun.has(`afterJoin ${cloudId}`))
      this.sim.fail('hook', `${_id} is in service without its afterJoin hook`);
  }

  eventChanged(before: EventDocument | undefined, after: EventDocument) {
    const id = after._id.toHexString();
    if (!before) this.startedAt.set(id, this.sim.time.now);
    if (after.leaseUntil) this.leases.set(id, after.leaseUntil.getTime());
    if (before?.running && !after.running)
      this.sim.note(`${after.owner} ends ${after.action}: ${after.error ?? 'done'}`);
    if (!after.decision || after.decision === before?.decision) return;

    const cause = after.decision.changes[0]?.patch.leaving;
    const action = cause ? `${after.action} (${cause})` : after.action;
    this.sim.count(`decided ${action}`);
    this.sim.note(`${after.owner} decides ${action}: ${after.reasons.at(before?.reasons.length ?? 0)?.message}`);
    const conduct = this.conductOf({ name: after.owner });
    for (const { unit, to } of after.openMoves ?? []) conduct.holders.set(`${unit} to ${to}`, id);
    if (!before?.locks?.includes(`pool:${after.target.value}`))
      this.sim.fail('twice', `${after.owner} decided without the pool's lock`);
    if (after.decision.entries.some(({ state }) => state === 'creating')) this.checkGrowth(after);
    // A node under a notice is closed whether or not there is room.
    if (cause && cause !== 'repair' && cause !== 'interruption')
      this.checkFit(after, conduct.views.get(after.target.value));
  }

  /** Counts what other events have decided too, whether or not the ledger has it yet. */
  private checkGrowth({ target, _id, decision }: EventDocument) {
    const { sim } = this;
    const decided = [...sim.events.values()].flatMap(({ decision }) => decision?.entries ?? []);
    const all = new Map([...decided, ...sim.machines.values()].map((machine) => [machine._id, machine]));
    const paid = [...all.values()].filter((m) => m.pool === target.value && isLiving(m) && m.state !== 'forgetting');
    const rentsOthers = decision?.entries.some(({ metadata }) => metadata.group === undefined);
    // A group goes on to launch what it has been raised for, whether or not an entry still awaits that.
    const owed = sim.group?.pool === target.value && rentsOthers ? sim.groupReferee.owed(paid) : 0;
    const isReplaced = ({ node, replace }: Machine) =>
      replace?.cause === 'interruption' || paid.some(({ succeeds }) => succeeds !== undefined && succeeds === node);
    const size = paid.length + owed - paid.filter(isReplaced).length;
    const cost = paid.reduce((sum, { metadata }) => sum + priceOf(metadata.type), owed * priceOf());
    const startedAt = this.startedAt.get(_id.toHexString()) ?? 0;
    for (const { name } of decision?.entries ?? []) sim.bill.decidedAt.set(name, startedAt);
    const rules = sim.rulesSince(target.value, startedAt);
    if (rules.every(({ maxNodes }) => size > maxNodes))
      sim.fail('limit', `${target.value} grows to ${size} machines, past maxNodes`);
    if (rules.every(({ maxHourlyCost = Infinity }) => cost > maxHourlyCost + 1e-9))
      sim.fail('limit', `${target.value} grows to ${cost} an hour, past maxHourlyCost`);
  }

  /** The moves must empty the victims onto open nodes with room, as the cluster was when the pool was read. */
  private checkFit({ plan, target }: EventDocument, view: PoolObservation | undefined) {
    const { remove = [], moves = [] } = plan ?? {};
    for (const { id, state, units, memory = 0 } of view?.nodes ?? []) {
      const arrivals = moves.filter(({ to }) => to === id).length;
      const isVictim = remove.includes(id);
      const room =
        state === 'ready' && units && !isVictim
          ? this.sim.world.capacityOf({ pool: target.value, memory }) - units.length
          : 0;
      if (arrivals > room) this.sim.fail('fit', `${arrivals} units are to go to ${id}, which has room for ${room}`);
      if (isVictim && !units?.every((unit) => !unit.pinned && moves.some((move) => move.unit === unit.id)))
        this.sim.fail('fit', `${id} is to go, and not all of its units have a move`);
    }
  }
}

/** What one process has been told, and whether what it sends is in keeping with that. */
class Conduct {
  /** The event that it last had for each machine and move. */
  readonly holders = new Map<string, string>();
  /** By pool: its latest reading under the lock. */
  readonly views = new Map<string, PoolObservation>();
  private readonly heardAt = new Map<string, number>();
  private readonly foundMissing = new Set<string>();

  constructor(
    private readonly sim: Simulation,
    private readonly name: string,
  ) {}

  looked(keys: string[]) {
    for (const key of keys) this.heardAt.set(key, this.sim.time.shown);
  }

  searched(name: string, found: boolean) {
    this.looked([name]);
    this.foundMissing[found ? 'delete' : 'add'](name);
  }

  creates(name: string) {
    const { referee, machines } = this.sim;
    this.acts('create', name);
    if (!machines.has(name)) this.sim.fail('twice', `${this.name} creates ${name}, which is not in the ledger`);
    if (this.foundMissing.delete(name)) return;
    if (referee.askedBlindly.has(name)) this.sim.fail('twice', `${this.name} creates ${name} again without a search`);
    referee.askedBlindly.add(name);
  }

  destroys(cloudId: string) {
    const key = [...this.sim.machines.values()].find((machine) => machine.cloudId === cloudId)?._id ?? '';
    this.acts('destroy', key);
  }

  /** A holder may send the call that it was about to when its lease ran out, but may not go on to another. */
  acts(verb: string, subject: string, about = subject) {
    const leaseUntil = this.sim.referee.leases.get(this.holders.get(subject) ?? '') ?? Infinity;
    // What it heard before the clock was set back is dated in the future.
    if (leaseUntil < Math.min(this.heardAt.get(about) ?? 0, this.sim.time.shown))
      this.sim.fail('fence', `${this.name} goes on to ${verb} ${subject} after its lease has run out`);
  }
}
