import pLimit from 'p-limit';
import { doubtAboutCluster } from '../../machines/doubt.js';
import { isUnseen } from '../../machines/sighting.js';
import { type Machine, mayBeNode } from '../../model/machine.js';
import { type ObservedNode, toKnownMachine, underRule } from '../../model/observation.js';
import type { Unit } from '../../model/snapshot.js';
import type { PoolObservation } from '../../provision/provisioner.js';
import { unlessAborted } from '../../util/deadline.js';
import { provisionerNamed, type Uses } from '../context.js';
import { isStopped } from '../read/mismatches.js';
import { machinesOf, type PoolRecord } from '../read/stored.js';

const SHORTEST_POLL_MS = 200;
export const LONGEST_POLL_MS = 3000;
/** Long enough for an event's machines to ask together. */
const GATHER_MS = 50;

/** Quick at first, and easier on the other side the longer a wait goes on. */
export function pollDelay(waitedMs: number): number {
  return Math.min(LONGEST_POLL_MS, Math.max(SHORTEST_POLL_MS, waitedMs / 5));
}

/** A machine's node and its pool's waiting units. */
export interface Look {
  node?: ObservedNode;
  waiting: Unit[];
  /** Why the read can't be believed where it does not show the node. */
  doubt?: string;
}

interface Batch {
  machines: Machine[];
  fresh: boolean;
  /** Read every node of the pool, to tell whether the answer is credible. */
  whole: boolean;
  read: Promise<PoolObservation & Pick<Look, 'doubt'>>;
}

/** Reads the nodes of an event's machines. Those that ask at about the same time share one read. */
export class NodeWatch {
  private readonly gathering = new Map<string, Batch>();
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly context: Uses<'clock' | 'ledger' | 'clouds' | 'provisioners'>,
    private readonly record: Pick<PoolRecord, 'pool' | 'rule'>,
    private readonly signal: AbortSignal,
  ) {}

  /** From a read that begins after this call. Rejects if that read fails. A fresh one that misses the node is weighed. */
  async look(provisioner: string, machine: Machine, fresh: boolean): Promise<Look> {
    const look = await this.ask(provisioner, machine, { fresh, whole: false });
    return fresh && isUnseen(look.node) ? this.ask(provisioner, machine, { fresh, whole: true }) : look;
  }

  private async ask(provisioner: string, machine: Machine, wanted: Pick<Batch, 'fresh' | 'whole'>): Promise<Look> {
    // Those on their way out are read apart: a second machine of one name would keep the first from being matched.
    const key = `${mayBeNode(machine)} ${provisioner}`;
    const batch = this.gathering.get(key) ?? this.gather(key, provisioner);
    batch.machines.push(machine);
    batch.fresh ||= wanted.fresh;
    batch.whole ||= wanted.whole;
    const { nodes, pending, doubt } = await unlessAborted(batch.read, this.signal);
    return { node: nodes.find((node) => node.machine === machine._id), waiting: pending, doubt };
  }

  private gather(key: string, name: string): Batch {
    const { context, signal } = this;
    const read = async (): Batch['read'] => {
      await context.clock.sleep(GATHER_MS);
      this.gathering.delete(key);
      const ledger = await context.ledger.list();
      const peers = batch.whole
        ? ledger.filter((machine) => machine.pool === this.record.pool && mayBeNode(machine))
        : [];
      const only = [...batch.machines, ...peers].map(({ _id }) => _id);
      const leaving = batch.machines.filter((machine) => !mayBeNode(machine)).map(toKnownMachine);
      const machines = [...machinesOf(context, name, ledger), ...leaving];
      const { provisioner } = provisionerNamed(context, name);
      const view = await provisioner.observe({ machines, fresh: batch.fresh, only, signal });
      const { nodes, pending } = await view.read(this.record.pool);
      const doubt = doubtAboutCluster(name, nodes, peers, (peer) => isStopped(context.clouds, peer));
      return { nodes: underRule(nodes, this.record.rule), pending, doubt };
    };
    const batch: Batch = { machines: [], fresh: false, whole: false, read: this.inTurn(read) };
    this.gathering.set(key, batch);
    return batch;
  }
}
