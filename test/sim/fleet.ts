import type { App } from '../../src/app/open.js';
import type { Notice } from '../../src/iaas/driver.js';
import type { Machine } from '../../src/model/machine.js';
import { cordon, drain, uncordon } from '../../src/scaler/operator/cordon.js';
import { orderReplacement, orderRollout } from '../../src/scaler/operator/replace.js';
import { isDataKnown, soundNodes, trouble } from './lies.js';
import type { PoolRule } from './scenario.js';
import type { Simulation } from './simulation.js';
import { isOpen, isOurs, type Server } from './world.js';

const NOTICE_MS = 120_000;
const ORDERS = { cordon, drain, replace: orderReplacement, uncordon };
export const FLEET_EVENTS = ['new image', 'cancelled rollout', 'notice', ...Object.keys(ORDERS)];
/** The causes for which a node may leave although an operator has closed it. */
const OVERRULING = ['operator', 'drain', 'interruption'];

/** An operator who looks after the machines, and a cloud that takes some back. */
export class Fleet {
  readonly notices: Notice[] = [];
  /** An order that failed may have closed its node all the same. */
  private readonly closed = new Set<Server>();
  private images = 0;
  private busy = 0;

  constructor(private readonly sim: Simulation) {}

  happen() {
    const { sim } = this;
    const { random } = sim;
    const what = random.pick([...FLEET_EVENTS, 'new image', 'notice']);
    const { name: pool } = random.pick(sim.scenario.pools);
    if (what === 'new image') this.newImage(pool);
    else if (what === 'cancelled rollout') this.order(what, (app) => orderRollout(app, pool, { cancel: true }));
    else {
      const known = soundNodes(sim).filter((server) => isDataKnown(sim, server) && sim.entryOf(server)?.joinedAt);
      const server = random.pick(what === 'uncordon' ? [...this.closed].filter((each) => !each.inMaintenance) : known);
      if (!server) return `no node for a ${what}`;
      if (what === 'notice') this.giveNotice(server);
      else this.orderOn(server, what as keyof typeof ORDERS);
      return `${what} ${server.machine.id}`;
    }
    return `${what} in ${pool}`;
  }

  /** Once the faults have stopped, the operator opens what was closed and has every rollout finished. */
  *unrest(): Generator<string> {
    const { sim } = this;
    if (this.busy > 0) return yield 'an order is under way';
    for (const server of this.closed) {
      if (!server.exists || (!server.cordoned && !sim.entryOf(server)?.cordoned)) this.closed.delete(server);
      else return yield (this.orderOn(server, 'uncordon'), `${server.machine.id} is closed by hand`);
    }
    for (const { name } of sim.scenario.pools) {
      const [old] = this.replaceable(sim.rulesSince(name, Infinity)[0]);
      if (!old) continue;
      if (sim.said.get(name)?.includes(`"poolscale roll ${name}"`))
        this.order('roll', (app) => orderRollout(app, name));
      yield `${old.machine.id} is outdated`;
    }
  }

  machineChanged(before: Machine | undefined, after: Machine) {
    const { sim } = this;
    if (before?.state === 'draining' || after.state !== 'draining') return;
    if (before?.cordoned && after.cordoned && !OVERRULING.includes(after.leaving ?? ''))
      sim.fail('cordon', `${after._id} leaves (${after.leaving}) although an operator has closed it`);
    const successors = [...sim.machines.values()].filter(({ succeeds }) => succeeds === after.node);
    const hasRun = ({ cloudId }: Machine) => sim.world.billed.find(({ machine }) => machine.id === cloudId)?.hasJoined;
    if (after.leaving === 'outdated' && !successors.some(hasRun))
      sim.fail('rollout', `${after._id} is drained before a machine has joined in its place`);
  }

  /** The machines of an old image that nothing stands in the way of replacing. */
  private replaceable({ pool, templates = [], maxHourlyCost, maxNodes }: PoolRule) {
    const { world, group } = this.sim;
    const own = world.existing.filter((server) => server.pool === pool && isOurs(server));
    const isLimited = maxHourlyCost !== undefined || own.length > maxNodes || world.pending.get(pool)?.length;
    if (isLimited || group?.pool === pool || !own.every(isOpen)) return [];
    return own.filter(
      (server) =>
        server.image !== templates[0]?.image &&
        this.sim.entryOf(server)?.origin === 'created' &&
        !server.units.some((unit) => unit.pinned),
    );
  }

  private newImage(pool: string) {
    const { sim } = this;
    const [rule] = sim.rulesSince(pool, Infinity);
    const image = `image-${++this.images}`;
    const templates = rule.templates?.map((template) => (template.group ? template : { ...template, image }));
    const replaceOutdated = sim.random.chance(0.5);
    sim.setRule({ ...rule, templates, replaceOutdated });
    if (replaceOutdated) sim.count('fleet: new image');
    else this.order('new image', (app) => orderRollout(app, pool));
  }

  private giveNotice(server: Server) {
    const { sim } = this;
    const notice = { id: server.machine.id, because: 'is reclaimed', endsAt: new Date(sim.time.shown + NOTICE_MS) };
    sim.count('fleet: notice');
    this.notices.push(notice);
    trouble(sim, [server], {}, NOTICE_MS);
    sim.lasts(NOTICE_MS, () => {
      this.notices.splice(this.notices.indexOf(notice), 1);
      if (!server.exists) return sim.count('fleet: gone before its notice ran out');
      if (server.isMember) sim.group?.end(server);
      else sim.world.destroy(server);
    });
  }

  private orderOn(server: Server, verb: keyof typeof ORDERS) {
    if (verb === 'cordon' || verb === 'drain') this.closed.add(server);
    this.order(verb, async (app) => (await ORDERS[verb](app, server.machine.id)).result);
  }

  /** As through the API of one of the daemons. It may be refused, and the daemon may die meanwhile. */
  private order(what: string, give: (app: App) => Promise<object>) {
    const { sim } = this;
    const [process, app] = sim.random.pick([...sim.apps].filter(([{ dead }]) => !dead)) ?? [];
    if (!app) return;
    const counts = Number(!sim.isStormy);
    this.busy += counts;
    const run = () =>
      give(app)
        .then(
          (result) => !Reflect.get(result, 'error') && sim.count(`fleet: ${what}`),
          (error: Error) => sim.note(`${what} is refused: ${error.message}`),
        )
        .finally(() => (this.busy -= counts));
    sim.time.after(0, () => void run(), process);
  }
}
