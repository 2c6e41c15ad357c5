import type { Clock } from '../../util/clock.js';
import { formatDuration } from '../../util/format.js';
import type { ActionContext, NodeRef } from '../provisioner.js';
import { unlessAbsent, type Call, type NomadApi } from './api.js';
import { isClosedByDrain, isDrainedByOperator, OWN_DRAIN } from './closure.js';
import type { Reader } from './reader.js';
import type { NomadNode } from './replies.js';
import { NODE_RIGHTS } from './rights.js';
import { hasEnded, isDaemon } from './state.js';

const POLL_MS = 1000;
/** Heartbeats grow rarer with the size of the cluster. */
const LONGEST_DYING_MS = 120_000;

export function eligibilityCall(id: string, Eligibility: 'eligible' | 'ineligible'): Call {
  return nodeCall(id, 'eligibility', { Eligibility });
}

function nodeCall(id: string, verb: string, body: object): Call {
  return { path: `node/${encodeURIComponent(id)}/${verb}`, body, needs: NODE_RIGHTS };
}

/** The changes that poolscale makes to nodes. */
export class Nodes {
  constructor(
    private readonly api: NomadApi,
    private readonly reader: Reader,
    private readonly clock: Clock,
  ) {}

  async cordon(id: string, action: ActionContext): Promise<void> {
    const node = await this.known(id, action);
    if (node.SchedulingEligibility === 'eligible') await this.change(eligibilityCall(id, 'ineligible'), action);
  }

  /** With no deadline, since at one Nomad kills what is left. System jobs stay, in case the drain is undone. */
  async startDrain(id: string, action: ActionContext): Promise<void> {
    const body = { DrainSpec: { Deadline: 0, IgnoreSystemJobs: true }, Meta: { message: OWN_DRAIN } };
    if (!(await this.known(id, action)).DrainStrategy) await this.change(nodeCall(id, 'drain', body), action);
  }

  /** In two calls, since it is the change of eligibility that has Nomad try its blocked evaluations again. */
  async restore({ id, keepCordon }: NodeRef, action: ActionContext): Promise<void> {
    const node = await this.reader.node(id, action.signal);
    if (!node || isDrainedByOperator(node)) return;
    if (node.DrainStrategy) await this.change(nodeCall(id, 'drain', { DrainSpec: null }), action).catch(unlessAbsent);
    if (node.SchedulingEligibility === 'ineligible' && (!keepCordon || isClosedByDrain(node, OWN_DRAIN))) {
      await this.change(eligibilityCall(id, 'eligible'), action).catch(unlessAbsent);
    }
  }

  /** A purge ends a node's allocations, and a node that stays up with work is not the machine that was destroyed. */
  async forget(id: string, { signal }: ActionContext): Promise<void> {
    for (const startedAt = this.clock.now(); ; await this.clock.sleep(POLL_MS, signal)) {
      const { nodes, allocations } = await this.reader.state(signal);
      const node = nodes.find(({ ID }) => ID === id);
      if (!node) return;
      const works = allocations.some((each) => each.NodeID === id && !hasEnded(each) && !isDaemon(each));
      if (node.Status !== 'ready' || !works) break;
      if (this.clock.now() - startedAt >= LONGEST_DYING_MS) {
        const waited = formatDuration(LONGEST_DYING_MS / 1000);
        throw new Error(`Nomad still reports node ${id} ready and at work after ${waited}`);
      }
    }
    await this.api.send(nodeCall(id, 'purge', {}), signal).catch(unlessAbsent);
  }

  private async known(id: string, { signal }: ActionContext): Promise<NomadNode> {
    const node = await this.reader.node(id, signal);
    if (!node) throw new Error(`Nomad has no node ${id}`);
    return node;
  }

  private async change(call: Call, action: ActionContext): Promise<void> {
    await action.fence();
    await this.api.send(call, action.signal);
  }
}
