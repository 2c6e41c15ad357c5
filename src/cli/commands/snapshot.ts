import { requirePool } from '../../scaler/named-pool.js';
import { preview } from '../../scaler/preview.js';
import type { ExitStatus, Invocation } from '../invocation.js';

/** Always JSON, since it is the input of `plan --snapshot`. */
export async function snapshot({ flags, out, redactor, openApp }: Invocation<{ pool?: string }>): Promise<ExitStatus> {
  const app = await openApp();
  await requirePool(app, flags.pool);
  const readings = await preview(app, { pool: flags.pool });
  for (const { record, snapshot: taken, errors } of readings) {
    if (!taken || errors.length > 0)
      out.warn(`pool ${record.pool}${taken ? '' : ' is left out'}: ${errors.join('; ') || 'it has no rule'}`);
  }
  const snapshots = readings.flatMap((reading) => reading.snapshot ?? []);
  out.result(snapshots, () => process.stdout.write(`${JSON.stringify(redactor.redactAll(snapshots), null, 2)}\n`));
  return readings.some(({ errors }) => errors.length > 0) ? 1 : 0;
}
