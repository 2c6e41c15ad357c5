import pLimit from 'p-limit';
import type { Clock } from '../../util/clock.js';
import { unlessAborted } from '../../util/deadline.js';
import type { CiService, CiState } from './service.js';

/** How long an answer stands in for the next, where the rate limit allows none. */
const HOLDS_MS = 120_000;

/** Polls a service no more often than its rate limit can bear. Those that ask at about the same time share a poll. */
export class Poller {
  private readonly inTurn = pLimit(1);
  private next?: Promise<CiState>;
  private last?: { state: Promise<CiState>; at: number; dueAt: number; writes: number };

  constructor(
    private readonly service: CiService,
    private readonly clock: Clock,
    private readonly shutdown: AbortSignal,
  ) {}

  /** The present state, or the last poll's outcome while the next poll is not due. */
  async recent(signal: AbortSignal): Promise<CiState> {
    const { last, service } = this;
    const now = this.clock.now();
    // A runner that was closed or opened since must not read as it was.
    if (!last || now >= last.dueAt || last.writes !== service.api.writes) return this.fresh(signal);
    if (now - last.at <= HOLDS_MS) return last.state;
    throw service.api.allowance.refusal(last.dueAt);
  }

  /** From a poll that begins after this call. It may use the part of the limit that `recent` leaves. */
  fresh(signal: AbortSignal): Promise<CiState> {
    this.next ??= this.inTurn(() => {
      this.next = undefined;
      return this.poll();
    });
    return unlessAborted(this.next, signal);
  }

  private async poll(): Promise<CiState> {
    const { api } = this.service;
    const { requests, writes, allowance, settings } = api;
    const [at, spent] = [this.clock.now(), allowance.spent];
    const state = this.service.poll(this.shutdown);
    await Promise.allSettled([state]);
    const leastMs = (api.requests - requests) * (settings.leastMsPerRequest ?? 0);
    const dueAt = Math.max(at + leastMs, this.clock.now() + allowance.pauseAfter(allowance.spent - spent));
    this.last = { state, at, dueAt, writes };
    return state;
  }
}
