import { z } from 'zod';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import { parseSnapshots } from '../../model/snapshot-file.js';
import type { Node } from '../../model/snapshot.js';
import { kindOf } from '../../plugin/errors.js';
import type { Finding, Plugin, PluginFactory } from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import { Script, sectionSchema } from '../../plugin/script.js';
import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { requireStorableKeys } from '../../util/input/storable.js';
import { validate } from '../../util/input/validate.js';
import { lookalikeFinder, machineMatcher, nodeNameOf, unmatchedNode } from '../match.js';
import type {
  ActionContext,
  ClusterView,
  NodeRef,
  ObserveRequest,
  PoolObservation,
  Provisioner,
} from '../provisioner.js';

/** A drain is limited by the rule's `drainTimeout` instead. */
const NO_LIMIT_MS = 7 * 86_400_000;

const ownSchema = z.object({ cordon: z.boolean().default(false) });
const named = z.object({ id: z.string() });
const pools = z.array(z.looseObject({ pool: z.string().min(1), nodes: z.array(z.unknown()) }));

/** A cluster behind a user's program with the verbs `observe`, `drain`, `restore`, `forget` and, if it likes, `cordon`. */
class ExecProvisioner implements Provisioner {
  readonly cordon?: Provisioner['cordon'];
  readonly shutOut?: Provisioner['shutOut'];

  constructor(
    private readonly script: Script,
    private readonly clock: Clock,
    cordons: boolean,
  ) {
    if (!cordons) return;
    this.cordon = (node, action) => this.act('cordon', node, action);
    this.shutOut = (node, action) => this.cordonUnseen(node, action);
  }

  async observe({ machines, signal }: ObserveRequest): Promise<ClusterView> {
    const input = { machines: machines.map(shown) };
    const reply = await withRetry(() => this.script.ask('observe', input, pools, signal), {
      clock: this.clock,
      signal,
    });
    const match = machineMatcher(machines);
    const views = new Map<string, PoolObservation | Error>();
    const spoilt = new Map<string, Error>();
    const strays: [string, ObservedNode][] = [];
    for (const entry of reply) {
      try {
        if (views.has(entry.pool))
          throw new Error(`the output of observe has pool ${entry.pool} twice; give each once`);
        const source = `the output of observe for pool ${entry.pool}`;
        const [snapshot] = parseSnapshots([{ rule: {}, ...entry }], source);
        requireStorableKeys(entry, { source });
        const nodes: ObservedNode[] = [];
        for (const node of snapshot?.nodes ?? []) {
          const machine = match({ name: node.id });
          // A machine's node is in the machine's pool, wherever the program lists it.
          if (machine && machine.pool !== entry.pool) strays.push([machine.pool, observed(node, machine)]);
          else nodes.push(observed(node, machine));
        }
        views.set(entry.pool, { nodes, pending: snapshot?.pending ?? [], newNodeLabels: snapshot?.newNodeLabels });
      } catch (error) {
        // A bad entry is the error of its pool, and of those whose machines it has.
        views.set(entry.pool, error as Error);
        for (const node of entry.nodes) {
          const home = match({ name: named.safeParse(node).data?.id ?? '' })?.pool;
          if (home !== undefined) spoilt.set(home, error as Error);
        }
      }
    }
    const shownNodes = [...views.values()].flatMap((view) => (view instanceof Error ? [] : view.nodes));
    const taken = new Set([...shownNodes, ...strays.map(([, node]) => node)].map((node) => node.machine));
    const strangers = shownNodes.filter((node) => !node.machine && node.state !== 'unready');
    const lookalikeOf = lookalikeFinder(strangers.map(({ id }) => ({ name: id })));
    for (const machine of machines.filter(({ key }) => !taken.has(key))) {
      const lookalike = lookalikeOf(machine);
      if (lookalike) strays.push([machine.pool, unmatchedNode(machine, lookalike)]);
    }
    const read = (pool: string): Promise<PoolObservation> => {
      const view = spoilt.get(pool) ?? views.get(pool) ?? { nodes: [], pending: [] };
      if (view instanceof Error) return Promise.reject(view);
      const listedElsewhere = strays.filter(([home]) => home === pool).map(([, node]) => node);
      return Promise.resolve({ ...view, nodes: [...view.nodes, ...listedElsewhere] });
    };
    return { pools: [...views.keys()], read };
  }

  drain(node: NodeRef, _moves: unknown, context: ActionContext): Promise<void> {
    return this.act('drain', node, context, NO_LIMIT_MS);
  }

  /** The verb opens a node whoever closed it. */
  async restore(node: NodeRef, context: ActionContext): Promise<void> {
    if (!node.keepCordon) await this.act('restore', node, context).catch(unlessGone);
  }

  async forget(node: NodeRef, context: ActionContext): Promise<void> {
    await this.act('forget', node, context).catch(unlessGone);
  }

  check(): Promise<Finding[]> {
    return Promise.resolve([this.script.check()]);
  }

  /** A program may well fail for a node that it doesn't know, and no verb looks a node up. */
  private async cordonUnseen(node: NodeRef, action: ActionContext): Promise<boolean> {
    try {
      await this.script.run('cordon', { pool: node.pool, node: nodeNameOf(node) }, action.signal);
    } catch (error) {
      const kind = kindOf(error);
      if (kind === undefined || kind === 'retry') throw error;
      if (kind !== 'gone') await action.step(`can't be closed in case it joins late: ${messageOf(error)}`);
    }
    return false;
  }

  private async act(verb: string, { pool, id }: NodeRef, { signal }: ActionContext, timeoutMs?: number): Promise<void> {
    await withRetry(() => this.script.run(verb, { pool, node: id }, signal, timeoutMs), { clock: this.clock, signal });
  }
}

function shown({ name, pool, cloudId, addresses, labels }: KnownMachine): object {
  return { id: cloudId, name, pool, address: addresses.private ?? addresses.public, labels };
}

function unlessGone(error: unknown): void {
  if (kindOf(error) !== 'gone') throw error;
}

/** Whether a node can be removed or copied is the ledger's to say, so the program's `metadata` is not taken. */
function observed(node: Node, machine: KnownMachine | undefined): ObservedNode {
  const {
    metadata,
    leaving,
    stateSince,
    createdAt,
    pricePerHour,
    currency,
    billing,
    state = 'ready',
    units = node.unseen ? null : [],
    ...rest
  } = node;
  return { ...rest, state, units, machine: machine?.key };
}

export const createExecProvisioner: PluginFactory<Provisioner> = ({ cordon, ...section }, context) => {
  const own = validate(ownSchema, { cordon }, context.origin);
  const origin = { ...context.origin, otherKeys: [...(context.origin.otherKeys ?? []), 'cordon'] };
  return new ExecProvisioner(new Script(section, { ...context, origin }), context.clock, own.cordon);
};

export const plugin: Plugin<Provisioner> = {
  sectionSchema: sectionSchema.extend(ownSchema.shape),
  create: createExecProvisioner,
};
