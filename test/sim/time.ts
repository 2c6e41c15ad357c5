import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import type { seeded } from '../support/random.js';

export type Random = ReturnType<typeof seeded>;

export const START = Date.UTC(2030, 0, 7, 9);

/** One life of one process of poolscale. */
export interface Process {
  name: string;
  /** How far its own clock is ahead. */
  skewMs: number;
  /** It runs nothing before this time. */
  stalledUntil: number;
  dead: boolean;
}

interface Task {
  at: number;
  order: number;
  process?: Process;
  run: () => void;
  isTimer?: boolean;
}

const isBefore = (a: Task, b: Task) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Runs one task at a time, and each until its process has nothing left to do but wait. */
export class VirtualTime {
  now = START;
  /** How far every clock has been stepped: the processes', the database's and the cloud's. */
  stepMs = 0;
  /** Whose code is running. */
  current?: Process;
  /** The next to run is last. */
  private readonly tasks: Task[] = [];
  private made = 0;

  get shown() {
    return this.now + this.stepMs;
  }

  /** A task without a process belongs to the world, and must not settle a promise. */
  after(ms: number, run: () => void, process?: Process): Task {
    const task = { at: this.now + Math.max(0, Math.ceil(ms)), order: this.made++, process, run };
    this.insert(task);
    return task;
  }

  cancel(task: Task) {
    const index = this.tasks.indexOf(task);
    if (index !== -1) this.tasks.splice(index, 1);
  }

  /** As when a virtual machine is suspended: its clock and timers stand still too, so it can't tell that it stalled. */
  freeze(process: Process, ms: number) {
    process.stalledUntil = this.now + ms;
    this.after(1, () => {
      process.skewMs -= ms;
      for (const timer of this.tasks.filter((task) => task.isTimer && task.process === process)) {
        this.cancel(timer);
        this.insert(Object.assign(timer, { at: timer.at + ms }));
      }
    });
  }

  async runUntil(isOver: () => boolean) {
    for (let task; !isOver() && (task = this.tasks.pop());) {
      const { process } = task;
      this.now = task.at;
      if (process?.dead) continue;
      if (process && process.stalledUntil > this.now) {
        // A process that wakes may see its replies before its timers, or after them.
        this.insert(Object.assign(task, { at: process.stalledUntil + Math.floor(Math.random() * 20) }));
        continue;
      }
      this.current = process;
      task.run();
      if (process) await new Promise(setImmediate);
    }
  }

  /** Puts this time, and seeded randomness, in the place of Node's own. Returns the function that undoes it. */
  install(random: Random) {
    const undos: (() => unknown)[] = [];
    const replace = (target: object, fields: Record<string, unknown>) => {
      const originals = Object.fromEntries(Object.keys(fields).map((key) => [key, Reflect.get(target, key)]));
      undos.push(() => Object.assign(target, originals));
      Object.assign(target, fields);
    };
    replace(Date, { now: () => this.shown + (this.current?.skewMs ?? 0) });
    replace(Math, { random: random.fraction });
    replace(crypto, { randomBytes: (size: number) => Buffer.alloc(size).map(() => random.between(0, 255)) });
    replace(timers, {
      setTimeout: (ms: number, _: unknown, { signal }: { signal?: AbortSignal }) => this.sleep(ms, signal),
    });
    replace(globalThis, {
      setTimeout: (run: () => void, ms: number) => this.timer(ms, run),
      clearTimeout: (task: Task) => this.cancel(task),
    });
    syncBuiltinESMExports();
    return () => {
      for (const undo of undos) undo();
      syncBuiltinESMExports();
    };
  }

  private timer(ms: number, run: () => void): Task {
    return Object.assign(this.after(Math.max(1, ms), run, this.current), { isTimer: true, unref() {} });
  }

  private sleep(ms: number, signal?: AbortSignal) {
    return new Promise<void>((resolve, reject) => {
      if (signal?.aborted) return reject(signal.reason);
      const abort = () => (this.cancel(task), reject(signal?.reason));
      const wake = () => (signal?.removeEventListener('abort', abort), resolve());
      const task = this.timer(ms, wake);
      signal?.addEventListener('abort', abort, { once: true });
    });
  }

  private insert(task: Task) {
    const { tasks } = this;
    let index = tasks.length;
    for (; index > 0 && isBefore(tasks[index - 1], task); index--) tasks[index] = tasks[index - 1];
    tasks[index] = task;
  }
}
