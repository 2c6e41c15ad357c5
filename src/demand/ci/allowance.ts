import type { Clock } from '../../util/clock.js';
import { formatDuration } from '../../util/format.js';
import type { Reply } from '../source/http.js';

/** The share of a limit that polling leaves for closing runners, and for the token's other users. */
const RESERVE = 0.1;
/** The wait after a refusal that names none. */
const DEFAULT_WAIT_MS = 60_000;
const LONGEST_WAIT_MS = 3600_000;

/** What a service's rate limit still allows, as its replies have told. */
export class Allowance {
  /** Requests so far that counted against the limit. */
  spent = 0;
  private blockedUntil = 0;
  private window?: { spare: number; endsAt: number };

  constructor(
    private readonly service: string,
    private readonly clock: Clock,
  ) {}

  /** Throws while the service has asked for no more requests. */
  require(): void {
    if (this.clock.now() < this.blockedUntil) throw this.refusal(this.blockedUntil);
  }

  refusal(until: number): Error {
    const wait = formatDuration(Math.ceil((until - this.clock.now()) / 1000));
    return new Error(`${this.service}'s rate limit allows the next request in ${wait}`);
  }

  /** Throws if the reply is a refusal for the rate. */
  note({ status, headers, text }: Reply): void {
    const now = this.clock.now();
    const figure = (name: string): number =>
      Number(headers.get(`x-ratelimit-${name}`) ?? headers.get(`ratelimit-${name}`) ?? NaN);
    // The service's times go by its own clock.
    const msUntil = (time: number): number => time - (Date.parse(headers.get('date') ?? '') || now);
    const after = (ms: number): number => now + Math.min(LONGEST_WAIT_MS, Math.max(1000, ms));
    const [remaining, reset] = [figure('remaining'), figure('reset')];
    // Some proxies give seconds from now.
    const endsAt = after(reset > 1e9 ? msUntil(reset * 1000) : reset * 1000);
    if (status !== 304) this.spent++;
    if (remaining >= 0 && endsAt > 0) this.window = { spare: remaining - RESERVE * (figure('limit') || 0), endsAt };
    if (remaining === 0 && endsAt > 0) this.blockedUntil = endsAt;

    const retryAfter = headers.get('retry-after');
    const isRefusal =
      status === 429 ||
      (status === 403 && (remaining === 0 || /rate limit/i.test(text))) ||
      (status >= 400 && retryAfter !== null);
    if (!isRefusal) return;
    const askedMs = /^\d+$/.test(retryAfter ?? '') ? Number(retryAfter) * 1000 : msUntil(Date.parse(retryAfter ?? ''));
    if (!Number.isNaN(askedMs)) this.blockedUntil = Math.max(this.blockedUntil, after(askedMs));
    else if (this.blockedUntil <= now) this.blockedUntil = now + DEFAULT_WAIT_MS;
    throw this.refusal(this.blockedUntil);
  }

  /** How long to wait after a poll of this cost, so that polls like it last until the limit is renewed. */
  pauseAfter(cost: number): number {
    const { spare = Infinity, endsAt = 0 } = this.window ?? {};
    const leftMs = Math.max(0, endsAt - this.clock.now());
    return spare <= cost ? leftMs : (leftMs * cost) / spare;
  }
}
