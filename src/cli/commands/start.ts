import { locateConfig } from '../../app/config/load.js';
import type { ExitStatus, Invocation } from '../invocation.js';

export async function start(invocation: Invocation): Promise<ExitStatus> {
  const { expected } = locateConfig(invocation.configFile, process.env);
  return expected ? (await import('./daemon.js')).daemon(invocation) : (await import('./demo.js')).demo(invocation);
}
