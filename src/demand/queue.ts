import { z } from 'zod';
import type { Unit } from '../model/snapshot.js';
import type { Clock } from '../util/clock.js';
import { defined } from '../util/collections.js';
import { labels, size } from '../util/input/quantities.js';
import { Poller } from './ci/poller.js';
import { presetFields, serviceOf } from './ci/presets.js';
import type { Fleet } from './runners.js';
import { createSource, oneSource, sourceFields } from './source/source.js';

/** An entry of the config's `demand`: where a pool's queue length comes from, and what each item in it needs. */
export const demandSchema = z
  .strictObject({
    ...sourceFields,
    ...presetFields,
    memory: size.optional(),
    cpu: z.number().min(0).optional(),
    resources: z.record(z.string(), z.number().min(0)).optional(),
    selector: labels.optional(),
  })
  .superRefine(oneSource(Object.keys(presetFields)));

export type DemandSettings = z.output<typeof demandSchema>;

/** A longer queue counts as this long. */
const MOST_UNITS = 100_000;
const ID_PREFIX = 'queued-';

/** One reading of a queue. */
export interface Backlog {
  /** One pending unit for each item. */
  waiting: Unit[];
  /** What each item needs. */
  like: Omit<Unit, 'id'>;
  /** Where the queue knows who works it off. */
  fleet?: Fleet;
}

interface Surroundings {
  /** Where a command runs. */
  folder: string;
  clock: Clock;
  shutdown: AbortSignal;
}

/** Work that waits outside the cluster, such as CI jobs. */
export interface Queue {
  /** Rejects unless it is sure of the number. To keep within a rate limit, it may repeat a recent reading. */
  read(signal: AbortSignal): Promise<Backlog>;
  /** Its runners, from requests that begin after this call. Absent where it knows of none. */
  fleet?(signal: AbortSignal): Promise<Fleet>;
}

/** Its id names a place in a queue, which is held by one job after another. */
export function isQueued(unitId: string): boolean {
  return unitId.startsWith(ID_PREFIX);
}

export function createQueue(pool: string, settings: DemandSettings, { folder, clock, shutdown }: Surroundings): Queue {
  const { memory, cpu, resources, selector, headers, timeout } = settings;
  // Its user has said which pool it is for, so no taint keeps it away.
  const like = defined({ app: 'queued', memory, cpu, resources, selector, tolerations: [{}] });
  const backlogOf = (count: number, fleet?: Fleet): Backlog => {
    const length = Math.min(MOST_UNITS, Math.ceil(count));
    return {
      waiting: Array.from({ length }, (_, index) => ({ id: `${ID_PREFIX}${index + 1}`, ...like })),
      like,
      fleet,
    };
  };
  const service = serviceOf(settings, { headers, timeout, clock });
  if (!service) {
    const source = createSource(settings, folder, { pool });
    return { read: async (signal) => backlogOf(await source.read(signal)) };
  }
  const poller = new Poller(service, clock, shutdown);
  return {
    async read(signal) {
      const { waiting, ...fleet } = await poller.recent(signal);
      return backlogOf(waiting, fleet);
    },
    fleet: (signal) => poller.fresh(signal),
  };
}
