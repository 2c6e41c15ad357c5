import { explain as answersFor } from '../../scaler/explain/index.js';
import { requirePool } from '../../scaler/named-pool.js';
import { preview } from '../../scaler/preview.js';
import { readLimitFlag } from '../flags.js';
import type { Invocation } from '../invocation.js';
import { reasonText } from '../output.js';

interface ExplainFlags {
  pool?: string;
  timeout: string;
  verbose?: boolean;
}

export async function explain({ args, flags, out, openApp }: Invocation<ExplainFlags>): Promise<void> {
  const longestReadMs = readLimitFlag(flags.timeout);
  const app = await openApp();
  await requirePool(app, flags.pool, { longestReadMs });
  const readings = await preview(app, { pool: flags.pool, longestReadMs });
  const answers = await answersFor(app.history, readings, args[0] ?? '');
  out.result(answers, () =>
    answers.forEach(({ kind, pool, summary, origin, event, work, next }, index) => {
      if (index > 0) out.line();
      out.line(summary);
      if (kind !== 'pool') out.line(`  pool: ${pool}`);
      if (origin) out.line(`  here: ${origin}${event ? ` (event ${event})` : ''}`);
      if (work) out.line(`  runs: ${work}`);
      next.forEach((reason, line) =>
        out.line(`  ${line > 0 ? '     ' : 'next:'} ${reasonText(reason, flags.verbose)}`),
      );
    }),
  );
}
