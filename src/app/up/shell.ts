import type { Readable } from 'node:stream';
import type { CloudMachine } from '../../model/machine.js';
import { runOverSsh } from '../../plugin/ssh-command.js';
import { parseHostKey } from '../../provision/docker/engine/address.js';
import { loginFor } from '../../provision/docker/engine/ssh.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { shellWord } from '../../util/format.js';
import type { State } from './state.js';
import type { Surroundings } from './surroundings.js';

const LONGEST_SCRIPT_MS = 30 * 60_000;
const LINES_SHOWN = 12;
const MOST_OUTPUT_BYTES = 32 * 1024 ** 2;
/** For the login, and for a connection that has gone silent. */
const PATIENCE = { readyTimeout: 30_000, keepaliveInterval: 15_000, keepaliveCountMax: 4 };

/** A bash script. Its words come as `$1` and so on, and so are never read as code. */
export interface Script {
  /** What it does, for messages: "installing Docker". */
  name: string;
  text: string;
}

/** Root's shell on one machine, at its public address. */
export class Shell {
  constructor(
    private readonly machine: Pick<CloudMachine, 'name' | 'addresses'>,
    private readonly hostKeys: string[],
    private readonly state: Pick<State, 'sshKey'>,
    private readonly around: Pick<Surroundings, 'signal' | 'sshPort'>,
  ) {}

  /** Gives the script's output. Secrets go in `input`, which no other process there can see. */
  async run({ name, text }: Script, words: string[] = [], input?: string | Readable): Promise<string> {
    const { machine, state, around } = this;
    const host = machine.addresses.public;
    if (!host) throw new Error(`${machine.name} has no public address`);
    // A script outlives a connection that was lost, so the next one waits for it.
    const lock = 'flock --close /run/poolscale-up.lock';
    const command = `${lock} bash --norc -euo pipefail -c ${[text, name, ...words].map(shellWord).join(' ')}`;
    let stranger: Error | undefined;
    const keys = this.hostKeys.flatMap((key) => parseHostKey(key) ?? []);
    const identities = loginFor({}, { user: 'root', key: state.sshKey.private }, keys, (error) => (stranger = error));
    const login = { host, port: around.sshPort, ...PATIENCE, ...identities };
    const limit = { what: 'it', ms: LONGEST_SCRIPT_MS, signal: around.signal };
    const { status, stdout, stderr } = await withDeadline(limit, (signal) =>
      runOverSsh(login, { command, input, mostBytes: MOST_OUTPUT_BYTES, signal }),
    ).catch((error: unknown) => {
      around.signal.throwIfAborted();
      throw new Error(`${name} on ${machine.name} (${host}) failed: ${messageOf(stranger ?? error)}`, { cause: error });
    });
    if (status === 0) return stdout.trim();
    const last = (stderr.trim() || stdout.trim()).split('\n').slice(-LINES_SHOWN);
    throw new Error([`${name} on ${machine.name} failed:`, ...last].join('\n  '));
  }
}
