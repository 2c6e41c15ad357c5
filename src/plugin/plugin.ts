import type { Logger } from 'pino';
import type { z } from 'zod';
import type { Clock } from '../util/clock.js';

/** What a driver or a provisioner is made with, besides its own section of the config. */
export interface PluginContext {
  /** Its key in the config. */
  name: string;
  /** The config file and the section's field in it, for `validate`. */
  origin: { source: string; path: string[]; otherKeys?: string[] };
  /** The config file's folder, which relative paths start from. */
  folder: string;
  env: Record<string, string | undefined>;
  log: Logger;
  clock: Clock;
  /** Has a value blanked in every log, event and message from now on. */
  addSecret(value: string): void;
}

/**
 * Checks a config section (less `type` and the keys common to its kind) and builds from it, or throws an InputError.
 * It may read local files. It loads no SDK and makes no network call until first use.
 */
export type PluginFactory<T> = (section: Record<string, unknown>, context: PluginContext) => T;

/** What a cloud's or a cluster's `index.ts` exports as `plugin`. */
export interface Plugin<T> {
  /** Its own keys in the config. */
  sectionSchema: z.ZodType;
  /** For a cloud that checks its templates: their keys. */
  templateSchema?: z.ZodType;
  create: PluginFactory<T>;
}

/** One line of a check that changes nothing. */
export interface Finding {
  /** The setting or thing tried, such as `token` or `image debian-12`. */
  subject: string;
  status: 'ok' | 'warning' | 'failed';
  /** What was found and, unless all is well, the fix. */
  message: string;
}

export type Verdict = Omit<Finding, 'subject'>;

export const ok = (message: string): Verdict => ({ status: 'ok', message });
export const warning = (message: string): Verdict => ({ status: 'warning', message });
export const failed = (message: string): Verdict => ({ status: 'failed', message });
