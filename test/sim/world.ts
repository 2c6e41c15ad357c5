import { SIMULATED_TYPES } from '../../src/backtest/sim/cloud.js';
import type { CreateRequest } from '../../src/iaas/driver.js';
import { INSTALLATION_LABEL, POOL_LABEL } from '../../src/model/labels.js';
import type { CloudMachine } from '../../src/model/machine.js';
import type { Labels, Unit } from '../../src/model/snapshot.js';
import { IaasError } from '../../src/plugin/errors.js';
import { type Fault, type Scenario, SERVICE, SETTINGS, SLOTS } from './scenario.js';
import type { Random, VirtualTime } from './time.js';

/** A machine and its node, as they really are. */
export interface Server {
  machine: CloudMachine;
  pool: string;
  memory: number;
  image?: string;
  hasJoined?: boolean;
  /** The cloud's own group has launched it. */
  isMember?: boolean;
  /** Lists and searches by name leave it out before this time. */
  listedFrom: number;
  exists: boolean;
  inCluster: boolean;
  up: boolean;
  /** By poolscale. */
  cordoned: boolean;
  /** An operator has closed it. */
  inMaintenance?: boolean;
  /** It works, but nothing can reach it. */
  isCutOff?: boolean;
  /** Who leaves it out of every answer. */
  omittedBy?: 'cloud' | 'cluster';
  /** The scheduler puts nothing on it, and gives no reason. */
  takesNoWork?: boolean;
  /** It went down with a unit that was not to be lost. */
  heldPinned?: boolean;
  /** Until then something is wrong with it, or a process may still be acting on that. */
  troubledUntil: number;
  /** By the cloud's clock. */
  endedAt?: number;
  /** How far the clock had been set by then. */
  stepAtEnd?: number;
  units: Unit[];
}

/** As on Docker: a copy is started on the target, and then the unit is stopped where it was. */
export interface Move {
  unit: string;
  from?: Server;
  to?: Server;
  copy?: Unit;
}

export const isOurs = ({ machine, isMember = false }: Server) =>
  isMember || machine.labels[INSTALLATION_LABEL] === SETTINGS.installation;
export const isOpen = (server: Server) => server.up && !server.cordoned && !server.inMaintenance;

/** A cloud, and a cluster whose scheduler evicts units whether or not they have anywhere to go. */
export class World {
  readonly servers = new Map<string, Server>();
  readonly pending = new Map<string, Unit[]>();
  /** Zones without stock, and until when. */
  readonly soldOut = new Map<string, number>();
  /** Pools whose new machines all have this fault. */
  readonly broken = new Map<string, 'neverJoins' | 'takesNoWork'>();
  /** Pools of which the cluster shows nothing, as if it were another cluster. */
  readonly blanked = new Set<string>();
  /** Those that are under way or were left half done. */
  readonly moves = new Set<Move>();
  /** Every machine that there has been. */
  readonly billed: Server[] = [];
  private made = 0;

  constructor(
    private readonly time: VirtualTime,
    private readonly random: Random,
    private readonly scenario: Scenario,
    private readonly strikes: (fault: Fault, chance: number) => boolean,
  ) {
    for (const { name } of scenario.pools) this.pending.set(name, []);
  }

  get existing() {
    return [...this.servers.values()].filter(({ exists }) => exists);
  }

  nodesOf(pool: string) {
    return [...this.servers.values()].filter((server) => server.inCluster && server.pool === pool);
  }

  create({
    name,
    labels,
    template: { type = 'small', zone = 'a', image },
  }: Pick<CreateRequest, 'name' | 'labels' | 'template'>) {
    const { random, time } = this;
    const namesake = this.scenario.repeatableCreate && this.existing.find(({ machine }) => machine.name === name);
    if (namesake) return namesake;
    if ((this.soldOut.get(zone) ?? 0) > time.now) throw new IaasError('capacity', `zone ${zone} is sold out`);
    const id = `m${++this.made}`;
    const server: Server = {
      machine: { id, name, state: 'running', addresses: {}, labels, type, zone, createdAt: new Date(time.shown) },
      pool: labels[POOL_LABEL],
      memory: SIMULATED_TYPES[type].memory ?? 0,
      image,
      listedFrom: time.now + (this.strikes('listLags', 0.5) ? random.pick([1000, 4000, 4000, 25_000]) : 0),
      exists: true,
      inCluster: false,
      up: false,
      cordoned: false,
      troubledUntil: 0,
      units: [],
    };
    this.servers.set(id, server);
    this.billed.push(server);
    const broken = this.broken.get(server.pool);
    server.takesNoWork = broken === 'takesNoWork' || this.strikes('takesNoWork', 0.15);
    if (broken === 'neverJoins' || this.strikes('neverJoins', 0.15)) return server;
    const bootMs = this.strikes('joinsLate', 0.2) ? random.between(25_000, 50_000) : random.between(500, 5000);
    time.after(bootMs, () => this.bringUp(server));
    return server;
  }

  list(labels: Labels) {
    const wanted = Object.entries(labels);
    return this.existing
      .filter(({ listedFrom, omittedBy }) => listedFrom <= this.time.now && omittedBy !== 'cloud')
      .map(({ machine }) => machine)
      .filter((machine) => wanted.every(([key, value]) => machine.labels[key] === value));
  }

  destroy(server: Server) {
    server.exists = server.up = server.isCutOff = false;
    server.endedAt = this.time.shown;
    server.stepAtEnd = this.time.stepMs;
    this.evict(server, () => true);
    if (!server.inCluster) this.servers.delete(server.machine.id);
  }

  bringUp(server: Server) {
    if (!server.exists) return;
    server.up = server.inCluster = server.hasJoined = true;
    this.schedule();
  }

  /** Local data stays where it is. */
  bringDown(server: Server) {
    server.up = false;
    server.heldPinned ||= server.units.some((unit) => unit.pinned);
    this.evict(server, (unit) => !unit.localData);
  }

  reopen(server: Server) {
    server.cordoned = false;
    this.schedule();
  }

  forget(server: Server) {
    server.inCluster = false;
    if (!server.exists) this.servers.delete(server.machine.id);
  }

  /** Its units, and the copies that have been started on it. */
  runningOn(server: Server) {
    const copies = [...this.moves].flatMap(({ to, copy }) => (to === server && copy ? copy : []));
    return copies.length > 0 ? [...server.units, ...copies] : server.units;
  }

  /** Starts or stops ordinary units until the pool has this many. */
  setLoad(pool: string, count: number) {
    const waiting = this.pending.get(pool) ?? [];
    const units = [...this.nodesOf(pool).flatMap((server) => server.units), ...waiting].filter((unit) => !unit.pinned);
    for (let present = units.length; present < count; present++) this.addUnit(pool);
    const stopped = new Set<Unit>();
    while (units.length > count) stopped.add(units.splice(this.random.between(0, units.length - 1), 1)[0]);
    const stays = (unit: Unit) => !stopped.has(unit);
    for (const server of this.nodesOf(pool)) server.units = server.units.filter(stays);
    this.pending.set(pool, this.pending.get(pool)?.filter(stays) ?? []);
    this.schedule();
  }

  addUnit(pool: string, traits: Partial<Unit> = {}) {
    const { unitMemory: memory, serviceBy } = this.poolNamed(pool);
    const unit = { id: `u${++this.made}`, app: serviceBy && !traits.pinned ? SERVICE.name : 'app', memory, ...traits };
    this.pending.set(pool, [...(this.pending.get(pool) ?? []), unit]);
  }

  /** How many units the node can hold. */
  capacityOf({ pool, memory }: Pick<Server, 'pool' | 'memory'>) {
    const { byMemory, unitMemory } = this.poolNamed(pool);
    return Math.min(byMemory ? Infinity : SLOTS, Math.floor(memory / unitMemory));
  }

  /** Says whether the unit was there, and the target had room. */
  move(id: string, from: Server | undefined, to: Server | undefined) {
    const unit = from?.units.find((each) => each.id === id);
    if (!from || !to || !unit || !this.hasRoom(to)) return false;
    from.units = from.units.filter((each) => each !== unit);
    to.units = [...to.units, unit];
    this.schedule();
    return true;
  }

  /** Says whether it could. A move that has been settled can't go on. */
  startCopy(move: Move) {
    const { from, to } = move;
    const unit = from?.units.find(({ id }) => id === move.unit);
    if (!unit || !to || from?.isCutOff || !this.hasRoom(to) || !this.moves.has(move)) return false;
    move.copy = { ...unit, id: `${unit.id}-copy` };
    return true;
  }

  /** Finishes a move whose copy runs, and drops any other. Says whether both hosts could be reached. */
  settle(move: Move) {
    const { from, to, copy } = move;
    if (from?.isCutOff || to?.isCutOff) return false;
    const unit = from?.units.find(({ id }) => id === move.unit);
    if (this.moves.delete(move) && copy && unit && from && to) {
      from.units = from.units.filter((each) => each !== unit);
      to.units = [...to.units, unit];
    }
    this.schedule();
    return true;
  }

  evict(server: Server, leaves: (unit: Unit) => boolean) {
    for (const move of this.moves) if (move.from === server || move.to === server) this.moves.delete(move);
    if (server.units.length === 0) return;
    this.pending.set(server.pool, [...(this.pending.get(server.pool) ?? []), ...server.units.filter(leaves)]);
    server.units = server.units.filter((unit) => !leaves(unit));
    this.schedule();
  }

  schedule() {
    for (const [pool, waiting] of this.pending) {
      const place = (unit: Unit) => {
        const open = this.nodesOf(pool).filter((server) => this.hasRoom(server));
        const [emptiest] = open.sort((a, b) => a.units.length - b.units.length);
        if (emptiest) emptiest.units = [...emptiest.units, unit];
        return emptiest !== undefined;
      };
      this.pending.set(
        pool,
        waiting.filter((unit) => !place(unit)),
      );
    }
  }

  private hasRoom(server: Server) {
    const takesWork = isOpen(server) && !server.isCutOff && !server.takesNoWork;
    return takesWork && this.runningOn(server).length < this.capacityOf(server);
  }

  poolNamed(pool: string) {
    return this.scenario.pools.find(({ name }) => name === pool) ?? this.scenario.pools[0];
  }
}
