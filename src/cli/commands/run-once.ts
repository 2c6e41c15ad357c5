import type { Reason } from '../../model/snapshot.js';
import { RuleBook } from '../../rules/book.js';
import type { ActionResult } from '../../scaler/act/action.js';
import { requirePool } from '../../scaler/named-pool.js';
import { runReportedPass } from '../../scaler/pass.js';
import type { Visit } from '../../scaler/visit.js';
import { InputError } from '../../util/errors.js';
import type { ExitStatus, Invocation } from '../invocation.js';

interface PoolResult {
  pool: string;
  /** That of its last event, or `none`. */
  action: string;
  reasons: Reason[];
  events: ActionResult[];
  error?: string;
}

export async function runOnce({ flags, out, openApp }: Invocation<{ pool?: string }>): Promise<ExitStatus> {
  const app = await openApp();
  const rules = new RuleBook(await app.rules.list());
  if (rules.isEmpty) {
    throw new InputError(
      'there is no rule at all; save one with "poolscale rule apply", and see that the database outlives this run',
    );
  }
  await requirePool(app, flags.pool);
  const { rule, error } = rules.lookUp(flags.pool ?? '');
  if (flags.pool !== undefined && !rule && !error)
    throw new InputError(`--pool ${flags.pool} has no rule; "poolscale rule list" shows them`);

  const visits = await runReportedPass(app, { pool: flags.pool, patient: true });
  const results = await Promise.all(visits.map(resultOf));
  const rows = results.map((one) => [
    one.pool,
    one.action,
    one.error ? 'failed' : 'ok',
    one.error ?? one.reasons[0]?.message,
  ]);
  out.result(results, () => out.list(['POOL', 'ACTION', 'RESULT', 'WHY'], rows, 'No pool was found.'));
  // A stop by signal is no failure: what it cut short is resumed by the next pass.
  return results.some((result) => result.error) && !app.shutdown.aborted ? 1 : 0;
}

async function resultOf({ pool, reasons, errors, actions }: Visit): Promise<PoolResult> {
  const events = await Promise.all(actions);
  const error = [...errors, ...events.flatMap((event) => event.error ?? [])].join('; ') || undefined;
  const last = events.at(-1);
  return { pool, action: last?.action ?? 'none', reasons: last?.reasons ?? reasons, events, error };
}
