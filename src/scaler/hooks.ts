import type { ProgramResult } from '../util/run-program.js';

export type HookName = 'afterJoin' | 'beforeDrain' | 'afterMove' | 'afterRestore' | 'beforeDestroy';
/** Each runs a program of the config's `hooks`. */
export type Hooks = Partial<
  Record<HookName, (input: object, signal: AbortSignal) => Promise<Pick<ProgramResult, 'ok' | 'ending'>>>
>;
