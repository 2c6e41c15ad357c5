import { getHeapStatistics } from 'node:v8';
import { InputError } from '../errors.js';

const MIB = 1024 * 1024;
/** The part of V8's limit that holds only short-lived values. */
const YOUNG_HEAP = 48 * MIB;

/** How much input is read. docs/scaling/config.md states each, and a test holds it to these. */
export const LIMITS = {
  config: MIB,
  rules: 4 * MIB,
  trace: 32 * MIB,
  snapshot: 400 * MIB,
  traceLines: 2_000_000,
  depth: 64,
  yamlTokens: 400_000,
  /** These two count what aliases stand for. */
  yamlValues: 200_000,
  yamlText: 16 * MIB,
} as const;

export const tooDeep = (source: string): InputError =>
  new InputError(`${source}: is nested over ${LIMITS.depth} levels deep; simplify it`);

/** Refuses input that is within its limits but not within this process's memory, where V8 would abort. */
export function requireMemory(source: string, bytes: number): void {
  if (bytes < 8 * MIB) return;
  const { heap_size_limit: limit, used_heap_size: used } = getHeapStatistics();
  if (bytes <= limit - YOUNG_HEAP - used) return;
  const fix = `split it, or set NODE_OPTIONS=--max-old-space-size=${Math.ceil((2 * bytes + used) / MIB)} or more`;
  throw new InputError(`${source}: is too large for the memory that Node.js may use; ${fix}`);
}
