import { loadConfig } from '../../app/config/load.js';
import { codeOf, messageOf } from '../../util/errors.js';
import type { Invocation } from '../invocation.js';

const LONGEST_WAIT_MS = 10_000;
const OWN_ADDRESS: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

/** For a container's health check. Without a server to ask, it tries what the server would: the database. */
export async function health({ configFile, out, openApp }: Invocation): Promise<void> {
  const { http } = await loadConfig(configFile, process.env);
  const healthy = (asked: string): void => out.result({ status: 'ok', asked }, `ok: ${asked} answers`);
  if (!http?.listen.port) return openApp({ readOnly: true }).then(() => healthy('the database'));
  const host = OWN_ADDRESS[http.listen.host] ?? http.listen.host;
  const url = `http://${host.includes(':') ? `[${host}]` : host}:${http.listen.port}/healthz`;
  const response = await fetch(url, { signal: AbortSignal.timeout(LONGEST_WAIT_MS) }).catch((error: unknown) => {
    const cause = codeOf((error as Error).cause) ?? messageOf(error);
    throw new Error(`${url} does not answer (${cause}); check that the daemon runs`);
  });
  if (!response.ok) throw new Error(`${url} answered with status ${response.status}; check the database`);
  healthy(url);
}
