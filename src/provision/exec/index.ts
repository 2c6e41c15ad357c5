import { z } from 'zod';
import type { KnownMachine } from '../../model/observation.js';
import { parseSnapshots, type SnapshotInput } from '../../model/snapshot-file.js';
import type { Node, ObservedService, Service, Unit } from '../../model/snapshot.js';
import { ignoreKind, kindOf } from '../../plugin/errors.js';
import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import { Script, sectionSchema as scriptSchema } from '../../plugin/script.js';
import { defined } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { requireStorableKeys } from '../../util/input/storable.js';
import { validate } from '../../util/input/validate.js';
import { machineMatcher, nodeNameOf } from '../match.js';
import type { ClusterView, NodeRef, Provisioner } from '../provisioner.js';
import { reading } from '../sampling.js';
import { type ClusterNode, clusterView } from '../scheduler/view.js';

/** A drain is limited by the rule's `drainTimeout` instead. */
const NO_LIMIT_MS = 7 * 86_400_000;

const sectionSchema = scriptSchema.extend({ cordon: z.boolean().default(false) });
const named = z.object({ id: z.string() });
const pools = z.array(z.looseObject({ pool: z.string().min(1), nodes: z.array(z.unknown()) }));

/** A cluster behind a user's program with the verbs `observe`, `drain`, `restore`, `forget` and, if it likes, `cordon` and `scale`. */
export const createExecProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock } = context;
  const settings = validate(sectionSchema, section, context.origin);
  const script = new Script(settings, context);

  async function act(verb: string, { pool, id }: NodeRef, signal: AbortSignal, timeoutMs?: number): Promise<void> {
    await withRetry(() => script.run(verb, { pool, node: id }, signal, timeoutMs), { clock, signal });
  }

  const cordoning: Pick<Provisioner, 'cordon' | 'shutOut'> = {
    cordon: (node, { signal }) => act('cordon', node, signal),
    /** A program may well fail for a node that it doesn't know, and no verb looks a node up. */
    async shutOut(node, action) {
      try {
        await script.run('cordon', { pool: node.pool, node: nodeNameOf(node) }, action.signal);
      } catch (error) {
        const kind = kindOf(error);
        if (kind === undefined || kind === 'retry') throw error;
        if (kind !== 'gone') await action.step(`can't be closed in case it joins late: ${messageOf(error)}`);
      }
      return false;
    },
  };

  return {
    async observe({ machines, signal }) {
      const input = { machines: machines.map(shown) };
      return viewOf(await withRetry(() => script.ask('observe', input, pools, signal), { clock, signal }), machines);
    },
    ...(settings.cordon && cordoning),
    drain: (node, _moves, { signal }) => act('drain', node, signal, NO_LIMIT_MS),
    /** The verb opens a node whoever closed it. */
    async restore(node, { signal }) {
      if (!node.keepCordon) await act('restore', node, signal).catch(ignoreKind('gone'));
    },
    forget: (node, { signal }) => act('forget', node, signal).catch(ignoreKind('gone')),
    /** Only a program that lists services is asked. It says `gone` for one that is no longer as it was read. */
    async scale({ pool, service: { name, version }, replicas }, action) {
      const { signal } = action;
      const send = async (): Promise<boolean> => {
        await action.fence();
        await script.run('scale', { pool, service: name, replicas, version }, signal);
        return true;
      };
      return (await withRetry(send, { clock, signal }).catch(ignoreKind('gone'))) ?? false;
    },
    check: () => Promise.resolve([script.check()]),
  };
};

function viewOf(reply: z.output<typeof pools>, machines: KnownMachine[]): ClusterView {
  const machineOf = machineMatcher(machines);
  const entries = new Map<string, SnapshotInput | undefined>();
  const errors = new Map<string, Error>();
  for (const entry of reply) {
    const { pool } = entry;
    try {
      if (entries.has(pool)) throw new Error(`the output of observe has pool ${pool} twice; give each once`);
      const source = `the output of observe for pool ${pool}`;
      const [snapshot] = parseSnapshots([{ rule: {}, ...entry }], source);
      requireStorableKeys(entry, { source });
      entries.set(pool, snapshot);
    } catch (error) {
      // A bad entry is the error of its pool, and of those whose machines it has.
      const homes = entry.nodes.flatMap(
        (node) => machineOf({ name: named.safeParse(node).data?.id ?? '' })?.pool ?? [],
      );
      for (const spoilt of [pool, ...homes]) errors.set(spoilt, error as Error);
      if (!entries.has(pool)) entries.set(pool, undefined);
    }
  }
  const nodes = [...entries].flatMap(([pool, entry]) => entry?.nodes.map((node) => clusterNode(node, pool)) ?? []);
  const view = clusterView({ nodes, pending: [] }, machines);
  return {
    pools: [...entries.keys()],
    async read(pool) {
      const error = errors.get(pool);
      if (error) throw error;
      const { pending = [], newNodeLabels } = entries.get(pool) ?? {};
      return { ...(await view.read(pool)), pending, newNodeLabels };
    },
    services(pool) {
      const error = errors.get(pool);
      return error ? Promise.reject(error) : Promise.resolve(entries.get(pool)?.services?.map(observedService) ?? []);
    },
  };
}

/** The timers and totals that a snapshot's service may have are poolscale's to keep. */
function observedService({ name, replicas, unit, version, global, held, min, max }: Service): ObservedService {
  return defined({ name, replicas, unit, version, global, held, min, max });
}

function withBelievedUse(unit: Unit): Unit {
  return unit.used ? defined({ ...unit, used: reading(unit.used) }) : unit;
}

function shown({ name, pool, cloudId, addresses, labels }: KnownMachine): object {
  return { id: cloudId, name, pool, address: addresses.private ?? addresses.public, labels };
}

/** Whether a node can be removed or copied is the ledger's to say, so the program's `metadata` is not taken. */
function clusterNode(node: Node, pool: string): ClusterNode {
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
  return {
    name: node.id,
    pool,
    node: { ...rest, state, units: units && units.map(withBelievedUse), machine: undefined },
  };
}

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createExecProvisioner };
