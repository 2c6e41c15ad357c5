import { truncate } from '../../util/format.js';
import { digestOf } from '../read/templates.js';
import type { Job } from './job.js';

/** A template that does not work must cost one machine, and not one for each that is outdated. */
export async function stopRollout({ context, record, event }: Job, because: string): Promise<void> {
  const stopped = truncate(context.redactor.redact(because), 300);
  const rollout = {
    by: context.owner,
    at: new Date(context.clock.now()),
    templates: digestOf(record.templates),
    stopped,
  };
  await context.pools.apply([{ pool: event.pool, update: { $set: { rollout } } }]);
}
