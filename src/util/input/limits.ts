import { InputError } from '../errors.js';

const MIB = 1024 * 1024;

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
