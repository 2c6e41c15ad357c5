import { z } from 'zod';
import type { Fleet, RunningJob } from '../runners.js';
import type { CiApi } from './api.js';

export interface CiState extends Fleet {
  /** The jobs that a new runner of the pool could start now. */
  waiting: number;
}

export interface CiService {
  api: CiApi;
  /** Reads what waits before what runs, so that a job that starts meanwhile is not missed in both. */
  poll(signal: AbortSignal): Promise<CiState>;
}

export const token = z.string().trim().min(1);
export const labelList = z.array(z.string().trim().min(1));

/** One part of a URL's path. Dots alone would lead out of it. */
export const PATH_PART = String.raw`(?!\.+(?:/|$))[\w.-]+`;
export const ownerName = z.string().regex(new RegExp(`^${PATH_PART}$`), 'must be a name such as acme');
export const repoName = z
  .string()
  .regex(new RegExp(`^${PATH_PART}/${PATH_PART}$`), 'must be OWNER/NAME, such as acme/shop');

/** Adds a job for each runner that is said to be busy with one that was not listed, such as another project's. */
export function withUnlisted(running: RunningJob[], busy: { name: string }[]): RunningJob[] {
  const listed = new Set(running.map(({ runner }) => runner));
  return [
    ...running,
    ...busy.filter(({ name }) => !listed.has(name)).map(({ name }) => ({ runner: name, fits: false })),
  ];
}
