import type { NomadNode } from './replies.js';

// Who closed a node. A drain carries its author's message. A change of eligibility carries nothing.

export const OWN_DRAIN = 'removal by poolscale';
/** What a client with `drain_on_shutdown` calls its drain. */
const SHUTDOWN_DRAIN = 'shutting down';
const CLOSING_EVENT = /^Node (drain strategy|marked as ineligible)/;
const OPENING_EVENT = /^Node marked as eligible/;
/** Nomad drops a node's older events. */
const MOST_EVENTS = 10;

export function isDrainedByOperator({ DrainStrategy, LastDrain, Events }: NomadNode): boolean {
  if (!LastDrain || LastDrain.Meta.message === OWN_DRAIN) return false;
  const closing = Events.findLast(({ Message }) => CLOSING_EVENT.test(Message));
  return Boolean(DrainStrategy ?? closing?.Message.includes('drain'));
}

/** Whether Nomad alone made it ineligible: as its client shut down, or because plans for it kept failing. */
export function isClosedByNomad(node: NomadNode): boolean {
  return isClosedByDrain(node, SHUTDOWN_DRAIN) || soleClosing(node).includes('plan rejections');
}

/** Whether the node was open until a drain with this message, and nothing else has closed it since. */
export function isClosedByDrain(node: NomadNode, message: string): boolean {
  return node.LastDrain?.Meta.message === message && soleClosing(node).includes('drain');
}

/** The event that closed the node. It is empty if there were several since it was last open, or may have been. */
function soleClosing({ Events }: NomadNode): string {
  const opened = Events.findLastIndex(({ Message }) => OPENING_EVENT.test(Message));
  if (opened < 0 && Events.length >= MOST_EVENTS) return '';
  const [closing, another] = Events.slice(opened + 1).filter(({ Message }) => CLOSING_EVENT.test(Message));
  return closing && !another ? closing.Message : '';
}
