import { runChecks } from '../../app/check.js';
import { loadConfig } from '../../app/config/load.js';
import { createLogger } from '../../app/config/log.js';
import { plural } from '../../util/format.js';
import type { ExitStatus, Invocation } from '../invocation.js';

export async function check({ configFile, out, signal, redactor }: Invocation): Promise<ExitStatus> {
  const config = await loadConfig(configFile, process.env);
  const log = await createLogger(config.log, redactor);
  log.info('trying the database, each provisioner, each cloud and each rule');
  const lines = await runChecks(config, { signal, redactor, log });
  const count = (wanted: string): number => lines.filter(({ status }) => status === wanted).length;
  out.result(lines, () => {
    out.list(
      lines.map(({ status, part, subject, message }) => ({ result: status, part, what: subject, detail: message })),
    );
    out.line();
    out.line(`${count('ok')} ok, ${plural(count('warning'), 'warning')}, ${count('failed')} failed`);
  });
  return count('failed') > 0 ? 1 : 0;
}
