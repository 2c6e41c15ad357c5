import { COLLECTIONS, type Counts, type Progress, writeBackup } from '../../app/backup.js';
import { restoreBackup } from '../../app/restore.js';
import type { App } from '../../app/open.js';
import type { Invocation } from '../invocation.js';
import { formatTime } from '../output.js';

const REPORT_EVERY = 100_000;

export async function backup({
  args: [file = ''],
  flags,
  out,
  openApp,
}: Invocation<{ force?: boolean }>): Promise<void> {
  const app = await openApp();
  const time = new Date(app.clock.now());
  const written = await writeBackup(app.database.db, file, { time, force: flags.force, progress: progressOf(app) });
  out.result({ file, time, written }, `Wrote ${file}, with ${countsText(written)}.`);
}

export async function restore({ args: [file = ''], out, openApp }: Invocation): Promise<void> {
  const app = await openApp();
  const result = await restoreBackup(app, file, progressOf(app));
  out.result(
    { file, ...result },
    `Restored from the backup of ${formatTime(result.time)}: ${countsText(result.restored)}.`,
  );
  for (const warning of result.warnings) out.warn(warning);
}

function progressOf({ log, shutdown }: App): Progress {
  return (documents) => {
    shutdown.throwIfAborted();
    if (documents % REPORT_EVERY === 0) log.info(`${documents} documents so far`);
  };
}

function countsText(counts: Counts): string {
  return COLLECTIONS.map((name) => `${name} ${counts[name]}`).join(', ');
}
