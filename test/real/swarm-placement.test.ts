// The planner against Swarm's own scheduler. SWARM_SEEDS sets how many random workloads are tried.
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { underRule } from '../../src/model/observation.js';
import type { Plan } from '../../src/model/plan.js';
import { parseRule } from '../../src/model/rule.js';
import { createSwarmProvisioner } from '../../src/provision/swarm/index.js';
import { isLive, isWaiting, type Task } from '../../src/provision/swarm/replies.js';
import { planPool } from '../../src/scaler/plan/index.js';
import { actionContext } from '../provision/contract.js';
import { pluginContext } from '../support/plugin.js';
import { seeded } from '../support/random.js';
import { eventually } from '../support/wait.js';
import { type Dockerd, startDockerd } from './support/dockerd.js';
import { addHost } from './support/hosts.js';
import { startSwarm, type TestSwarm } from './support/swarm.js';

const SEEDS = Array.from({ length: Number(process.env.SWARM_SEEDS ?? 4) }, (_, index) => index + 1);
const KINDS: Record<string, string>[] = [{ zone: 'a', disk: 'ssd' }, { zone: 'b', disk: 'hdd' }, { zone: 'b' }];
const CONSTRAINTS = ['zone==a', 'zone!=a', 'disk==ssd', 'disk==SSD', 'disk!=hdd', 'disk==tape'];
const MOST_ROUNDS = 5;

let swarm: TestSwarm;
let provisioner: ReturnType<typeof createSwarmProvisioner>;
let size: { memory: number; cpu: number };
/** An engine takes seconds to start, so to rent a machine is to open a spare worker with its kind's labels. */
const workers = new Map<string, Dockerd>();
const rented = new Map<string, number>();
const tally = { nodesAdded: 0, growthsOfSeveralRounds: 0, removals: 0, moves: 0, drains: 0 };

beforeAll(async () => {
  swarm = await startSwarm();
  provisioner = createSwarmProvisioner({ address: swarm.manager.socket }, pluginContext());
  const { MemTotal, NCPU } = await swarm.manager.api.info();
  size = { memory: MemTotal, cpu: NCPU };
});
afterEach(async () => {
  await swarm.removeServices();
  for (const id of rented.keys()) await giveBack(id);
});
afterAll(async () => {
  console.log(tally);
  await provisioner?.close?.();
  await swarm?.stop();
});

const liveTasks = async () => ((await swarm.manager.api.listTasks()) as Task[]).filter(isLive);
const metadataOf = (kind: number) => ({ iaas: 'cloud', type: `kind-${kind}` });

async function setNode(id: string, changes: object) {
  const node = swarm.manager.api.getNode(id);
  await eventually('a node to be updated', async () => {
    const { Spec, Version } = await node.inspect();
    await node.update({ ...Spec, ...changes, version: Version.Index });
    return true;
  });
}

async function giveBack(id: string) {
  await setNode(id, { Availability: 'drain', Labels: {} });
  rented.delete(id);
}

async function rent(kind: number) {
  let id = [...workers.keys()].find((spare) => !rented.has(spare));
  if (!id) {
    const engine = await startDockerd(await addHost(`worker-${workers.size + 1}`));
    workers.set((id = await swarm.join(engine)), engine);
  }
  await setNode(id, { Availability: 'active', Labels: { pool: 'web', ...KINDS[kind] } });
  rented.set(id, kind);
  return id;
}

async function untilAllRunOrWait() {
  const { api } = swarm.manager;
  await eventually('each replica to run or be refused', async () => {
    const [services, tasks] = [await api.listServices(), (await api.listTasks()) as Task[]];
    const wanted = services.reduce((sum, { Spec }) => sum + (Spec!.Mode!.Replicated?.Replicas ?? 0), 0);
    return (
      tasks.every((task) => isWaiting(task) || isLive(task) === (task.Status.State === 'running')) &&
      tasks.filter((task) => isLive(task) && task.Slot).length === wanted
    );
  });
}

/** The scheduler tries all waiting tasks together, so once it has refused a new one, its other refusals are fresh. */
async function settle() {
  await untilAllRunOrWait();
  const TaskTemplate = { ContainerSpec: { Image: swarm.image }, Placement: { Constraints: ['node.id==none'] } };
  const canary = await swarm.manager.api.createService({ Name: 'canary', TaskTemplate });
  await untilAllRunOrWait();
  await canary.remove();
  await untilAllRunOrWait();
}

/** Plans the pool, and checks that Swarm has refused nothing for which the planner sees room. */
async function look() {
  await settle();
  const templates = KINDS.map((labels, kind) => ({ ...metadataOf(kind), ...size, labels, pricePerHour: 3 - kind }));
  const eager = { minNodes: 0, maxNodes: 100, maxRemoveAtOnce: '100%', scaleDownAfter: 0 };
  const rule = parseRule({ maxMemoryRatio: 1, spareMemory: 0, templates, ...eager });
  const { signal } = actionContext();
  const view = await provisioner.observe({ machines: [], fresh: true, templateLabels: () => KINDS, signal });
  const seen = await view.read('web');
  const nodes = underRule(seen.nodes, rule).map((node) => ({ ...node, metadata: metadataOf(rented.get(node.id)!) }));
  const plan = planPool({ ...seen, pool: 'web', rule, nodes });
  const story = JSON.stringify({ ...seen, plan });
  expect(plan.fitting, story).toBeUndefined();
  return { nodes, pending: seen.pending, plan, story };
}

/** Swarm places one task at a time and never goes back. With one service to place it can waste no room. */
async function grow() {
  let seen = await look();
  for (let round = 1; seen.plan.add.length > 0; round++) {
    const { plan, pending, story } = seen;
    expect(round, story).toBeLessThanOrEqual(MOST_ROUNDS);
    tally.growthsOfSeveralRounds += Number(round === 2);
    const added = [];
    for (const { template } of plan.add) added.push(await rent(template!));
    tally.nodesAdded += added.length;
    seen = await look();
    const hopeful = pending.filter(({ id }) => !plan.unplaceable.includes(id));
    if (new Set(hopeful.map(({ app }) => app)).size > 1) continue;
    expect([seen.plan.add, seen.pending.length], story).toEqual([[], plan.unplaceable.length]);
    const inUse = seen.nodes.filter(({ units }) => units!.some(({ daemon }) => !daemon)).map(({ id }) => id);
    expect(inUse, story).toEqual(expect.arrayContaining(added));
  }
  // What still waits must get no place on a new machine of any kind.
  for (const kind of seen.pending.length > 0 ? KINDS.keys() : []) {
    const probe = await rent(kind);
    expect((await look()).pending.length, seen.story).toBe(seen.pending.length);
    await giveBack(probe);
  }
}

/** Has Swarm replace each task while only its planned node is open. That tries the proof of fit itself. */
async function steer({ moves, remove }: Plan) {
  for (const id of rented.keys()) await setNode(id, { Availability: 'pause' });
  for (const { unit, from, to } of moves) {
    await setNode(to, { Availability: 'active' });
    const { Status } = await swarm.manager.api.getTask(unit).inspect();
    await workers.get(from)!.api.getContainer(Status.ContainerStatus.ContainerID).kill();
    await eventually('the task to end', async () => (await liveTasks()).every(({ ID }) => ID !== unit));
    await settle();
    await setNode(to, { Availability: 'pause' });
  }
  for (const id of rented.keys()) if (!remove.includes(id)) await setNode(id, { Availability: 'active' });
}

async function shrink() {
  const { nodes, pending, plan, story } = await look();
  const moved = nodes.flatMap(({ units }) => units!).filter(({ id }) => plan.moves.some(({ unit }) => unit === id));
  if (new Set(moved.map(({ app }) => app)).size > 1) await steer(plan);
  else {
    const leaving = plan.remove.map((id) => ({ id, pool: 'web' }));
    for (const node of leaving) await provisioner.cordon!(node, actionContext());
    for (const node of leaving) await provisioner.drain(node, [], actionContext());
    tally.drains += Number(moved.length > 0);
  }
  for (const id of plan.remove) await giveBack(id);
  tally.removals += plan.remove.length;
  tally.moves += moved.length;
  const ids = (units: { id: string }[]) => units.map(({ id }) => id).sort();
  expect(ids((await look()).pending), story).toEqual(ids(pending));
}

test.each(SEEDS)(
  'the planner agrees with Swarm on the random workload %i',
  async (seed) => {
    const random = seeded(seed);
    const maybe = (chance: number, flag: string) => (random.chance(chance) ? [flag] : []);
    const create = (name: string, share: number, ...flags: string[]) =>
      swarm.create(
        name,
        '--constraint=node.labels.pool==web',
        '--restart-delay=1ms',
        '--stop-signal=KILL',
        `--reserve-memory=${Math.floor(share * size.memory)}`,
        ...maybe(0.4, `--constraint=node.labels.${random.pick(CONSTRAINTS)}`),
        ...flags,
      );

    if (random.chance(0.5)) await create('agent', 0.2, '--mode=global');
    const names = ['api', 'shop', 'jobs', 'mail'];
    for (const name of names) {
      await create(
        name,
        random.pick(name === 'api' ? [0.45, 0.7] : [0.1, 0.1, 0.25, 0.35]),
        `--replicas=${random.between(name === 'api' ? 2 : 1, 3)}`,
        ...maybe(0.3, `--reserve-cpu=${random.pick([0.25, 0.5]) * size.cpu}`),
        ...maybe(0.3, `--replicas-max-per-node=${random.between(1, 2)}`),
        ...maybe(0.2, '--publish=mode=host,published=8080,target=80'),
        ...maybe(0.2, '--placement-pref=spread=node.labels.zone'),
      );
      if (random.chance(0.6)) await grow();
    }
    await grow();
    // With the largest gone, what is left is worth moving.
    await swarm.docker('service', 'rm', 'api');
    await shrink();
  },
  300_000,
);
