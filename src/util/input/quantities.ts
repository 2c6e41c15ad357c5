import { z } from 'zod';

const SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
const NUMBER = String.raw`\d+(?:\.\d+)?`;
const BARE_NUMBER = new RegExp(`^${NUMBER}$`);
const DURATION_PART = new RegExp(String.raw`(${NUMBER}) ?(ms|[smhdw]) ?`, 'gy');
const SIZE = new RegExp(`^(${NUMBER}) ?(?:([kmgtp])(i)?)?b?$`, 'i');
const LONGEST_TEXT = 64;

/** Seconds, from a number or from text such as `90s` and `1h30m`. */
export function parseDuration(value: unknown): number | undefined {
  if (typeof value === 'number') return Number.isFinite(value) && value >= 0 ? value : undefined;
  if (typeof value !== 'string' || value.length > LONGEST_TEXT) return undefined;
  const text = value.trim();
  if (BARE_NUMBER.test(text)) return Number(text);
  const parts = [...text.matchAll(DURATION_PART)];
  if (parts.length === 0 || parts.map((part) => part[0]).join('') !== text) return undefined;
  return parts.reduce((sum, [, amount, unit = 's']) => sum + Number(amount) * (SECONDS[unit] ?? 1), 0);
}

/** Bytes, from a number or from text such as `512Mi`, `4GiB` (powers of 1024) and `4G` (powers of 1000). */
export function parseSize(value: unknown): number | undefined {
  if (typeof value === 'number') return Number.isFinite(value) && value >= 0 ? value : undefined;
  const match = typeof value === 'string' && value.length <= LONGEST_TEXT ? SIZE.exec(value.trim()) : null;
  if (!match) return undefined;
  const power = match[2] ? 'kmgtp'.indexOf(match[2].toLowerCase()) + 1 : 0;
  return Math.round(Number(match[1]) * (match[3] ? 1024 : 1000) ** power);
}

function quantity(parse: (value: unknown) => number | undefined, message: string): z.ZodType<number, number | string> {
  return z.union([z.number(), z.string()], { error: message }).transform((input, context) => {
    const parsed = parse(input);
    if (parsed === undefined) context.issues.push({ code: 'custom', message, input });
    return parsed ?? z.NEVER;
  });
}

export const duration = quantity(parseDuration, 'must be a duration: seconds, or text such as 90s, 10m or 1h30m');
export const size = quantity(parseSize, 'must be a size: bytes, or text such as 512Mi, 4GiB or 4G');

/** A time limit. Node's timers overflow at 24 days. */
export const timeLimit = duration.refine((seconds) => seconds > 0 && seconds <= 7 * 86_400, {
  error: 'must be a duration above 0 and at most 7d',
});

/** YAML reads `tier: 1` and `gpu: true` as a number and a boolean; as a label each is text. */
export const labelValue = z.union([z.string(), z.number(), z.boolean()], { error: 'must be text' }).transform(String);
export const labels = z.record(z.string(), labelValue);
