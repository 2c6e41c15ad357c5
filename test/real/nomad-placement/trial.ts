import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type KnownMachine, underRule } from '../../../src/model/observation.js';
import type { Plan } from '../../../src/model/plan.js';
import { parseRule } from '../../../src/model/rule.js';
import { parseSnapshots } from '../../../src/model/snapshot-file.js';
import { createNomadProvisioner } from '../../../src/provision/nomad/index.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { actionContext } from '../../provision/contract.js';
import { pluginContext } from '../../support/plugin.js';
import { type ClientSpec, MHZ_PER_CORE, type Scheduler } from '../support/nomad-clients.js';
import { templateOf, type TestJob } from './scenarios.js';

function newAbort() {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

export type Trial = ReturnType<typeof newTrial>;

/** The pool `web`, read by the real provisioner and planned by the real planner. Each kind of client has a template. */
export function newTrial(scheduler: Scheduler, kinds: ClientSpec[]) {
  const section = { address: scheduler.address, mhzPerCore: MHZ_PER_CORE };
  const provisioner = createNomadProvisioner(section, pluginContext());
  const templates = kinds.map((kind, index) => templateOf(kind, `m${index}`, 1 + index / 4));
  const eager = { minNodes: 0, maxNodes: 100, maxRemoveAtOnce: '100%', scaleDownAfter: 0 };
  const rule = parseRule({ maxMemoryRatio: 1, spareMemory: 0, allowDowntime: true, templates, ...eager });
  const machines = new Map<string, KnownMachine>();
  let rentals = 0;

  async function read() {
    const view = await provisioner.observe({
      machines: [...machines.values()],
      fresh: true,
      signal: newAbort().signal,
    });
    const { nodes, pending, ...ofNewNodes } = await view.read('web');
    const snapshot = {
      pool: 'web',
      rule,
      nodes: underRule(nodes, rule).map((node) => ({
        ...node,
        machine: undefined,
        metadata: machines.get(node.id)?.metadata,
      })),
      pending: [...pending, ...(view.unassigned ?? [])],
      neighbours: view.neighbours?.('web').map(({ node }) => node),
      holds: { rebalance: 'This provisioner moves units only in a drain.' },
      ...ofNewNodes,
    };
    return { ...parseSnapshots(JSON.parse(JSON.stringify([snapshot])), 'the snapshot')[0]!, rule };
  }

  async function rent(index: number) {
    const name = `rented-${++rentals}`;
    const { iaas, type, zone } = templates[index]!;
    const id = await scheduler.join(name, kinds[index]!);
    const metadata = { iaas, type, zone };
    machines.set(id, { key: name, name, pool: 'web', metadata, labels: {}, addresses: {}, identities: [] });
    return id;
  }

  return {
    scheduler,
    rent,
    /** Once the scheduler has done all that it can. */
    async look() {
      await scheduler.settle();
      const snapshot = await read();
      return { snapshot, pending: snapshot.pending ?? [], plan: planPool(snapshot) };
    },
    submit: (Job: TestJob) => scheduler.call('jobs', { Job }),
    add: ({ add }: Plan) => Promise.all(add.map(({ template }) => rent(template!))),
    async destroy(id: string) {
      machines.delete(id);
      await scheduler.leave(id);
    },
    /** Nomad's answer to whether one more machine would help: what it places on a new one of each kind. */
    async placedOnNewNodes() {
      const probes = await Promise.all(kinds.map((kind, index) => scheduler.join(`probe-${index}`, kind)));
      await scheduler.settle();
      const placed = (await scheduler.work()).filter(({ NodeID }) => probes.includes(NodeID));
      for (const id of probes) await scheduler.leave(id);
      return placed.map(({ JobID, TaskGroup }) => `${JobID}.${TaskGroup}`);
    },
    /** As the scaler does it. Gives the errors of the drains that failed. */
    async drain(ids: string[]) {
      const nodes = ids.map((id) => ({ id, pool: 'web' }));
      for (const node of nodes) await provisioner.cordon!(node, actionContext());
      // A group that is left queued holds the drains of its other nodes up for good.
      const failure = newAbort();
      const errors: unknown[] = [];
      const fail = (error: unknown) => (failure.signal.aborted || errors.push(error), failure.abort());
      const action = { ...actionContext(), signal: failure.signal };
      const drains = Promise.all(nodes.map((node) => provisioner.drain(node, [], action).catch(fail)));
      do await scheduler.obey();
      while (!(await Promise.race([drains, sleep(100)])));
      return errors;
    },
    async close() {
      await provisioner.close?.();
      await scheduler.clear();
    },
  };
}
