import { RuleBook } from '../../rules/book.js';
import { requirePool } from '../../scaler/named-pool.js';
import { takeNotices } from '../../scaler/notices.js';
import { runReportedPass } from '../../scaler/pass.js';
import { InputError } from '../../util/errors.js';
import type { ExitStatus, Invocation } from '../invocation.js';

export async function runOnce({ flags, out, openApp }: Invocation<{ pool?: string }>): Promise<ExitStatus> {
  const app = await openApp();
  const rules = await app.rules.list();
  if (rules.length === 0) {
    throw new InputError(
      'there is no rule at all; save one with "poolscale rule apply", and see that the database outlives this run',
    );
  }
  await requirePool(app, flags.pool);
  const { rule, error } = new RuleBook(rules).lookUp(flags.pool ?? '');
  if (flags.pool !== undefined && !rule && !error)
    throw new InputError(`--pool ${flags.pool} has no rule; "poolscale rule list" shows them`);

  await takeNotices(app);
  const visits = await runReportedPass(app, { pool: flags.pool, patient: true });
  const finishing = visits.map(async ({ pool, reasons, errors, actions }) => {
    const events = await Promise.all(actions);
    const error = [...errors, ...events.flatMap((event) => event.error ?? [])].join('; ') || undefined;
    const last = events.at(-1);
    return { pool, action: last?.action ?? 'none', reasons: last?.reasons ?? reasons, events, error };
  });
  const results = await Promise.all(finishing);
  const rows = results.map(({ pool, action, reasons, error }) => {
    return { pool, action, result: error ? 'failed' : 'ok', why: error ?? reasons[0]?.message };
  });
  out.result(results, () => out.list(rows, 'No pool was found.'));
  // A stop by signal is no failure: what it cut short is resumed by the next pass.
  return results.some((result) => result.error) && !app.shutdown.aborted ? 1 : 0;
}
