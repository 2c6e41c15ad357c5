import { createHash } from 'node:crypto';
import type { Answer, Asked } from '../http.js';

export const TOKEN = 'ci-test-token';

export interface Job {
  id: number;
  /** For Woodpecker, `key=value`. */
  labels: string[];
  state: 'blocked' | 'waiting' | 'running' | 'done';
  project: string;
  runner?: Runner;
  /** Laid over its JSON. */
  more?: object;
}

export interface Runner {
  id: number;
  name: string;
  labels: string[];
  paused: boolean;
}

/** What a CI service knows. Each stand-in shows it as its own API does. */
export class CiSite {
  jobs: Job[] = [];
  runners: Runner[] = [];
  /** Requests in each window of `seconds`. */
  limit = { requests: 5000, seconds: 3600 };
  /** Requests that the limit has refused. */
  refused = 0;
  /** The token may only read. */
  isReadOnly = false;
  /** Runs before each request, and may answer in its place. */
  before?: (asked: Asked) => Answer | void | Promise<Answer | void>;
  private window = { endsAt: 0, used: 0 };
  private ids = 0;

  constructor(readonly now: () => number = Date.now) {}

  addJobs(count: number, labels: string[], fields: Partial<Job> = {}) {
    const like = { labels, state: 'waiting', project: 'acme/shop', ...fields } as const;
    const jobs: Job[] = Array.from({ length: count }, () => ({ id: ++this.ids, ...like }));
    this.jobs.push(...jobs);
    return jobs;
  }

  addRunner(name: string, labels = ['pool']) {
    const runner = { id: ++this.ids, name, labels, paused: false };
    this.runners.push(runner);
    return runner;
  }

  start(runner: Runner, fields: Partial<Job> = {}) {
    return this.addJobs(1, [...runner.labels], { state: 'running', runner, ...fields })[0];
  }

  isBusy(runner: Runner) {
    return this.jobs.some((job) => job.state === 'running' && job.runner === runner);
  }

  /** Whether a job for the label `pool` could start on it. */
  isOpen(runner: Runner) {
    return this.runners.includes(runner) && !runner.paused && runner.labels.includes('pool');
  }

  remove(runner: Runner) {
    this.runners = this.runners.filter((other) => other !== runner);
  }

  /** Counts a request unless it is free, and gives the limit's headers and, if it is refused, the seconds to wait. */
  charge(prefix: string, isFree = false) {
    const now = Math.floor(this.now() / 1000);
    if (now >= this.window.endsAt) this.window = { endsAt: now + this.limit.seconds, used: 0 };
    const isRefused = this.window.used >= this.limit.requests;
    if (isRefused) this.refused++;
    else if (!isFree) this.window.used++;
    const headers = {
      date: new Date(this.now()).toUTCString(),
      [`${prefix}-limit`]: `${this.limit.requests}`,
      [`${prefix}-remaining`]: `${this.limit.requests - this.window.used}`,
      [`${prefix}-reset`]: `${this.window.endsAt}`,
    };
    return { headers, wait: isRefused ? this.window.endsAt - now : undefined };
  }
}

export function pageOf<T>(items: T[], { url: { searchParams } }: Asked, name: string, usual: number, most: number) {
  const size = Math.min(most, Number(searchParams.get(name) ?? usual));
  const page = Number(searchParams.get('page') ?? 1);
  return items.slice((page - 1) * size, page * size);
}

/** With an ETag, and as 304 if the request has that one. */
export function conditional({ method, headers }: Asked, answer: Answer): Answer {
  if (method !== 'GET' || answer.status !== undefined) return answer;
  const etag = `W/"${createHash('sha1').update(JSON.stringify(answer.body)).digest('hex')}"`;
  return headers['if-none-match'] === etag ? { status: 304, headers: { etag } } : { ...answer, headers: { etag } };
}

/** A body counts only with its type. */
export function jsonOf({ headers, body }: Asked) {
  return headers['content-type'] === 'application/json' ? JSON.parse(body) : {};
}
