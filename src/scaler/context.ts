import type { Logger } from 'pino';
import type { Forecasts } from '../demand/forecast/forecasts.js';
import type { LoadStore } from '../demand/load/store.js';
import type { Queue } from '../demand/queue.js';
import type { EventStore } from '../events/store.js';
import type { Cloud } from '../iaas/cloud.js';
import type { Secrets } from '../iaas/secrets.js';
import type { Ledger } from '../machines/ledger.js';
import type { Exchange } from '../model/snapshot.js';
import type { Provisioner } from '../provision/provisioner.js';
import type { RuleStore } from '../rules/store.js';
import type { Clock } from '../util/clock.js';
import type { Redactor } from '../util/redactor.js';
import type { ProgramResult } from '../util/run-program.js';
import type { Turns } from '../util/turns.js';
import type { News } from './news.js';
import type { PoolStore } from './pool-store.js';
import type { SteadyPools } from './read/steady.js';
import type { PoolRecord } from './read/stored.js';
import type { Sampler } from './usage/sampler.js';

/** By their names in the config. */
export type Clouds = Map<string, Cloud>;

export type HookName = 'afterJoin' | 'beforeDrain' | 'afterMove' | 'afterRestore' | 'beforeDestroy';
/** Each runs a program of the config's `hooks`. */
export type Hooks = Partial<
  Record<HookName, (input: object, signal: AbortSignal) => Promise<Pick<ProgramResult, 'ok' | 'ending'>>>
>;

export interface SignalSource {
  read(signal: AbortSignal): Promise<number>;
}

/** All that the scaler works with. Only a pass, a `Reader`, a `Job` and an operator's order take the whole of it. */
export interface ScalerContext {
  /** As in the config, with times in seconds. */
  settings: { interval: number; waitNewNode: number; lockLease: number; concurrency: number; exchange?: Exchange };
  /** Seconds between passes, by `interval` or `cron`. */
  passGap: () => number;
  installation: string;
  /** How events name this process. */
  owner: string;
  rules: RuleStore;
  ledger: Ledger;
  events: EventStore;
  pools: PoolStore;
  loads: LoadStore;
  forecasts: Forecasts;
  sampler: Sampler;
  /** Sets the clock by the database's, and checks that the database is still one that this version may use. */
  checkDatabase(): Promise<void>;
  clouds: Clouds;
  provisioners: Map<string, Provisioner>;
  /** The config's `demand`, by pool. */
  queues: Map<string, Queue>;
  /** The config's `signals`, by name. Each rejects with the cause where it has no fresh, finite number. */
  signals: Map<string, SignalSource>;
  /** Keeps this process from planning a pool twice at once. Between processes the pool's lock does that. */
  turns: Turns;
  steady: SteadyPools;
  /** The readings that wait for a cluster's answer. */
  observing: Set<{ record: PoolRecord; provisioner: string; since: number }>;
  hooks(pool: string): Hooks;
  news: News;
  secrets: Secrets;
  redactor: Redactor;
  clock: Clock;
  log: Logger;
  /** Aborts when the process is asked to stop. */
  shutdown: AbortSignal;
}

export type Uses<Member extends keyof ScalerContext> = Pick<ScalerContext, Member>;

export function cloudNamed(clouds: Clouds, name: string): Cloud {
  const cloud = clouds.get(name);
  if (!cloud) throw new Error(`iaas ${name} is not in the config; add it under "iaas"`);
  return cloud;
}

/** The provisioner of this name or, without one, the only one. */
export function provisionerNamed(
  { provisioners }: Uses<'provisioners'>,
  wanted: string | undefined,
): { name: string; provisioner: Provisioner } {
  const names = [...provisioners.keys()];
  const name = wanted ?? (names.length === 1 ? names[0] : undefined);
  const provisioner = name === undefined ? undefined : provisioners.get(name);
  if (name !== undefined && provisioner) return { name, provisioner };
  if (wanted !== undefined) throw new Error(`provisioner ${wanted} is not in the config; add it under "provisioners"`);
  if (names.length === 0) throw new Error('the config has no provisioner; add one under "provisioners"');
  throw new Error(`the config has several provisioners; set the rule's provisioner to one of: ${names.join(', ')}`);
}
