import { expect } from 'vitest';
import { ATTACHABLE } from '../../../src/model/matching.js';
import { underRule } from '../../../src/model/observation.js';
import type { Plan } from '../../../src/model/plan.js';
import { parseRule, type Rule } from '../../../src/model/rule.js';
import type { Snapshot } from '../../../src/model/snapshot.js';
import type { Provisioner } from '../../../src/provision/provisioner.js';
import { assess } from '../../../src/scaler/plan/assess.js';
import { movesOf } from '../../../src/scaler/plan/foresee.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { planDrain } from '../../../src/scaler/plan/shrink/evacuation.js';
import { withNeighbours } from '../../../src/scaler/read/neighbours.js';
import type { Stored } from '../../../src/scaler/read/stored.js';
import { groupBy } from '../../../src/util/collections.js';
import { DRIVER } from '../support/workloads.js';
import type { Kind, Replica, Scenario } from './scenario.js';
import { replicaOf, type Stage } from './stage.js';

const MOST_GROWTH_PASSES = 6;

/** What the trials have covered. A plan is `steered` if the scheduler, left to itself, chose places that kept a pod out. */
export const newTally = () => ({
  growth: { plans: 0, nodes: 0, steered: 0 },
  removal: { plans: 0, nodes: 0, evictions: 0, steered: 0 },
  unplaceable: 0,
});

/** Takes one scenario through growth and shrinking, and holds each plan to what the scheduler does. */
export class Trial {
  /** The last that was planned. */
  snapshot?: Snapshot;
  private readonly rule: Rule;

  constructor(
    private readonly stage: Stage,
    private readonly provisioner: Provisioner,
    private readonly scenario: Scenario,
    private readonly tally = newTally(),
  ) {
    const templates = scenario.templates.map(({ volumes, memory, ...template }) => {
      // Where a node of the type shows its limit on volumes, the planner has to take it from there.
      const isShown = scenario.nodes.some(({ type, labels }) => type === template.type && labels.pool);
      const resources = isShown ? undefined : { [ATTACHABLE + DRIVER]: volumes };
      return { ...template, iaas: 'cloud', memory: `${memory}Mi`, resources };
    });
    const unhindered = { minNodes: 0, maxNodes: 100, scaleDownAfter: 0, maxRemoveAtOnce: '100%' };
    this.rule = parseRule({ ...unhindered, maxMemoryRatio: 1, spareMemory: 0, templates });
  }

  async run() {
    const { stage, scenario } = this;
    await stage.reset(scenario.daemons, scenario.nodes);
    await stage.submit(scenario.pods);
    await this.grow();
    await this.tryUnplaceable();
    await stage.withdraw(scenario.pods.filter((pod) => pod.ends && stage.placed.has(pod)));
    await stage.addNodes(scenario.spares);
    await this.shrink();
  }

  private async plan(): Promise<Plan> {
    const view = await this.provisioner.observe({ machines: [], fresh: true, signal: new AbortController().signal });
    const { nodes, pending, daemons, newNodeLabels } = await view.read('web');
    const rented = underRule(nodes, this.rule).map((node) => {
      const { type, zone, pricePerHour } = this.stage.nodes.get(node.id) as Kind;
      return { ...node, metadata: { iaas: 'cloud', type, zone }, pricePerHour };
    });
    const waiting = [...pending, ...(view.unassigned ?? [])];
    expect(waiting.map(({ id }) => replicaOf(id)).sort()).toEqual(this.waiting());
    const own = { pool: 'web', rule: this.rule, nodes: rented, pending: waiting, daemons, newNodeLabels };
    // The other nodes are in no pool, so no rule of theirs is looked up.
    this.snapshot = withNeighbours(own, view.neighbours?.('web') ?? [], {} as Stored);
    return planPool(this.snapshot);
  }

  private waiting() {
    return [...this.stage.waiting.keys()].map(({ name }) => name).sort();
  }

  private refusals(among: (pod: Replica) => boolean = () => true) {
    return [...this.stage.waiting].filter(([pod]) => among(pod)).map(([{ name }, why]) => `${name}: ${why}`);
  }

  private async grow() {
    const { stage, scenario, tally } = this;
    for (let pass = 1; stage.waiting.size > 0; pass++) {
      const { add, unplaceable, fitting } = await this.plan();
      expect(fitting, `apps that are said to fit as things stand: ${this.refusals().join('\n')}`).toBeUndefined();
      const isPromised = ({ name }: Replica) => !unplaceable.map(replicaOf).includes(name);
      if (add.length === 0) return expect(this.refusals(isPromised), 'pods that are said to fit').toEqual([]);
      expect(pass, 'passes that rent').toBeLessThanOrEqual(MOST_GROWTH_PASSES);
      tally.growth.plans++;
      tally.growth.nodes += add.length;
      const pods = await stage.withdraw([...stage.waiting.keys()]);
      const names = await stage.addNodes(add.map(({ template = 0 }) => scenario.templates[template]));
      await stage.submit(pods);
      if (this.refusals(isPromised).length === 0) continue;

      tally.growth.steered++;
      const { layout, needs } = assess(this.snapshot as Snapshot);
      const targets = new Map([
        ...layout.bins.flatMap(({ id, guests }) => guests.map(({ unit }) => [replicaOf(unit.id), id] as const)),
        ...add.flatMap(({ units = [] }, index) => units.map((unit) => [replicaOf(unit), names[index]] as const)),
      ]);
      const inOrder = needs.items.flatMap(({ unit }) => pods.filter(({ name }) => name === replicaOf(unit.id)));
      await stage.withdraw(pods);
      await stage.submit(inOrder.filter(isPromised), targets);
      expect(this.refusals(), `pods that are refused where the plan has them: ${[...targets].join(' ')}`).toEqual([]);
      await stage.withdraw(pods.filter(isPromised));
      await stage.submit(pods);
    }
  }

  /** Offers a node of each template to the pods that are left. A new zone tightens a spread, so those come second. */
  private async tryUnplaceable() {
    const { stage, scenario, tally } = this;
    const pods = await stage.withdraw([...stage.waiting.keys()]);
    if (pods.length === 0) return;
    tally.unplaceable += pods.length;
    const zones = new Set([...stage.nodes.values()].map(({ zone }) => zone));
    const batches = groupBy(scenario.templates, ({ zone }) => zones.has(zone));
    const probes: string[] = [];
    for (const kinds of [batches.get(true), batches.get(false)].filter((batch) => batch !== undefined)) {
      probes.push(...(await stage.addNodes(kinds)));
      await stage.submit(pods);
      const helped = pods.flatMap((pod) => (stage.placed.has(pod) ? `${pod.name} on ${stage.placed.get(pod)}` : []));
      expect(helped, `pods that no node was said to help, with ${probes.join()}`).toEqual([]);
      await stage.withdraw(pods);
    }
    for (const name of probes) await stage.removeNode(name);
  }

  private async shrink() {
    const { stage, tally } = this;
    const { remove, moves } = this.withMoves(await this.plan());
    if (remove.length === 0) return;
    const homes = new Map([...stage.placed].filter(([, node]) => remove.includes(node)));
    const evicted = [...homes.keys()];
    expect(moves.map(({ unit }) => replicaOf(unit)).sort()).toEqual(evicted.map(({ name }) => name).sort());
    tally.removal.plans++;
    tally.removal.nodes += remove.length;
    tally.removal.evictions += evicted.length;
    if (evicted.length === 0) return;
    await stage.cordon(remove);
    await this.drain(homes);
    if (stage.waiting.size === 0) return;

    tally.removal.steered++;
    await stage.withdraw(evicted);
    for (const [pod, node] of homes) await stage.putBack(pod, node);
    const targets = new Map(moves.map(({ unit, to }) => [replicaOf(unit), to]));
    await this.drain(homes, targets);
    expect(this.refusals(), `pods that are refused where the plan moves them: ${[...targets].join(' ')}`).toEqual([]);
  }

  /** A plan that removes only empty nodes proves nothing, so then an operator asks for one that runs pods. */
  private withMoves(plan: Plan): Pick<Plan, 'remove' | 'moves'> {
    const snapshot = this.snapshot as Snapshot;
    for (const { id } of plan.moves.length > 0 ? [] : snapshot.nodes) {
      const proof = planDrain(snapshot, [id]);
      if ('transfers' in proof && proof.transfers.length > 0) return { remove: [id], moves: movesOf(proof.transfers) };
    }
    return plan;
  }

  /** As the provisioner does it: from each node one pod of each workload at a time, the largest first. */
  private async drain(homes: Map<Replica, string>, targets?: Map<string, string>) {
    const { stage } = this;
    const largestFirst = [...homes.keys()].sort((a, b) => b.memory - a.memory);
    const queues = [...groupBy(largestFirst, (pod) => `${homes.get(pod)} ${pod.app}`).values()];
    while (stage.waiting.size === 0 && queues.some(({ length }) => length > 0))
      await stage.submit(await stage.withdraw(queues.flatMap((queue) => queue.shift() ?? [])), targets);
  }
}
