import { ACTIONS, type EventAction, type Outcome, outcomeOf, outcomeText } from '../../events/outcome.js';
import { capitalised, formatDuration, formatSize } from '../../util/format.js';
import type { Pool, ScalerEvent } from './api.js';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'quiet';
export interface Status {
  label: string;
  tone: Tone;
}

const CALM_TONES: Partial<Record<Pool['health']['state'], Tone>> = {
  steady: 'good',
  growing: 'busy',
  shrinking: 'busy',
  rebalancing: 'busy',
  working: 'busy',
};
export const NODE_TONES: Record<keyof NonNullable<Pool['nodes']>, Tone> = {
  ready: 'good',
  booting: 'busy',
  draining: 'busy',
  cordoned: 'quiet',
  unready: 'bad',
};
const OUTCOME_TONES: Record<Outcome, Tone> = {
  running: 'busy',
  done: 'good',
  failed: 'bad',
  cancelled: 'quiet',
  interrupted: 'quiet',
};

export function statusOf({ health: { state, attention } }: Pool): Status {
  const alarm = state === 'error' || state === 'stale' ? 'bad' : 'warn';
  return { label: capitalised(state.replace('-', ' ')), tone: attention ? alarm : (CALM_TONES[state] ?? 'quiet') };
}

export function endingOf(event: Partial<ScalerEvent>): Status {
  return { label: capitalised(outcomeText(event)), tone: OUTCOME_TONES[outcomeOf(event)] };
}

export function titleOf(action: string): string {
  return ACTIONS[action as EventAction] ?? capitalised(action);
}

/** Its load, unless that is old or was read only in part. */
export function knownLoad({ load, stale }: Pool): Pool['load'] {
  return stale ? undefined : load;
}

/** How full the ready nodes are, in the measure that the rule scales by. */
export function fullnessOf(pool: Pool): { used: number; of: number; text: string } | undefined {
  const [load, { usage, limits }] = [knownLoad(pool), pool];
  if (!load) return undefined;
  if (limits?.targetUsage) {
    const shares = (['cpu', 'memory'] as const).flatMap((dimension) => {
      const [{ used, capacity } = {}, target] = [usage?.[dimension], limits.targetUsage?.[dimension]];
      if (used === undefined || !capacity || !target) return [];
      const text = `${Math.round((100 * used) / capacity)}% ${dimension}, target ${Math.round(100 * target)}%`;
      return { used, of: capacity * target, text };
    });
    return shares.sort((a, b) => b.used / b.of - a.used / a.of)[0];
  }
  if (load.slots !== undefined)
    return { used: load.units, of: load.slots, text: `${load.units} of ${load.slots} slots` };
  if (!limits) return undefined;
  const of = load.memory * (limits.maxMemoryRatio ?? 1);
  return { used: load.reservedMemory, of, text: `${size(load.reservedMemory)} of ${size(of)}` };
}

export function size(bytes: number): string {
  return formatSize(bytes).replace(/^[\d.]+/, (figure) => String(Number(Number(figure).toFixed(1))));
}

export function money(amount: number, currency?: string, signed = false): string {
  return amount.toLocaleString(undefined, {
    ...(currency && /^[A-Z]{3}$/.test(currency) && { style: 'currency', currency }),
    minimumFractionDigits: 2,
    maximumFractionDigits: Math.abs(amount) < 1 ? 4 : 2,
    signDisplay: signed ? 'exceptZero' : 'auto',
  });
}

export function moneys(amounts: Record<string, number>): string {
  const each = Object.entries(amounts).map(([currency, amount]) => money(amount, currency));
  return each.join(' + ') || '–';
}

export function cores(amount: number): string {
  return String(Number(amount.toFixed(2)));
}

/** Amounts by currency, added up. */
export function totalOf(amounts: [currency: string, amount: number][]): Record<string, number> {
  const totals: Record<string, number> = {};
  for (const [currency, amount] of amounts) totals[currency] = (totals[currency] ?? 0) + amount;
  return totals;
}

/** Its largest part alone: `3h`, not `3h20m5s`. */
export function roughly(ms: number): string {
  return /^\d+[a-z]/.exec(formatDuration(Math.max(0, Math.round(ms / 1000))))?.[0] ?? '';
}
