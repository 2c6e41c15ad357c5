import { z } from 'zod';
import type { Unit } from '../model/snapshot.js';
import { defined } from '../util/collections.js';
import { labels, size } from '../util/input/quantities.js';
import { createSource, oneSource, sourceFields } from './source/source.js';

/** An entry of the config's `demand`: where a pool's queue length comes from, and what each item in it needs. */
export const demandSchema = z
  .strictObject({
    ...sourceFields,
    memory: size.optional(),
    cpu: z.number().min(0).optional(),
    resources: z.record(z.string(), z.number().min(0)).optional(),
    selector: labels.optional(),
  })
  .superRefine(oneSource());

export type DemandSettings = z.output<typeof demandSchema>;

/** A longer queue counts as this long. */
const MOST_UNITS = 100_000;
const ID_PREFIX = 'queued-';

/** Work that waits outside the cluster, such as CI jobs. */
export interface Queue {
  /** One pending unit for each item. Rejects unless it is sure of the number. */
  read(signal: AbortSignal): Promise<Unit[]>;
}

/** Its id names a place in a queue, which is held by one job after another. */
export function isQueued(unitId: string): boolean {
  return unitId.startsWith(ID_PREFIX);
}

export function createQueue(pool: string, settings: DemandSettings, folder: string): Queue {
  const { memory, cpu, resources, selector } = settings;
  // Its user has said which pool it is for, so no taint keeps it away.
  const like = defined({ app: 'queued', memory, cpu, resources, selector, tolerations: [{}] });
  const source = createSource(settings, folder, { pool });
  return {
    async read(signal) {
      const length = Math.min(MOST_UNITS, Math.ceil(await source.read(signal)));
      return Array.from({ length }, (_, index) => ({ id: `${ID_PREFIX}${index + 1}`, ...like }));
    },
  };
}
