import type { Reason } from '../model/snapshot.js';
import { defined } from '../util/collections.js';
import { capitalised, command, formatDuration, formatMoney, listSome, plural } from '../util/format.js';
import { AT_REST } from './plan/index.js';
import { causeOf, reason } from './plan/wording.js';
import { heldReason } from './read/held.js';
import type { Reading } from './read/reading.js';
import type { Health, PoolFacts } from './reports.js';

/** On top of the time between passes: how long a reading may take before the last one counts as stale. */
const READING_GRACE_MS = 15_000;
/** A cluster that has been asked gets no more time than this for rare passes, in seconds. */
const LONGEST_GAP = 60;

const LIMITS = ['max-nodes', 'max-hourly-cost'];
/** A pool needs what poolscale may not or can't give it. A cause comes before its effects. */
const STUCK = [
  ...['not-credible', 'mass-failure', 'rollout-stopped', 'breaker-open', 'refused', 'scheduler-refuses'],
  ...LIMITS,
  ...['price-unknown', 'unplaceable', 'ruled-out', 'cannot-grow', 'unavailable'],
  ...['replacement-failed', 'replicas-limited', 'max-replicas', 'overflow-stays', 'goal-out-of-reach', 'old-release'],
];
const UNREAD = ['units-unknown', 'memory-unknown'];
const DEGRADED = ['not-measured', 'spare-too-large', 'cordoned-idle'];
const BUSY: Record<string, Health['state']> = { add: 'growing', remove: 'shrinking', rebalance: 'rebalancing' };
const CHECK = '"poolscale check" tries the config, each cluster and each cloud';

/** How old a pool's facts are. */
export interface Age {
  /** When its cluster last answered. */
  readAt?: Date;
  /** Where a newer reading is overdue: why. */
  overdue?: Reason;
}

/** A paused pool has none. */
export function stuckReasons({ record, plan }: Reading): Reason[] {
  return record.paused || !plan ? [] : among(plan.reasons, STUCK);
}

/** Why a reading that was begun or due `waitedMs` ago has not come, once that is too long. */
export function overdueReason(waitedMs: number, passGap: number, provisioner?: string): Reason | undefined {
  const gap = provisioner === undefined ? passGap : Math.min(passGap, LONGEST_GAP);
  if (waitedMs <= gap * 1000 + READING_GRACE_MS) return undefined;
  const time = formatDuration(Math.round(waitedMs / 1000));
  const cause =
    provisioner === undefined
      ? `No pass has got through the pool for ${time}, as its cluster, a cloud or the database does not answer`
      : `Its cluster (provisioner ${provisioner}) has not answered for ${time}`;
  return reason('stale', `${cause}, so nothing is scaled and its figures are old`, { fix: `find out why; ${CHECK}` });
}

export function healthOf(pool: PoolFacts, { readAt, overdue }: Age): Health {
  const trouble = overdue ? { state: 'stale' as const, why: overdue } : troubleIn(pool);
  const { state, why } = trouble ?? { state: activityOf(pool), why: activityReason(pool) };
  return defined({ ...healthWith(state, why, trouble !== undefined), readAt });
}

export function healthWith(state: Health['state'], why: Reason | undefined, attention: boolean): Health {
  return defined({ state, attention, cause: why && { code: why.code, message: causeOf(why) }, fix: why?.fix });
}

/** The weightiest thing that needs an operator. A pause hides none of these. */
function troubleIn(pool: PoolFacts): { state: Health['state']; why: Reason } | undefined {
  const { error, reasons, stuck, held, backoff } = pool;
  // A held machine takes up room under a limit, so settling it comes before raising that.
  const isCrowdedOut = held.length > 0 && LIMITS.includes(stuck[0]?.code ?? '');
  const troubles: [Health['state'], Reason | undefined][] = [
    [
      /^stale: .* took over /.test(error ?? '') ? 'stale' : 'error',
      error === undefined ? undefined : errorReason(error),
    ],
    ['stuck', pool.paused || isCrowdedOut ? undefined : stuck[0]],
    ['held', held[0] && heldReason(held[0], held.length - 1, isCrowdedOut ? stuck[0]?.fix : undefined)],
    ['no-rule', unattended(pool)],
    ['stale', among(reasons, UNREAD)[0]],
    ['backing-off', pool.paused ? undefined : backoff],
    ['degraded', unready(pool) ?? among(reasons, DEGRADED)[0]],
  ];
  const [state, why] = troubles.find(([, found]) => found) ?? [];
  return state && why && { state, why };
}

export function errorReason(error: string): Reason {
  const isUnread = error.startsWith('stale: ');
  const cause = capitalised(error.replace(/^stale: /, ''));
  return isUnread
    ? reason('error', `${cause}, so nothing is scaled`, { fix: `find out why; ${CHECK}` })
    : reason('error', cause, { fix: CHECK });
}

/** Machines or waiting units that no rule looks after. */
function unattended({ pool, reasons, costPerMonth, unpriced, load }: PoolFacts): Reason | undefined {
  const costs = Object.entries(costPerMonth).map(([currency, cost]) => formatMoney(cost, currency));
  const effects = [
    costs.length + unpriced > 0 &&
      `its machines keep running${costs.length > 0 ? ` at ${costs.join(' + ')} a month` : ''}`,
    load?.pending && `nothing is rented for ${plural(load.pending, 'waiting unit')}`,
  ].filter(Boolean);
  if (effects.length === 0 || among(reasons, ['no-rule']).length === 0) return undefined;
  const fix = `save one with "poolscale rule apply", or remove what ${command('machine', 'list', '--pool', pool)} shows`;
  return reason('no-rule', `The pool has no rule, so ${effects.join(', and ')}`, { fix });
}

function unready({ unready: names }: PoolFacts): Reason | undefined {
  const [first] = names;
  if (first === undefined) return undefined;
  return reason(
    'unready',
    `${plural(names.length, 'node')} (${listSome(names, 3)}) ${names.length > 1 ? 'are' : 'is'} unready`,
    {
      fix: `${command('explain', first)} says why, and when it is replaced`,
    },
  );
}

function activityOf({ paused, reasons, nodes, next, rollout, lastDecision }: PoolFacts): Health['state'] {
  if (paused) return 'paused';
  if (among(reasons, ['no-rule']).length > 0) return 'no-rule';
  if (!nodes) return 'unknown';
  if (among(reasons, ['disabled']).length > 0) return 'disabled';
  if (lastDecision?.running) return BUSY[lastDecision.action] ?? 'working';
  if (nodes.booting || next?.add || next?.restore) return 'growing';
  if (nodes.draining || next?.remove) return 'shrinking';
  if (next?.moves) return 'rebalancing';
  return next?.scale?.length || rollout?.state === 'rolling' ? 'working' : 'steady';
}

function activityReason({ pool, paused, reasons, nodes, lastDecision }: PoolFacts): Reason | undefined {
  // The pause may be newer than the plan, or be over.
  const [pause] = among(reasons, ['paused']);
  if (paused) return pause ?? reason('paused', 'The pool is paused', { fix: `${command('resume', pool)} ends that` });
  if (!nodes && reasons.length === 0) return reason('unknown', 'The pool has not been read yet');
  const others = reasons.filter((each) => each !== pause);
  const telling = others.find(({ code }) => !AT_REST.includes(code));
  return telling ?? (lastDecision?.running ? lastDecision.reasons[0] : undefined) ?? others[0];
}

/** In the order of the codes. */
export function among(reasons: readonly Reason[], codes: readonly string[]): Reason[] {
  return codes.flatMap((wanted) => reasons.filter(({ code }) => code === wanted));
}
