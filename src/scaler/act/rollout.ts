import { truncate } from '../../util/format.js';
import { readStored } from '../read/stored.js';
import { digestOf } from '../read/templates.js';
import type { Job } from './job.js';

/** A template that does not work must cost one machine, and not one for each that is outdated. */
export async function stopRollout({ context, record, event: { pool } }: Job, because: string): Promise<void> {
  const templates = digestOf(record.templates);
  // It may have been mended meanwhile, and a new rollout ordered.
  if (templates !== digestOf((await readStored(context, { pool })).of(pool).templates)) return;
  const stopped = truncate(context.redactor.redact(because), 300);
  const rollout = { by: context.owner, at: new Date(context.clock.now()), templates, stopped };
  await context.pools.apply([{ pool, update: { $set: { rollout } } }]);
}
