// The planner against Nomad's own scheduler. NOMAD_SEEDS sets how many random clusters are tried, and NOMAD_FIRST_SEED where to start.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { admits } from '../../src/model/matching.js';
import type { Plan } from '../../src/model/plan.js';
import type { Snapshot, Unit } from '../../src/model/snapshot.js';
import { StrandedError } from '../../src/provision/provisioner.js';
import { seeded } from '../support/random.js';
import { DEVICE_CONSTRAINTS, GPU_ATTRIBUTES, OPERANDS } from './nomad-placement/operands.js';
import {
  constraint,
  groupOf,
  jobOf,
  oddClient,
  PLAIN_CLIENT,
  randomClient,
  randomJob,
  randomSystemJob,
} from './nomad-placement/scenarios.js';
import { newTrial, type Trial } from './nomad-placement/trial.js';
import { type ClientSpec, type Scheduler, startScheduler } from './support/nomad-clients.js';

const FIRST_SEED = Number(process.env.NOMAD_FIRST_SEED ?? 1);
const SEEDS = Array.from({ length: Number(process.env.NOMAD_SEEDS ?? 5) }, (_, index) => FIRST_SEED + index);
/** As many as vitest runs tests at a time. A test mostly waits. */
const SERVERS = 5;
const MOST_ROUNDS = 5;

const idle: Scheduler[] = [];
const tally = {
  growths: 0,
  nodesAdded: 0,
  growthsOfSeveralRounds: 0,
  steeredRemovals: 0,
  drains: 0,
  drainsUndone: 0,
  moves: 0,
};

beforeAll(async () => void idle.push(...(await Promise.all(Array.from({ length: SERVERS }, startScheduler)))));
afterAll(() => console.log(tally));

async function withTrial(kinds: ClientSpec[], work: (trial: Trial) => Promise<void>) {
  const scheduler = idle.pop() ?? (await startScheduler());
  const trial = newTrial(scheduler, kinds);
  await work(trial).finally(trial.close);
  idle.push(scheduler);
}

/** Nomad places one allocation at a time and never goes back, so it can waste a place that another needed. */
function choiceMatters(units: Unit[]) {
  return new Set(units.map(({ app }) => app)).size > 1 || units.some(({ apart = [] }) => apart.length > 1);
}

/** Looks, and checks that Nomad has refused nothing for which the planner sees room. */
async function look(trial: Trial) {
  const seen = await trial.look();
  expect(seen.pending.filter((unit) => !unit.waitsBecause)).toEqual([]);
  expect(seen.plan.fitting, JSON.stringify(seen)).toBeUndefined();
  return seen;
}

/** One plan's adds must be enough and all be used, unless Nomad had a choice that matters. */
async function grow(trial: Trial) {
  let seen = await look(trial);
  let rounds = 0;
  for (; seen.plan.add.length > 0; rounds++) {
    const { plan, pending } = seen;
    const story = JSON.stringify(seen);
    expect(rounds, story).toBeLessThan(MOST_ROUNDS);
    const added = await trial.add(plan);
    tally.nodesAdded += added.length;
    seen = await look(trial);
    const hopeful = new Set(pending.filter(({ id }) => !plan.unplaceable.includes(id)).map(({ app }) => app));
    const sets = pending.flatMap(({ app, memberOf = [] }) => (hopeful.has(app) ? memberOf : []));
    if (
      choiceMatters(
        pending.filter(({ app, memberOf }) => hopeful.has(app) || memberOf?.some((set) => sets.includes(set))),
      )
    )
      continue;
    expect([seen.plan.add, seen.pending.length], story).toEqual([[], plan.unplaceable.length]);
    expect(
      (await trial.scheduler.work()).map(({ NodeID }) => NodeID),
      story,
    ).toEqual(expect.arrayContaining(added));
  }
  if (seen.pending.length > 0) expect(await trial.placedOnNewNodes(), JSON.stringify(seen)).toEqual([]);
  tally.growths += Number(rounds > 0);
  tally.growthsOfSeveralRounds += Number(rounds > 1);
}

/** Has Nomad move each allocation while only its planned node is open. That tries the proof of fit itself. */
async function steer({ scheduler }: Trial, { moves, remove }: Plan) {
  const nodes = (await scheduler.call<{ ID: string }[]>('nodes')).map(({ ID }) => ID);
  const open = (ids: string[], Eligibility = 'eligible') =>
    Promise.all(ids.map((id) => scheduler.call(`node/${id}/eligibility`, { Eligibility })));
  await open(nodes, 'ineligible');
  for (const { unit, to } of moves) {
    await scheduler.call(`allocation/${unit}/stop`, {});
    await open([to]);
    await scheduler.settle();
    await open([to], 'ineligible');
  }
  await open(nodes.filter((id) => !remove.includes(id)));
  tally.steeredRemovals++;
}

/** A real drain. It may fail only where Nomad had a choice that matters, and chose otherwise than the plan. */
async function drain(trial: Trial, snapshot: Snapshot, plan: Plan) {
  const errors = await trial.drain(plan.remove);
  tally.drains++;
  if (errors.length === 0) return true;
  const story = JSON.stringify({ snapshot, plan });
  expect(errors, story).toEqual([expect.any(StrandedError)]);
  const units = new Map(snapshot.nodes.flatMap((node) => node.units ?? []).map((unit) => [unit.id, unit]));
  expect(choiceMatters(plan.moves.map(({ unit }) => units.get(unit)!)), story).toBe(true);
  const planned = plan.moves.map(({ unit, to }) => `${units.get(unit)?.app} ${to}`);
  const made = (await trial.scheduler.work())
    .filter(({ ID }) => !units.has(ID))
    .map((each) => `${each.JobID}.${each.TaskGroup} ${each.NodeID}`);
  const times = (move: string, moves: string[]) => moves.filter((each) => each === move).length;
  expect(
    made.some((move) => times(move, made) > times(move, planned)),
    story,
  ).toBe(true);
  tally.drainsUndone++;
  return false;
}

async function shrink(trial: Trial, isSteered: boolean) {
  const { snapshot, plan, pending } = await look(trial);
  if (plan.remove.length === 0) return;
  tally.moves += plan.moves.length;
  if (isSteered) await steer(trial, plan);
  else if (!(await drain(trial, snapshot, plan))) return;
  const story = JSON.stringify({ snapshot, plan });
  expect(
    (await trial.scheduler.work()).filter(({ NodeID }) => plan.remove.includes(NodeID)),
    story,
  ).toEqual([]);
  for (const id of plan.remove) await trial.destroy(id);
  const after = await look(trial);
  expect(
    after.pending.map(({ id }) => id).filter((id) => !pending.some((unit) => unit.id === id)),
    story,
  ).toEqual([]);
}

describe.concurrent('the planner agrees with Nomad', () => {
  test.each(SEEDS)('on the random cluster %i', async (seed) => {
    const random = seeded(seed);
    const some = <T>(least: number, most: number, make: (index: number) => T) =>
      Array.from({ length: random.between(least, most) }, (_, index) => make(index));
    const kinds = some(2, 4, () => randomClient(random));
    await withTrial(kinds, async (trial) => {
      const { scheduler } = trial;
      for (const kind of some(0, 3, () => random.between(0, kinds.length - 1))) await trial.rent(kind);
      for (const pool of ['web', 'other']) if (random.chance(0.4)) await scheduler.join(pool, oddClient(random, pool));
      for (const job of some(0, 2, (index) => randomSystemJob(random, `system-${seed}-${index}`)))
        await trial.submit(job);
      const waves = some(3, 4, (wave) => some(1, 2, (index) => randomJob(random, `job-${seed}-${wave}-${index}`)));
      for (const jobs of waves) {
        for (const job of jobs) await trial.submit(job);
        await grow(trial);
      }
      for (const { ID } of waves.flat()) if (random.chance(0.45)) await scheduler.purge(ID);
      await grow(trial);
      await shrink(trial, seed % 2 === 0);
    });
  });

  /** Nomad places each group that a lone node admits, and the planner must say the same of each. */
  async function expectSameVerdicts(
    client: ClientSpec,
    groups: [words: string, options: Parameters<typeof groupOf>[1]][],
  ) {
    await withTrial([client], async (trial) => {
      await trial.submit(
        jobOf(
          'table',
          groups.map(([, options], index) => groupOf(`g${index}`, options)),
        ),
      );
      const { snapshot: empty, pending } = await trial.look();
      await trial.rent(0);
      const [node] = (await trial.look()).snapshot.nodes;
      const placed = new Set((await trial.scheduler.work()).map(({ TaskGroup }) => `table.${TaskGroup}`));
      const wordsOf = (units: Unit[]) => units.map(({ app = '' }) => groups[Number(app.slice('table.g'.length))]?.[0]);
      const template = { labels: { ...empty.newNodeLabels, ...empty.rule.templates?.[0]?.labels } };

      expect([pending.length, placed.size > 0]).toEqual([groups.length, true]);
      expect(wordsOf(node!.units!.filter((unit) => unit.pinnedBecause?.includes('not modelled')))).toEqual([]);
      expect(wordsOf(pending.filter((unit) => admits(node!, unit) !== placed.has(unit.app!)))).toEqual([]);
      expect(wordsOf(pending.filter((unit) => !admits(template, unit) && placed.has(unit.app!)))).toEqual([]);
    });
  }

  test('on every operator, with awkward values', async () => {
    const values = [...new Set(OPERANDS.flatMap(({ lefts }) => lefts))];
    const meta = Object.fromEntries(values.map((value, index) => [`v${index}`, value]));
    const variable = (value: string) => `\${meta.v${values.indexOf(value)}}`;
    const constraints = OPERANDS.flatMap(({ operators, lefts, rights }) =>
      operators.flatMap((operator) => lefts.flatMap((left) => rights.map((right) => [left, operator, right] as const))),
    );
    await expectSameVerdicts(
      { ...PLAIN_CLIENT, memoryMb: 1e6, cores: 100, meta },
      constraints.map(([left, operator, right]) => [
        `${left} ${operator} ${right}`,
        { Constraints: [constraint(left.startsWith('${') ? left : variable(left), operator, right)] },
      ]),
    );
  });

  test('on the names of devices and the constraints on them', async () => {
    const devices = [{ Vendor: 'nvidia', Type: 'gpu', Name: 'Tesla T4', count: 100, Attributes: GPU_ATTRIBUTES }];
    const names = ['gpu', 'nvidia/gpu', 'amd/gpu', 'nvidia/gpu/Tesla T4', 'nvidia/gpu/A100', 'nvidia/fpga'];
    const requests = [
      ...names.map((Name) => ({ Name, Count: 1 })),
      { Name: 'gpu', Count: 101 },
      ...DEVICE_CONSTRAINTS.map((words) => ({ Name: 'gpu', Count: 1, Constraints: [constraint(...words)] })),
    ];
    await expectSameVerdicts(
      { ...PLAIN_CLIENT, devices },
      requests.map((request) => [JSON.stringify(request), { devices: [request] }]),
    );
  });

  const [x, y] = ['x', 'y'].map((datacenter) => ({ ...PLAIN_CLIENT, datacenter })) as [ClientSpec, ClientSpec];
  const perDatacenter = (count: number, memoryMb = 10) =>
    jobOf('api', [
      groupOf('a', { count, memoryMb, Constraints: [constraint('${node.datacenter}', 'distinct_property')] }),
    ]);

  test('a distinct_property gets a client in the other datacenter, and copies beyond the datacenters rent nothing', () =>
    withTrial([x, y], async (trial) => {
      await trial.rent(0);
      await trial.submit(perDatacenter(3));
      const { plan, pending } = await look(trial);
      expect(pending[0]?.waitsBecause).toBe(
        'the eligible nodes share their ${node.datacenter} with enough of its allocations (distinct_property)',
      );
      expect(plan.add).toMatchObject([{ metadata: { zone: 'y' } }]);

      await trial.add(plan);
      const after = await look(trial);
      expect([after.pending.length, after.plan.add, after.plan.remove]).toEqual([1, [], []]);
      expect(after.plan.reasons.map(({ code }) => code)).toContain('ruled-out');
    }));

  test('a distinct_property counts the allocations in other node pools', () =>
    withTrial([x, y], async (trial) => {
      await trial.scheduler.join('elsewhere', { ...x, pool: 'other' });
      await trial.submit({ ...perDatacenter(2), NodePool: 'all' });
      expect((await look(trial)).plan.add).toMatchObject([{ metadata: { zone: 'y' } }]);
    }));

  test('a system job is charged only to the templates that it would run on, before any has a node', () =>
    withTrial([x, y], async (trial) => {
      const agent = { ...jobOf('agent', [groupOf('a', { memoryMb: 1000 })]), Type: 'system', Datacenters: ['x'] };
      await trial.submit(agent);
      await trial.submit(jobOf('big', [groupOf('a', { memoryMb: 1500 })]));
      expect((await look(trial)).plan.add).toMatchObject([{ metadata: { zone: 'y' } }]);
    }));

  test.each([
    ['a host volume', { Volumes: { d: { Type: 'host', Source: 'data' } } }, 'lack a host volume that it may use'],
    [
      'a feature',
      { Constraints: [constraint('${meta.features}', 'set_contains', 'avx')] },
      'fail the constraint ${meta.features} set_contains avx',
    ],
    ['a device', { devices: [{ Name: 'gpu', Count: 1 }] }, 'lack a device'],
    ['more memory', { memoryMb: 5000 }, 'have too little free memory'],
  ])('nothing is rented for %s that the template is known to lack, and the unit says why it waits', (_, needs, words) =>
    withTrial([{ ...x, meta: { features: 'ssd' } }], async (trial) => {
      await trial.submit(jobOf('picky', [groupOf('a', needs)]));
      expect((await look(trial)).plan).toMatchObject({ add: [], unplaceable: ['default/picky.a#1'] });

      await trial.rent(0);
      await trial.scheduler.purge('picky');
      await trial.submit(jobOf('picky', [groupOf('a', needs)]));
      expect(await look(trial)).toMatchObject({
        plan: { add: [] },
        pending: [{ waitsBecause: `the eligible nodes ${words}` }],
      });
    }),
  );
});
