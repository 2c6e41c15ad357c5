import { stringify } from 'csv-stringify/sync';
import { checkPoolName } from '../../scaler/named-pool.js';
import { readStored } from '../../scaler/read/stored.js';
import { type Spending, spendingSchema } from '../../scaler/reports.js';
import { readSpending, type SpendingQuery } from '../../scaler/spending.js';
import { InputError } from '../../util/errors.js';
import { formatMoney, formatShare } from '../../util/format.js';
import { periodOf } from '../flags.js';
import type { Invocation } from '../invocation.js';
import { formatTime, type Output } from '../output.js';

type CostFlags = Pick<SpendingQuery, 'pool' | 'by'> & { since: string; until?: string; csv?: boolean };

export async function cost({ flags, out, redactor, openApp }: Invocation<CostFlags>): Promise<void> {
  if (flags.csv && out.asJson) throw new InputError('--csv and --json are two forms of the same result; give one');
  const { pool, by } = flags;
  const { since = new Date(0), until } = periodOf(flags);
  const app = await openApp();
  const rows = await readSpending(app, { pool, by, since, until });
  if (pool !== undefined && rows.length === 0) checkPoolName(await readStored(app), pool);
  if (!flags.csv) return out.result(rows, () => print(out, rows, since));
  const columns = Object.keys(spendingSchema.shape).filter((column) => by ?? column !== 'period');
  const cast = { date: (time: Date): string => time.toISOString() };
  process.stdout.write(stringify(redactor.redactAll(rows), { header: true, columns, cast, escape_formulas: true }));
}

function print(out: Output, rows: Spending[], since: Date): void {
  const shown = rows.map(({ pool, period, currency, spent, machineHours, unpricedHours, idleShare, fixedCost }) => ({
    pool,
    ...(period && { period }),
    spent: formatMoney(spent, currency ?? undefined),
    machineHours: `${machineHours.toFixed(1)}${unpricedHours > 0 ? ` (${unpricedHours.toFixed(1)} unpriced)` : ''}`,
    idle: idleShare === null ? undefined : formatShare(idleShare),
    fixedAtPeak: formatMoney(fixedCost, currency ?? undefined),
  }));
  out.list(shown, 'No machine ran in that time.');
  const { completeSince } = rows[0] ?? {};
  if (completeSince && completeSince > since)
    out.line(
      `The record is complete from ${formatTime(completeSince)}. Machines that ended before that may be missing.`,
    );
}
