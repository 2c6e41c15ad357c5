import { formatDuration, formatSize } from '../../util/format.js';
import type { Pool, ScalerEvent } from './api.js';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'quiet';
export interface Status {
  label: string;
  tone: Tone;
}

const BUSY_LABELS: Record<string, string> = { add: 'Growing', remove: 'Shrinking', rebalance: 'Rebalancing' };
const EVENT_TITLES: Record<string, string> = {
  add: 'Add nodes',
  remove: 'Remove nodes',
  restore: 'Restore nodes',
  observe: 'Read the pool',
  set: 'Save the rule',
  delete: 'Remove the rule',
  unpause: 'Resume',
  resume: 'Finish earlier work',
};

export function statusOf({ error, stale, paused, stuck, reasons, nodes, next, lastDecision }: Pool): Status {
  const has = (wanted: string): boolean => reasons.some(({ code }) => code === wanted);
  if (paused) return { label: 'Paused', tone: 'quiet' };
  if (error !== undefined) return { label: 'Error', tone: 'bad' };
  if (has('disabled') || has('no-rule')) return { label: has('disabled') ? 'Disabled' : 'No rule', tone: 'quiet' };
  if (stuck.length > 0) return { label: 'Stuck', tone: 'warn' };
  if (stale) return { label: 'Stale', tone: 'warn' };
  if (lastDecision?.running) return { label: BUSY_LABELS[lastDecision.action] ?? 'Working', tone: 'busy' };
  if (lastDecision?.error !== undefined && has('held')) return { label: 'Backing off', tone: 'warn' };
  if (nodes?.booting || next?.add) return { label: 'Growing', tone: 'busy' };
  if (nodes?.draining || next?.remove) return { label: 'Shrinking', tone: 'busy' };
  return nodes?.unready ? { label: 'Degraded', tone: 'warn' } : { label: 'Steady', tone: 'good' };
}

export function outcomeOf(event: Pick<ScalerEvent, 'running'> & Partial<ScalerEvent>): Status {
  const { running, error, interrupted, cancelledBy, partial, repeats } = event;
  if (running) return { label: cancelledBy ? 'Cancelling' : 'Running', tone: 'busy' };
  if (error === undefined) return { label: 'Done', tone: 'good' };
  if (interrupted || cancelledBy) return { label: interrupted ? 'Interrupted' : 'Cancelled', tone: 'quiet' };
  return { label: partial ? 'Partial' : `Failed${repeats ? ` ×${repeats.count + 1}` : ''}`, tone: 'bad' };
}

export function titleOf(action: string): string {
  return EVENT_TITLES[action] ?? action.replace(/^./, (letter) => letter.toUpperCase());
}

/** How full the ready nodes are, in the measure that the rule scales by. */
export function fullnessOf({ load, usage, limits }: Pool): { used: number; of: number; text: string } | undefined {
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
  const of = load.memory * (limits?.maxMemoryRatio ?? 1);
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

/** Its largest part alone: `3h`, not `3h20m5s`. */
export function roughly(ms: number): string {
  return /^\d+[a-z]/.exec(formatDuration(Math.max(0, Math.round(ms / 1000))))?.[0] ?? '';
}
