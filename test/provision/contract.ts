import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import type { KnownMachine } from '../../src/model/observation.js';
import type { Unit } from '../../src/model/snapshot.js';
import type { ActionContext, NodeRef, Provisioner } from '../../src/provision/provisioner.js';
import { eventually } from '../support/wait.js';

/** What each of the suite's units reserves. */
export const UNIT_MEMORY = 32 * 2 ** 20;

export type TestNode = Required<Omit<NodeRef, 'keepCordon'>>;

/** A cluster and a provisioner for it. Tests may share the cluster: each has pools and apps of its own. */
export interface ProvisionerHarness {
  provisioner: Provisioner;
  /** Boots a machine, and resolves once it is a ready node that the cluster has in this pool. */
  addNode(pool: string): Promise<TestNode>;
  /** Ends a node's machine for good, as its cloud would. */
  destroyMachine(node: TestNode): Promise<void>;
  /**
   * Resolves once a unit of `UNIT_MEMORY`, with `app` in its app or name, runs on the node. A `plain` one may move to
   * any node of the pool, those that are added later too.
   */
  run(app: string, node: TestNode, kind: 'plain' | 'daemon' | 'local-data'): Promise<void>;
  /** The id of the node of each running unit of the app, from the cluster itself. */
  nodesRunning(app: string): Promise<string[]>;
  /** Asks for one unit in the pool that reserves this memory, more than any node has. Needed with `pending`. */
  submit?(app: string, pool: string, memory: number): Promise<void>;
  /** Cuts the provisioner off, open connections included, or connects it again. The harness keeps its own access. */
  setConnected(connected: boolean): void | Promise<void>;
  /** Removes what the test made. */
  close(): Promise<void>;
}

/** Each is on unless it is turned off. `watch` needs `pending`. */
export interface Capabilities {
  cordon?: boolean;
  pending?: boolean;
  watch?: boolean;
  /** The cluster lists nodes itself, and goes on listing one whose machine is gone. */
  membership?: boolean;
}

export function actionContext(signal = new AbortController().signal): ActionContext & { steps: string[] } {
  const steps: string[] = [];
  return { signal, steps, step: async (message) => void steps.push(message), fence: async () => {} };
}

const TOO_MUCH = 2 ** 40;
let testsBegun = 0;

/** What the scaler relies on in every provisioner. `makeHarness` is called for each test. */
export function describeProvisionerContract(
  name: string,
  makeHarness: () => Promise<ProvisionerHarness>,
  { cordon = true, pending = true, watch = true, membership = true }: Capabilities = {},
) {
  describe(`${name} keeps the provisioner contract`, () => {
    let harness: ProvisionerHarness;
    let provisioner: Provisioner;
    let machines: KnownMachine[];
    let ended: AbortController;
    let action: ActionContext;
    let [pool, otherPool, app] = ['', '', ''];

    beforeEach(async () => {
      const id = ++testsBegun;
      [pool, otherPool, app] = [`web${id}`, `batch${id}`, `shop${id}x`];
      machines = [];
      ended = new AbortController();
      action = actionContext(ended.signal);
      harness = await makeHarness();
      ({ provisioner } = harness);
    });

    afterEach(async () => {
      ended.abort();
      await harness.setConnected(true);
      await provisioner.close?.();
      await harness.close();
    });

    async function addNode(to = pool) {
      const node = await harness.addNode(to);
      machines.push(node.machine);
      return node;
    }

    const observe = (fresh = true) => provisioner.observe({ machines, fresh, signal: ended.signal });
    const read = async (which = pool, fresh = true) => (await observe(fresh)).read(which);
    const nodeOf = async ({ id }: TestNode) => (await read()).nodes.find((node) => node.id === id);
    const isOf = (wanted: string) => (unit: Unit) => `${unit.app} ${unit.name ?? unit.id}`.includes(wanted);
    const unitsOn = async (node: TestNode, wanted = app) => (await nodeOf(node))?.units?.filter(isOf(wanted));
    const untilCached = () => eventually('the cache serves', async () => (await observe(false)).lagMs !== undefined);
    const testIf = (capable: boolean, ...definition: [string, () => Promise<void>]) => capable && test(...definition);

    test('reports each pool with its own nodes, their sizes and their units', async () => {
      const [node, other] = [await addNode(), await addNode(otherPool)];
      await harness.run(app, node, 'plain');

      expect((await observe()).pools).toEqual(expect.arrayContaining([pool, otherPool]));
      const { nodes } = await read();
      expect(nodes).toMatchObject([{ id: node.id, state: 'ready', machine: node.machine.key }]);
      expect(nodes[0]?.memory).toBeGreaterThan(UNIT_MEMORY);
      expect(nodes[0]?.cpu).toBeGreaterThan(0);
      const [unit, ...more] = nodes[0]?.units ?? [];
      expect([unit?.memory, more]).toEqual([UNIT_MEMORY, []]);
      // A scheduler that can't start a replacement first has a lone copy stay, unless the rule accepts the gap.
      const isPinned = unit?.pinned && unit.unpinnedBy !== 'allowDowntime';
      expect([isPinned, unit?.daemon, unit?.localData].filter(Boolean)).toEqual([]);
      expect((await read(otherPool)).nodes).toMatchObject([{ id: other.id, units: [] }]);
      expect(await read('unheard-of')).toMatchObject({ nodes: [], pending: [] });
    });

    testIf(membership, "puts a machine's node in the machine's pool, and ties no other node to a machine", async () => {
      const [matched, foreign] = [await addNode(), await addNode()];
      machines = [{ ...matched.machine, pool: otherPool }];

      expect((await read(otherPool)).nodes).toMatchObject([{ id: matched.id, machine: matched.machine.key }]);
      expect((await read()).nodes.map(({ id, machine }) => [id, machine])).toEqual([[foreign.id, undefined]]);
    });

    test('tells daemons from work, and pins a unit with local data', async () => {
      const node = await addNode();
      await harness.run(`agent-${app}`, node, 'daemon');
      await harness.run(`db-${app}`, node, 'local-data');

      expect(await unitsOn(node, `agent-${app}`)).toMatchObject([{ daemon: true }]);
      expect(await unitsOn(node, `db-${app}`)).toMatchObject([
        { pinned: true, localData: true, pinnedBecause: expect.stringMatching(/\w/) },
      ]);
    });

    testIf(pending, 'reports waiting work in its own pool alone', async () => {
      await addNode();
      await addNode(otherPool);
      await harness.submit?.(app, pool, TOO_MUCH);

      await eventually('the unit waits', async () => (await read()).pending.length > 0);
      expect((await read()).pending.filter(isOf(app))).toMatchObject([{ memory: TOO_MUCH }]);
      expect((await read(otherPool)).pending).toEqual([]);
      expect((await observe()).unassigned?.filter(isOf(app)) ?? []).toEqual([]);
    });

    test('a drain leaves only daemons on the node and loses nothing, even when it is repeated', async () => {
      const from = await addNode();
      await harness.run(app, from, 'plain');
      await harness.run('agent', from, 'daemon');
      const to = await addNode();
      const moves = (await unitsOn(from))?.map(({ id }) => ({ unit: id, from, to })) ?? [];
      expect(moves).toHaveLength(1);

      for (let round = 0; round < 2; round++) {
        await provisioner.cordon?.(from, action);
        await provisioner.drain(from, moves, action);

        const drained = await nodeOf(from);
        expect(drained?.units?.filter((unit) => !unit.daemon)).toEqual([]);
        expect(cordon ? ['cordoned', 'draining'] : ['ready']).toContain(drained?.state);
        expect(await unitsOn(to)).toHaveLength(1);
        await eventually('the unit runs', async () => (await harness.nodesRunning(app)).includes(to.id));
        expect(await harness.nodesRunning(app)).toEqual([to.id]);
      }
    });

    testIf(cordon && pending, 'a drain that strands a unit fails, and a restore gives the unit its place', async () => {
      const node = await addNode();
      await harness.run(app, node, 'plain');
      const moves = (await unitsOn(node))?.map(({ id }) => ({ unit: id, from: node, to: { id: 'gone', pool } })) ?? [];

      await provisioner.cordon?.(node, action);
      await expect(provisioner.drain(node, moves, action)).rejects.toThrow(app);
      await provisioner.restore(node, action);

      await eventually('the unit runs again', async () => (await harness.nodesRunning(app)).includes(node.id));
    });

    test('a cordon moves nothing, a restore undoes it, and both can be repeated', async () => {
      const node = await addNode();
      await harness.run(app, node, 'plain');
      await provisioner.restore(node, action);
      const units = await unitsOn(node);

      await provisioner.cordon?.(node, action);
      await provisioner.cordon?.(node, action);
      expect((await nodeOf(node))?.state).toBe(cordon ? 'cordoned' : 'ready');
      await provisioner.restore(node, action);
      await provisioner.restore(node, action);

      expect((await nodeOf(node))?.state).toBe('ready');
      expect((await unitsOn(node))?.map(({ id }) => id)).toEqual(units?.map(({ id }) => id));
      expect(await harness.nodesRunning(app)).toEqual([node.id]);
    });

    test('forgets the node of a destroyed machine and no other, even when asked twice', async () => {
      const [gone, staying] = [await addNode(), await addNode()];
      await harness.destroyMachine(gone);
      machines = [staying.machine];

      await provisioner.forget(gone, action);
      await provisioner.forget(gone, action);

      expect((await read()).nodes).toMatchObject([{ id: staying.id, state: 'ready' }]);
    });

    test('a cluster that is out of reach never looks empty or idle', async () => {
      const node = await addNode();
      await harness.run(app, node, 'plain');
      await read();
      await harness.setConnected(false);

      for (const fresh of [true, false]) {
        const outcome = await read(pool, fresh).catch(() => undefined);
        if (outcome) expect(outcome.nodes).toMatchObject([{ id: node.id, state: 'unready', units: null }]);
      }
      await harness.setConnected(true);
      await eventually('it is read again', async () => (await unitsOn(node).catch(() => []))?.length === 1);
    });

    test('its check finds no fault in a cluster that works', async () => {
      await addNode();
      const findings = await provisioner.check(ended.signal);
      expect(findings).not.toEqual([]);
      expect(findings.filter(({ status }) => status === 'failed')).toEqual([]);
    });

    testIf(watch, 'the watch wakes for waiting work, serves nothing while broken, and catches up', async () => {
      await addNode();
      let wakes = 0;
      provisioner.watch?.(() => wakes++, ended.signal);
      await untilCached();
      expect((await observe(true)).lagMs ?? 0).toBe(0);

      const wakesAtFirst = wakes;
      await harness.submit?.(app, pool, TOO_MUCH);
      await eventually('the cache has the unit', async () => (await read(pool, false)).pending.length === 1);
      await eventually('it wakes', () => wakes > wakesAtFirst);

      await harness.setConnected(false);
      await eventually('the cache is dropped', () =>
        read(pool, false).then(
          () => false,
          () => true,
        ),
      );
      const wakesAtBreak = wakes;
      await harness.submit?.(`late-${app}`, pool, TOO_MUCH);
      await harness.setConnected(true);

      await eventually('it wakes for what it missed', () => wakes > wakesAtBreak);
      await untilCached();
      await eventually('the cache has both', async () => (await read(pool, false)).pending.length === 2);
    });
  });
}
