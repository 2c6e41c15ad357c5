import { useEffect, useState } from 'preact/hooks';
import type { z } from 'zod';
import type { explanationSchema, spendingSchema } from '../../scaler/reports.js';
import type * as replies from '../replies.js';

export type Pool = z.input<typeof replies.poolReply>;
export type PoolDetail = z.input<typeof replies.poolDetailReply>;
export type Explanation = z.input<typeof explanationSchema>;
export type Spending = z.input<typeof spendingSchema>;
export type Sample = z.input<typeof replies.loadReply>[number];
export type ScalerEvent = z.input<typeof replies.eventReply>;
export type EventDetail = z.input<typeof replies.eventDetailReply>;
export type Plan = z.input<typeof replies.planReply>;
export type Saved = z.input<typeof replies.savedReply>;
export type Config = z.input<typeof replies.configReply>;

const TOKEN_KEY = 'poolscale-token';
const POLL_MS = 2000;
const LONGEST_POLL_MS = 20_000;

/** Fires `change` after anything was changed, so that every view reloads at once, and `answer` at each reply. */
const changes = new EventTarget();

export class ApiError extends Error {
  constructor(
    /** 0 where there was no answer. */
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The token lasts as long as the tab. */
export const session = {
  hasToken: (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null,
  setToken(token: string | undefined): void {
    if (token === undefined) sessionStorage.removeItem(TOKEN_KEY);
    else sessionStorage.setItem(TOKEN_KEY, token);
    changes.dispatchEvent(new Event('change'));
  },
};

interface Options {
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export interface Answer<T> {
  data: T;
  headers: Headers;
}

/** Paths are relative, so that a proxy may serve the dashboard under a prefix. */
export async function call<T>(method: string, path: string, options: Options = {}): Promise<Answer<T>> {
  const { body, signal } = options;
  const token = sessionStorage.getItem(TOKEN_KEY);
  const headers = {
    ...(token !== null && { authorization: `Bearer ${token}` }),
    ...(body !== undefined && { 'content-type': 'application/json' }),
    ...options.headers,
  };
  const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new ApiError(0, 'The daemon does not answer.');
  });
  changes.dispatchEvent(new Event('answer'));
  const data = (await response.json().catch(() => undefined)) as (T & { error?: string }) | undefined;
  if (!response.ok || data === undefined)
    throw new ApiError(response.status, data?.error ?? `The server answered ${response.status}.`);
  if (method !== 'GET') changes.dispatchEvent(new Event('change'));
  return { data, headers: response.headers };
}

export interface Polled<T> extends Partial<Answer<T>> {
  error?: ApiError;
}

/** Keeps a reply fresh while the tab is visible. After a failure it keeps the last good one. */
export function usePoll<T>(path: string, everyMs = POLL_MS): Polled<T> {
  const [state, setState] = useState<Polled<T> & { path: string }>({ path });
  useEffect(() => {
    let timer: number | undefined;
    let latest = 0;
    const load = async (): Promise<void> => {
      clearTimeout(timer);
      const turn = ++latest;
      if (document.hidden && turn > 1) return;
      const signal = AbortSignal.timeout(LONGEST_POLL_MS);
      const outcome = await call<T>('GET', path, { signal }).catch((error: ApiError) => ({ error }));
      if (turn !== latest) return;
      setState((old) => ({ ...('error' in outcome && old.path === path && old), ...outcome, path }));
      timer = setTimeout(reload, everyMs);
    };
    const reload = (): void => void load();
    reload();
    changes.addEventListener('change', reload);
    document.addEventListener('visibilitychange', reload);
    return () => {
      latest = -1;
      clearTimeout(timer);
      changes.removeEventListener('change', reload);
      document.removeEventListener('visibilitychange', reload);
    };
  }, [path, everyMs]);
  return state.path === path ? state : {};
}

export interface Task {
  busy: boolean;
  error?: string;
  run: (work: () => Promise<unknown>) => void;
}

/** Calls `forget` once a failure is no longer true: that the daemon does not answer, when it does. */
export function whenOver(error: unknown, forget: () => void): void {
  if (error instanceof ApiError && error.status === 0) changes.addEventListener('answer', forget, { once: true });
}

/** Work that a button starts. */
export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, 'run'>>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: Error) => {
        const failed = { busy: false, error: error.message };
        setState(failed);
        whenOver(error, () => setState((now) => (now === failed ? { busy: false } : now)));
      },
    );
  };
  return { ...state, run };
}
