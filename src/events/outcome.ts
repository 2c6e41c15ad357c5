// The dashboard runs this too, so it imports nothing.

/** What an event can do, each with its title. */
export const ACTIONS = {
  add: 'Add nodes',
  remove: 'Remove nodes',
  scale: 'Scale',
  rebalance: 'Rebalance',
  restore: 'Restore nodes',
  cordon: 'Cordon',
  uncordon: 'Uncordon',
  drain: 'Drain',
  replace: 'Order a replacement',
  roll: 'Rollout',
  notice: 'Take a notice',
  adopt: 'Adopt',
  join: 'Admit a node',
  release: 'Release',
  forget: 'Forget machines',
  'take-back': 'Take a raise back',
  resume: 'Finish earlier work',
  observe: 'Read the pool',
  set: 'Save the rule',
  delete: 'Remove the rule',
  pause: 'Pause',
  unpause: 'Resume',
};
export type EventAction = keyof typeof ACTIONS;

export const OUTCOMES = ['running', 'done', 'failed', 'cancelled', 'interrupted'] as const;
export type Outcome = (typeof OUTCOMES)[number];

interface Ending {
  running?: boolean;
  error?: string;
  interrupted?: boolean;
  partial?: boolean;
  cancelledBy?: string;
  repeats?: { count: number };
}

/** An event that was asked to stop and had gone too far for that is `done`. */
export function outcomeOf({ running, error, interrupted, cancelledBy }: Ending): Outcome {
  if (running) return 'running';
  if (error === undefined) return 'done';
  return interrupted ? 'interrupted' : cancelledBy === undefined ? 'failed' : 'cancelled';
}

/** Its outcome in a word or two, such as `failed ×3`. */
export function outcomeText(event: Ending): string {
  const outcome = outcomeOf(event);
  if (outcome === 'running' && event.cancelledBy !== undefined) return 'cancelling';
  if (outcome !== 'failed') return outcome;
  return `${event.partial ? 'partial' : outcome}${event.repeats ? ` ×${event.repeats.count + 1}` : ''}`;
}

/** What came of a request to cancel it, if there was one. */
export function cancelText(event: Ending): string | undefined {
  if (event.cancelledBy === undefined) return undefined;
  return outcomeOf(event) === 'done'
    ? `${event.cancelledBy} asked it to stop, but it was too late to cancel`
    : `${event.cancelledBy} asked it to stop`;
}
