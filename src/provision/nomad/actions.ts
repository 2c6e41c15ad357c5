import type { Clock } from '../../util/clock.js';
import { listSome } from '../../util/format.js';
import type { ActionContext, Provisioner } from '../provisioner.js';
import { untilDrained, untilGivenUp } from '../scheduler/drain.js';
import { type Call, type NomadApi, unlessAbsent } from './api.js';
import { drainTracker, type Progress } from './drain.js';
import { NODE_RIGHTS, type Reader } from './reader.js';
import { hasEnded, isDaemon, type NomadNode } from './state.js';

export function eligibilityCall(id: string, Eligibility: 'eligible' | 'ineligible'): Call {
  return nodeCall(id, 'eligibility', { Eligibility });
}

function nodeCall(id: string, verb: string, body: object): Call {
  return { path: `node/${encodeURIComponent(id)}/${verb}`, body, needs: NODE_RIGHTS };
}

/** The changes that poolscale makes to nodes. */
export function nodeActions(api: NomadApi, reader: Reader, clock: Clock): Omit<Provisioner, 'observe' | 'check'> {
  async function known(id: string, { signal }: ActionContext): Promise<NomadNode> {
    const node = await reader.node(id, signal);
    if (!node) throw new Error(`Nomad has no node ${id}`);
    return node;
  }

  async function change(call: Call, action: ActionContext): Promise<void> {
    await action.fence();
    await api.send(call, action.signal);
  }

  return {
    async cordon({ id }, action) {
      const node = await known(id, action);
      if (node.SchedulingEligibility === 'eligible') await change(eligibilityCall(id, 'ineligible'), action);
    },

    /** With no deadline, since at one Nomad kills what is left. System jobs stay, in case the drain is undone. */
    async drain({ id }, _moves, action) {
      const { signal } = action;
      const before = await reader.state(signal);
      const progressIn = drainTracker(id, before, clock);
      const body = { DrainSpec: { Deadline: 0, IgnoreSystemJobs: true }, Meta: { message: OWN_DRAIN } };
      if (!(await known(id, action)).DrainStrategy) await change(nodeCall(id, 'drain', body), action);
      let latest = progressIn(before);
      const look = async (): Promise<Progress> => (latest = progressIn(await reader.state(signal)));
      try {
        await untilDrained({ waitingBefore: latest.waiting, look, awaitsRunning: true, clock, signal });
      } catch (error) {
        // A time limit's own error can't tell what held the drain up.
        if (signal.aborted && !latest.done) await action.step(`the drain was waiting for ${listSome(latest.awaited)}`);
        throw error;
      }
    },

    /** In two calls, since it is the change of eligibility that has Nomad try its blocked evaluations again. */
    async restore({ id, keepCordon }, action) {
      const node = await reader.node(id, action.signal);
      if (!node || isDrainedByOperator(node)) return;
      if (node.DrainStrategy) await change(nodeCall(id, 'drain', { DrainSpec: null }), action).catch(unlessAbsent);
      if (node.SchedulingEligibility === 'ineligible' && (!keepCordon || isClosedByDrain(node, OWN_DRAIN))) {
        await change(eligibilityCall(id, 'eligible'), action).catch(unlessAbsent);
      }
    },

    /** A purge ends a node's allocations, and a node that stays up with work is not the machine that was destroyed. */
    async forget({ id }, { signal }) {
      await untilGivenUp(clock, signal, async () => {
        const { nodes, allocations } = await reader.state(signal);
        const node = nodes.find(({ ID }) => ID === id);
        if (!node) return;
        const works = allocations.some((each) => each.NodeID === id && !hasEnded(each) && !isDaemon(each));
        if (node.Status === 'ready' && works) return `Nomad still reports node ${id} ready and at work`;
        await api.send(nodeCall(id, 'purge', {}), signal).catch(unlessAbsent);
      });
    },
  };
}

// Who closed a node. A drain carries its author's message. A change of eligibility carries nothing.

const OWN_DRAIN = 'removal by poolscale';
/** What a client with `drain_on_shutdown` calls its drain. */
const SHUTDOWN_DRAIN = 'shutting down';
const CLOSING_EVENT = /^Node (drain strategy|marked as ineligible)/;
const OPENING_EVENT = /^Node marked as eligible/;
/** Nomad drops a node's older events. */
const MOST_EVENTS = 10;

function isDrainedByOperator({ DrainStrategy, LastDrain, Events }: NomadNode): boolean {
  if (!LastDrain || LastDrain.Meta.message === OWN_DRAIN) return false;
  const closing = Events.findLast(({ Message }) => CLOSING_EVENT.test(Message));
  return Boolean(DrainStrategy ?? closing?.Message.includes('drain'));
}

/** Whether Nomad alone made it ineligible: as its client shut down, or because plans for it kept failing. */
export function isClosedByNomad(node: NomadNode): boolean {
  return isClosedByDrain(node, SHUTDOWN_DRAIN) || soleClosing(node).includes('plan rejections');
}

/** Whether the node was open until a drain with this message, and nothing else has closed it since. */
function isClosedByDrain(node: NomadNode, message: string): boolean {
  return node.LastDrain?.Meta.message === message && soleClosing(node).includes('drain');
}

/** The event that closed the node. It is empty if there were several since it was last open, or may have been. */
function soleClosing({ Events }: NomadNode): string {
  const opened = Events.findLastIndex(({ Message }) => OPENING_EVENT.test(Message));
  if (opened < 0 && Events.length >= MOST_EVENTS) return '';
  const [closing, another] = Events.slice(opened + 1).filter(({ Message }) => CLOSING_EVENT.test(Message));
  return closing && !another ? closing.Message : '';
}
