import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';

export type Env = Record<string, string | undefined>;

function xdgFolder(base: string | undefined, fallback: string): string {
  return join(base && isAbsolute(base) ? base : join(homedir(), fallback), 'poolscale');
}

export const dataFolder = (env: Env): string => xdgFolder(env.XDG_DATA_HOME, '.local/share');
export const cacheFolder = (env: Env): string => xdgFolder(env.XDG_CACHE_HOME, '.cache');
