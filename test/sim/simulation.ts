import type { App } from '../../src/app/open.js';
import type { EventDocument } from '../../src/events/types.js';
import { ownershipLabels, POOL_LABEL } from '../../src/model/labels.js';
import { isLiving, type Machine } from '../../src/model/machine.js';
import { runDaemon } from '../../src/scaler/daemon.js';
import { seeded } from '../support/random.js';
import { Bill } from './bill.js';
import { MemoryDatabase } from './database.js';
import { Fleet } from './fleet.js';
import { GroupReferee } from './group-referee.js';
import { ScalingGroup } from './group.js';
import { openInstance } from './instance.js';
import { TELL } from './lies.js';
import { BEFALL } from './mishaps.js';
import { LATEST_MS, Network } from './network.js';
import { Referee } from './referee.js';
import { unrest } from './rest.js';
import {
  type Fault,
  FLEET_SEEDS,
  GROUP_EVERY,
  LIES,
  MISHAPS,
  type PoolRule,
  ruleOf,
  scenarioOf,
  SERVICE_SEEDS,
} from './scenario.js';
import { ScaledService } from './service.js';
import { type Process, START, VirtualTime } from './time.js';
import { type Server, World } from './world.js';

/** Several back-offs at their longest. */
const LONGEST_SETTLING_MS = 40 * 60_000;

export interface Outcome {
  seed: number;
  failure?: { check: string; message: string };
  history: string[];
  counts: Record<string, number>;
}

/** One seed: instances of the real daemon in a storm of faults, and then a calm in which all must come right. */
export class Simulation {
  readonly time = new VirtualTime();
  readonly database = new MemoryDatabase(() => this.time.shown);
  readonly events = this.database.collection('events').docs as Map<string, EventDocument>;
  readonly machines = this.database.collection('machines').docs as Map<string, Machine>;
  readonly network = new Network(this);
  readonly referee = new Referee(this);
  readonly groupReferee = new GroupReferee(this);
  readonly bill = new Bill(this);
  /** By pool: the keys of the machines that its latest pass reported as held. */
  readonly held = new Map<string, string[]>();
  /** By pool: the reasons of its latest plan. */
  readonly said = new Map<string, string>();
  readonly instances = new Map<Process, AbortController>();
  readonly apps = new Map<Process, App>();
  /** Cloud ids of the machines that the ledger has had. */
  readonly recorded = new Set<string | undefined>();
  readonly random;
  readonly scenario;
  readonly world;
  readonly group?: ScalingGroup;
  readonly service?: ScaledService;
  readonly fleet?: Fleet;
  readonly outcome: Outcome;
  isStormy = true;
  private readonly rules: { rule: PoolRule; until: number }[] = [];
  private started = 0;
  private liesEndAt = 0;
  private isOver = false;

  constructor(seed: number) {
    this.outcome = { seed, history: [], counts: {} };
    this.random = seeded(seed);
    // Seeds that are close give close numbers at first.
    for (let i = 0; i < 8; i++) this.random.fraction();
    this.scenario = scenarioOf(
      this.random,
      seed % GROUP_EVERY === 0,
      seed % SERVICE_SEEDS.every === SERVICE_SEEDS.remainder,
    );
    this.world = new World(this.time, this.random, this.scenario, (fault, chance) => this.strikes(fault, chance));
    const [{ name, group, serviceBy }] = this.scenario.pools;
    this.group = group && new ScalingGroup(this, name, group);
    this.service = serviceBy && new ScaledService(this, name, serviceBy);
    this.fleet = seed % FLEET_SEEDS.every === FLEET_SEEDS.remainder ? new Fleet(this) : undefined;
  }

  async run(): Promise<Outcome> {
    const uninstall = this.time.install(this.random);
    const crashed = (error: unknown) => this.fail('rejection', `nothing handled ${String(error)}`);
    process.on('unhandledRejection', crashed);
    try {
      this.begin();
      await this.time.runUntil(() => this.isOver);
    } finally {
      process.off('unhandledRejection', crashed);
      uninstall();
    }
    return this.outcome;
  }

  note(line: string) {
    this.outcome.history.push(`${((this.time.now - START) / 1000).toFixed(3)} ${line}`);
  }

  count(what: string) {
    this.outcome.counts[what] = (this.outcome.counts[what] ?? 0) + 1;
  }

  fail(check: string, message: string) {
    this.outcome.failure ??= { check, message };
    this.isOver = true;
  }

  strikes(fault: Fault, chance: number) {
    const strikes = this.isStormy && this.scenario.faults.has(fault) && this.random.chance(chance);
    if (strikes) this.count(fault);
    return strikes;
  }

  entryOf({ machine }: Server) {
    return [...this.machines.values()].find((entry) => entry.cloudId === machine.id && isLiving(entry));
  }

  /** For a lie, which may outlast the storm. */
  lasts(ms: number, end: () => void) {
    this.liesEndAt = Math.max(this.liesEndAt, this.time.now + ms);
    this.time.after(ms, end);
  }

  setRule(rule: PoolRule) {
    for (const old of this.rules) if (old.rule.pool === rule.pool) old.until = Math.min(old.until, this.time.now);
    this.rules.push({ rule, until: Infinity });
    this.database.collection('rules').replaceOne({ _id: rule.pool }, rule, { upsert: true });
    this.note(`the rule is ${JSON.stringify(rule)}`);
  }

  /** The pool's rules that have been in force at or after this time. */
  rulesSince(pool: string, time: number) {
    return this.rules.filter(({ rule, until }) => rule.pool === pool && until >= time).map(({ rule }) => rule);
  }

  crash(process: Process) {
    process.dead = true;
    if (this.instances.delete(process)) this.startInstance();
  }

  stop(process: Process) {
    this.time.after(0, () => this.instances.get(process)?.abort(new Error('stopped')), process);
  }

  private begin() {
    const { time, random, scenario, world } = this;
    this.note(JSON.stringify({ ...scenario, faults: [...scenario.faults] }));
    this.database.onChange = (collection, before, after) => {
      if (after && collection === 'events') this.referee.eventChanged(before as EventDocument, after as EventDocument);
      if (after && collection === 'machines') this.referee.machineChanged(before as Machine, after as Machine);
      if (after && collection === 'machines') this.groupReferee.machineChanged(before as Machine, after as Machine);
      if (after && collection === 'machines') this.fleet?.machineChanged(before as Machine, after as Machine);
      if (after?.cloudId) this.recorded.add(after.cloudId);
    };
    // Another installation's machine of the same pool, and one that has only the pool's label. Neither is a node here.
    for (const labels of [ownershipLabels('other', 'web'), { [POOL_LABEL]: 'web' }])
      world.create({ name: `web-foreign${world.servers.size}`, labels, template: { iaas: 'sim' } }).pool = 'elsewhere';
    this.group?.fill();

    for (const pool of scenario.pools) {
      this.setRule(ruleOf(random, pool));
      const setLoad = (count: number) =>
        pool.serviceBy ? this.service?.setLoad(count) : world.setLoad(pool.name, count);
      let isHigh = true;
      const changeLoad = () => {
        isHigh = !isHigh;
        const count = isHigh ? random.between(6, 14) : random.between(0, 5);
        this.note(`the load of ${pool.name} is ${count}`);
        setLoad(count);
      };
      setLoad(random.between(4, 14));
      this.duringStorm(pool.serviceBy ? 200_000 : 50_000, changeLoad);
    }
    this.duringStorm(12_000, () => {
      const mishap = random.pick(MISHAPS);
      if (this.strikes(mishap, 1)) this.note(`${mishap}: ${BEFALL[mishap](this)}`);
    });
    this.duringStorm(30_000, () => {
      const lie = random.pick(LIES);
      if (this.strikes(lie, 1)) this.note(`${lie}: ${TELL[lie](this)}`);
    });
    if (this.service) this.duringStorm(60_000, () => this.note(`the service: ${this.service?.trouble()}`));
    if (this.fleet) this.duringStorm(30_000, () => this.note(`the fleet: ${this.fleet?.happen()}`));
    for (let i = 0; i < scenario.instances; i++) this.startInstance();
    time.after(scenario.stormMs, () => this.calm());
  }

  private duringStorm(longestGapMs: number, run: () => void) {
    this.time.after(this.random.between(1, longestGapMs), () => {
      if (!this.isStormy) return;
      run();
      this.duringStorm(longestGapMs, run);
    });
  }

  private startInstance() {
    const { random } = this;
    const skewMs = this.strikes('skew', 1) ? random.between(-600_000, 600_000) : 0;
    const process = { name: `p${++this.started}`, skewMs, stalledUntil: 0, dead: false };
    const stopping = new AbortController();
    this.instances.set(process, stopping);
    const live = async () => {
      const app = await openInstance(this, process, stopping.signal).catch((error: Error) =>
        this.note(`${process.name} can't start: ${error.message}`),
      );
      if (app) this.apps.set(process, app);
      if (app) await runDaemon(app);
      this.crash(process);
    };
    // Instances that start in the same second go on to contend for every lock.
    this.time.after(
      random.chance(0.5) ? random.between(0, 100) : random.between(0, 10_000),
      () => void live(),
      process,
    );
  }

  private calm() {
    const { time } = this;
    this.isStormy = false;
    this.note('the faults stop');
    for (const { name, serviceBy } of this.scenario.pools) {
      // A broken template tries the breaker only while its pool wants machines.
      if (this.world.broken.has(name) && !serviceBy) this.world.setLoad(name, 20);
      // Nodes that keep growing old would never be at rest.
      this.setRule({ ...this.rulesSince(name, Infinity)[0], enabled: true, maxNodeAge: 'off' });
    }
    const lyingMs = Math.max(0, this.liesEndAt - time.now);
    time.after(lyingMs, () => {
      this.note('the lies stop');
      for (const server of this.world.existing) server.takesNoWork = false;
      this.world.schedule();
    });
    // The wait for a trial may be as long as the breakage has been, and a started hour may have to run out.
    const giveUpAt = time.now + 2 * lyingMs + LONGEST_SETTLING_MS + (this.scenario.billsHours ? 3600_000 : 0);
    const check = () => {
      const [problem] = unrest(this);
      if (problem === undefined) void this.bill.compare().finally(() => (this.isOver = true));
      else if (time.now <= giveUpAt) time.after(5000, check);
      else {
        for (const [pool, reasons] of this.said) this.note(`${pool}: ${reasons}`);
        this.fail('rest', problem);
      }
    };
    // By then every stalled process has woken and every late request has landed.
    time.after(Math.max(lyingMs, LATEST_MS) + 1000, check);
  }
}
