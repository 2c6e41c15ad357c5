import { IaasError, kindOf } from '../../plugin/errors.js';
import type { Clock } from '../../util/clock.js';
import { unlessAborted } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import type { Api } from './api.js';
import { type Action, actionsReply } from './replies.js';

const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 8000;
const IDS_A_REQUEST = 25;

/** `overdue` means that the cloud was still at work after the deadline, not that it could not be asked. */
export type Outcome = { status: 'success' | 'overdue' } | { status: 'error'; action: Action };

interface Waiter {
  actions: Action[];
  deadline: number;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

function outcomeOf(actions: Action[]): Outcome | undefined {
  const action = actions.find(({ status }) => status === 'error');
  if (action) return { status: 'error', action };
  return actions.every(({ status }) => status === 'success') ? { status: 'success' } : undefined;
}

/** Polls for all waiters together: one by one, twenty creates would spend the project's hourly allowance in minutes. */
export class ActionWatcher {
  private readonly waiters = new Set<Waiter>();
  private polling?: AbortController;
  private waitMs = FIRST_WAIT_MS;

  constructor(
    private readonly api: Api,
    private readonly clock: Clock,
  ) {}

  /** Rejects if the actions' state can't be read by the deadline, which is a time on the clock. */
  async wait(actions: Action[], deadline: number, signal: AbortSignal): Promise<Outcome> {
    const known = outcomeOf(actions);
    if (known) return known;
    let waiter!: Waiter;
    const outcome = new Promise<Outcome>((resolve, reject) => (waiter = { actions, deadline, resolve, reject }));
    this.waiters.add(waiter);
    this.waitMs = FIRST_WAIT_MS;
    if (!this.polling) void this.poll((this.polling = new AbortController()).signal);
    try {
      return await unlessAborted(outcome, signal);
    } finally {
      this.waiters.delete(waiter);
      if (this.waiters.size === 0) {
        this.polling?.abort();
        this.polling = undefined;
      }
    }
  }

  private async poll(signal: AbortSignal): Promise<void> {
    let askedMs = 0;
    while (!signal.aborted) {
      const waitMs = Math.max(this.waitMs, askedMs);
      this.waitMs = Math.min(LONGEST_WAIT_MS, this.waitMs * 2);
      try {
        await this.clock.sleep(waitMs, signal);
        await this.refresh([...this.waiters], signal);
        askedMs = 0;
      } catch (error) {
        if (!signal.aborted) this.giveUpAfter(error);
        askedMs = (error instanceof IaasError && error.retryAfterMs) || 0;
      }
    }
  }

  private async refresh(waiters: Waiter[], signal: AbortSignal): Promise<void> {
    const asked = this.clock.now();
    const running = waiters.flatMap(({ actions }) => actions).filter(({ status }) => status === 'running');
    const latest = await this.read([...new Set(running.map(({ id }) => id))], signal);
    for (const waiter of waiters) {
      const unread = waiter.actions.some(({ id, status }) => status === 'running' && !latest.has(id));
      waiter.actions = waiter.actions.map((action) => latest.get(action.id) ?? action);
      const outcome = outcomeOf(waiter.actions);
      if (outcome) waiter.resolve(outcome);
      else if (asked < waiter.deadline) continue;
      else if (unread) waiter.reject(new IaasError('retry', 'Hetzner no longer reports an action that it started'));
      else waiter.resolve({ status: 'overdue' });
    }
  }

  private async read(ids: number[], signal: AbortSignal): Promise<Map<number, Action>> {
    const latest = new Map<number, Action>();
    for (let first = 0; first < ids.length; first += IDS_A_REQUEST) {
      const query = { id: ids.slice(first, first + IDS_A_REQUEST) };
      const { actions } = await this.api.once({ method: 'GET', path: '/actions', query, reply: actionsReply }, signal);
      for (const action of actions) latest.set(action.id, action);
    }
    return latest;
  }

  private giveUpAfter(error: unknown): void {
    const kind = kindOf(error) === 'retry' ? 'retry' : 'fatal';
    for (const waiter of this.waiters) {
      if (kind === 'retry' && this.clock.now() < waiter.deadline) continue;
      waiter.reject(new IaasError(kind, `the server's progress is unknown: ${messageOf(error)}`));
    }
  }
}
