import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import type { Workspace } from '../../support/cli.js';
import { scratchFolder } from './hosts.js';

/** Starts poolscale's daemon with its log where run.sh shows it after a failure. */
export function startDaemonLogged(cli: Workspace) {
  const daemon = cli.start('daemon');
  daemon.child.stderr.pipe(createWriteStream(join(scratchFolder('poolscale'), 'daemon.log'), { flags: 'a' }));
  return daemon;
}
