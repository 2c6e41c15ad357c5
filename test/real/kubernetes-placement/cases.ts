import pLimit from 'p-limit';
import { describe, expect, test } from 'vitest';
import type { Provisioner } from '../../../src/provision/provisioner.js';
import { preview } from '../../../src/scaler/preview.js';
import { intercept, useWorlds } from '../../support/world.js';
import type { Kubernetes } from '../support/kubernetes.js';
import { mounting } from '../support/workloads.js';
import { CLAIMS, HOST, type Kind, type Replica, ZONE } from './scenario.js';
import type { Stage } from './stage.js';

const SAFE = { annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' } };
const KEEP = { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } };
const TYPE = 'node.kubernetes.io/instance-type';
const MEMORY: Record<string, number> = { small: 4096, large: 16_384 };

const template = (zone: string, fields = {}) => ({
  iaas: 'sim',
  type: 'small',
  zone,
  labels: { [ZONE]: zone },
  ...fields,
});
const term = (topologyKey: string, app: string) => ({ topologyKey, labelSelector: { matchLabels: { app } } });
const required = (key: string, app: string) => ({ requiredDuringSchedulingIgnoredDuringExecution: [term(key, app)] });
const apart = (key: string, app: string) => ({ affinity: { podAntiAffinity: required(key, app) } });
const near = (key: string, app: string) => ({ affinity: { podAffinity: required(key, app) } });
const spread = (key: string, minDomains?: number) => ({
  topologySpreadConstraints: [{ ...term(key, 'api'), maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', minDomains }],
});

function pods(count: number, app: string, spec: Replica['spec'] = {}, fields: Partial<Replica> = {}): Replica[] {
  const shared = {
    namespace: 'shop',
    app,
    labels: { app },
    memory: 400,
    spec: { nodeSelector: { pool: 'web' }, ...spec },
  };
  return Array.from({ length: count }, (_, index) => ({ ...shared, name: `${app}-${index}`, ...fields }));
}

const filler = (app: string) => pods(1, app, {}, { memory: 4000 });
/** Three can be attached anywhere. */
const withVolumes = () =>
  CLAIMS.filter(({ zone }) => !zone).flatMap(({ name }) => pods(1, 'api', mounting(name), { name }));

/** Ordinary workloads, each through the whole scaler: its database, a simulated cloud, and the real scheduler. */
export function describeCases(
  parts: () => { kube: Kubernetes; stage: Stage; connect: (section?: object) => Provisioner },
) {
  const newWorld = useWorlds();

  /** The pool starts with one node for each entry of `held`, which gives its zone and its pods. A node attaches two volumes. */
  async function start(held: [string, Replica[]][], rule = {}, { daemons = [] as Replica[], section = {} } = {}) {
    const { stage, connect } = parts();
    await stage.reset(daemons);
    const templates = ['x', 'y'].map((zone) => template(zone));
    const usual = {
      maxContainerCount: undefined,
      maxMemoryRatio: 1,
      spareMemory: 0,
      minNodes: 0,
      maxNodes: 7,
      templates,
    };
    const world = await newWorld({ rule: { ...usual, ...rule }, provisioners: () => ({ k8s: connect(section) }) });
    const setRule = (changes: object) => world.setRule({ ...usual, ...rule, ...changes });
    const inTurn = pLimit(1);
    let joined: Kind[] = [];
    intercept(world.cloud, 'create', async (proceed, { name, pool, template: { type = '', zone = '', labels } }) => {
      const kind = { type, zone, memory: MEMORY[type], cpu: 2, volumes: 2, labels: { ...labels, pool, [TYPE]: type } };
      joined.push(kind);
      await inTurn(() => stage.addNodes([kind], [name]));
      return proceed();
    });
    const all = { ...usual, ...rule }.templates;
    for (const [index, [zone, own]] of held.entries()) {
      await setRule({ minNodes: index + 1, templates: all.filter((each) => each.zone === zone) });
      await world.pass();
      for (const pod of own) await stage.putBack(pod, [...stage.nodes.keys()][index]);
    }
    await setRule({});
    const plan = async () => (await preview((await world.instance()).app, { pool: 'web' }))[0].plan;
    return {
      world,
      stage,
      setRule,
      plan,
      codes: async () => (await plan())?.reasons.map(({ code }) => code),
      /** Submits the pods and runs one pass. Gives the nodes that it rented, and how many pods are left waiting. */
      async grow(added: Replica[] = []) {
        joined = [];
        await stage.submit(added);
        expect((await world.pass()).errors).toEqual([]);
        await stage.submit(await stage.withdraw([...stage.waiting.keys()]));
        const zones = joined.map(({ zone }) => zone).sort();
        return { rented: joined, zones: zones.join(''), waiting: stage.waiting.size };
      },
    };
  }

  describe('one pass rents what is needed', () => {
    const queue = pods(1, 'queue', {}, { memory: 4000 });
    test.each<[string, [string, Replica[]][], Replica[], RegExp]>([
      [
        'for a spread, in the zone that is full',
        [
          ['x', []],
          ['y', filler('b')],
        ],
        pods(4, 'api', spread(ZONE)),
        /^y$/,
      ],
      ["for an anti-affinity to another's pod", [['x', pods(1, 'queue')]], pods(1, 'api', apart(HOST, 'queue')), /^.$/],
      ['for a spread over five hosts', [], pods(5, 'api', spread(HOST, 5)), /^.{5}$/],
      ['for an anti-affinity by zone', [], pods(2, 'api', apart(ZONE, 'api')), /^xy$/],
      [
        'for an affinity, in its zone',
        [
          ['x', filler('a')],
          ['y', queue],
        ],
        pods(1, 'api', near(ZONE, 'queue')),
        /^y$/,
      ],
      ['for more volumes than a node attaches', [['x', filler('a')]], withVolumes(), /^..$/],
      ["for a volume's zone", [['x', pods(1, 'a')]], pods(1, 'db', mounting('disk-y-1')), /^y$/],
      [
        'for a label that only a node of the template shows',
        [['x', filler('a')]],
        pods(1, 'api', { nodeSelector: { [TYPE]: 'small' } }),
        /^.$/,
      ],
    ])('%s', async (_, held, added, zones) => {
      const pool = await start(held, { scaleDownAfter: '1h' });
      expect(await pool.grow(added)).toMatchObject({ zones: expect.stringMatching(zones), waiting: 0 });
    });

    test('for each of three zones, and nothing for a fourth replica', async () => {
      const pool = await start([], { templates: ['x', 'y', 'z'].map((zone) => template(zone)) });
      expect(await pool.grow(pods(4, 'api', apart(ZONE, 'api')))).toMatchObject({ zones: 'xyz', waiting: 1 });
      expect([(await pool.grow()).zones, await pool.codes()]).toEqual(['', expect.arrayContaining(['ruled-out'])]);
    });

    test('of the cheap template, where a DaemonSet runs only on the dear one', async () => {
      const templates = [template('x'), template('y', { type: 'large', labels: { disk: 'ssd' } })];
      const daemons = pods(1, 'agent', { nodeSelector: { disk: 'ssd' } }, { memory: 2500 });
      const pool = await start([['y', pods(1, 'a', {}, { memory: 13_000 })]], { templates }, { daemons });
      expect(await pool.grow(pods(1, 'api', {}, { memory: 3500 }))).toMatchObject({ zones: 'x', waiting: 0 });
    });

    test('in the cheaper pool, for a pod that names none', async () => {
      const pool = await start([]);
      await pool.setRule({ pool: 'a-dear', templates: [template('x', { pricePerHour: 0.7, currency: 'EUR' })] });
      const grown = await pool.grow(pods(1, 'api', { nodeSelector: {} }));
      expect(grown).toMatchObject({ rented: [{ labels: { pool: 'web' } }], waiting: 0 });
    });

    test.each([
      [-20, undefined, 0],
      [-10, undefined, 1],
      [-20, -20, 1],
    ])('for a pod of priority %i under the cut-off %s: %i', async (value, minPriority, nodes) => {
      const metadata = { name: `low${value}${minPriority ?? ''}` };
      await parts().kube.create({ apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata, value });
      const pool = await start([], {}, { section: { minPriority } });
      expect((await pool.grow(pods(1, 'batch', { priorityClassName: metadata.name }))).rented).toHaveLength(nodes);
    });

    test('for a pod that asks for disk, only if its cloud predicts enough', async () => {
      const asking = (app: string, size: string) =>
        pods(1, app, {
          containers: [{ name: 'main', image: 'none', resources: { requests: { 'ephemeral-storage': size } } }],
        });
      const { world, stage, plan } = await start([]);
      const resources = { 'ephemeral-storage': 40 * 2 ** 30 };
      intercept(world.cloud, 'describe', async (proceed) => ({ ...((await proceed()) as object), resources }));
      await stage.submit([...asking('modest', '30Gi'), ...asking('greedy', '50Gi')]);
      expect(await plan()).toMatchObject({
        add: [{ units: [expect.stringContaining('modest')] }],
        unplaceable: [expect.stringContaining('greedy')],
      });
    });
  });

  describe('of two nodes whose load would fit on one', () => {
    const halves = (all: Replica[], zones = 'xy'): [string, Replica[]][] =>
      [...zones].map((zone, index) => [zone, all.filter((_, i) => i % zones.length === index)]);
    const scratch = pods(2, 'api', { volumes: [{ name: 'tmp', emptyDir: {} }] });

    test.each<[string, Replica[], string]>([
      ['an anti-affinity by zone, though safe to evict', pods(2, 'api', apart(ZONE, 'api'), SAFE), 'kept-no-fit'],
      ['a spread, though safe to evict', pods(4, 'api', spread(ZONE), SAFE), 'kept-no-fit'],
      ["another's anti-affinity", [...pods(1, 'queue'), ...pods(1, 'api', apart(HOST, 'queue'))], 'kept-no-fit'],
      ['a limit on volumes', withVolumes(), 'kept-no-fit'],
      ['an emptyDir', scratch, 'kept-pinned'],
      ['do-not-disrupt', pods(2, 'api', {}, KEEP), 'kept-pinned'],
    ])('both stay for %s', async (_, all, code) => {
      const plan = await (await start(halves(all))).plan();
      expect(plan).toMatchObject({ remove: [], reasons: expect.arrayContaining([expect.objectContaining({ code })]) });
    });

    test.each<[string, [string, Replica[]][], object]>([
      ['under evictEmptyDir', halves(scratch), { evictEmptyDir: true }],
      ['from under a spread, if they share a zone', halves(pods(4, 'api', spread(ZONE)), 'xx'), {}],
    ])('one goes %s', async (_, held, rule) => {
      const pool = await start(held);
      await pool.setRule(rule);
      expect((await pool.plan())?.remove).toHaveLength(1);
    });
  });

  test('an empty node stays while it is annotated do-not-disrupt', async () => {
    const { stage, plan } = await start([['x', []]]);
    const [name] = stage.nodes.keys();
    expect((await plan())?.remove).toEqual([name]);
    await parts().kube.patch(`/api/v1/nodes/${name}`, { metadata: KEEP });
    expect((await plan())?.remove).toEqual([]);
  });

  test("a stray pod keeps the pool's last node only until a node of no pool can take it", async () => {
    const { stage, plan } = await start([['x', pods(1, 'dns', { nodeSelector: {} })]]);
    const outside = (memory: number) =>
      stage.addNodes([{ type: '', zone: '', memory, cpu: 1, volumes: 1, labels: {} }]);
    await outside(100);
    expect((await plan())?.remove).toEqual([]);
    const [to] = await outside(1000);
    expect(await plan()).toMatchObject({ remove: [expect.any(String)], moves: [{ to }] });
  });
}
