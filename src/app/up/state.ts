import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, extname, join, resolve } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { z } from 'zod';
import { attempt, codeOf, InputError, messageOf } from '../../util/errors.js';
import { shellWord } from '../../util/format.js';
import type { Answers } from '../init/interview.js';

const keyPair = z.object({ private: z.string(), public: z.string() });
const stateSchema = z.object({
  answers: z.record(z.string(), z.string()).transform((answers) => answers as Answers),
  ports: z.string(),
  /** With which poolscale and the user log in to each machine. */
  sshKey: keyPair,
  /** The manager gets it in its user-data, so that even the first connection is verified. */
  hostKey: keyPair,
  /** The digest of each file as it was written, which tells whether the user has edited it. */
  written: z.record(z.string(), z.string()),
  /** The digest of the rule as it was last saved to this host's database. */
  applied: z.string().optional(),
  /** The id of the manager that has been logged in to. No other has been set up from here. */
  reached: z.string().optional(),
  /** The digest of the last token that was seen to have write access. */
  token: z.string().optional(),
  /** A worker has run a container, and `down` has not run since. */
  isUp: z.boolean(),
});

/** What `up` must remember and the cloud can't tell. */
export type State = z.output<typeof stateSchema>;

/** `poolscale.up` for `poolscale.yaml`. */
export const stateFolderName = (config: string): string => `${basename(config, extname(config))}.up`;
export const statePath = (config: string, name: string): string => join(dirname(config), stateFolderName(config), name);

export function readState(config: string): State | undefined {
  const file = statePath(config, 'state.json');
  if (!existsSync(file)) return undefined;
  const { data } = stateSchema.safeParse(attempt((): unknown => JSON.parse(readFileSync(file, 'utf8'))));
  if (data) return data;
  throw new InputError(`${file}: can't be read, or is not as "poolscale up" wrote it; restore it from a copy`);
}

/** With another database, a command here would take the manager's workers for orphans. */
export function requireOwnHost(config: string): void {
  if (attempt(() => readState(config))?.answers.provisioner !== 'swarm') return;
  const ssh = `ssh -F ${shellWord(statePath(config, 'ssh_config'))} manager`;
  throw new InputError(`${config}: is the config of the swarm's manager; run the command there: ${ssh} poolscale …`);
}

export function saveState(config: string, state: State): void {
  try {
    mkdirSync(dirname(config), { recursive: true });
    mkdirSync(statePath(config, ''), { recursive: true, mode: 0o700 });
    writeFileSync(statePath(config, '.gitignore'), '*\n');
  } catch (error) {
    const cause = codeOf(error) ?? messageOf(error);
    throw new InputError(
      `${statePath(config, '')}: can't be written to (${cause}); check the path and its permissions`,
    );
  }
  writeFileAtomic.sync(statePath(config, 'state.json'), `${JSON.stringify(state, null, 2)}\n`, { mode: 0o600 });
  writeFileAtomic.sync(statePath(config, 'ssh-key'), `${state.sshKey.private}\n`, { mode: 0o600 });
}

/** A machine for the user's `ssh`. */
export interface SshHost {
  alias: string;
  address: string;
  hostKeys: string[];
}

/** Writes a config for `ssh -F`, with the hosts' keys pinned. */
export function saveSshConfig(config: string, hosts: SshHost[]): void {
  const path = (name: string): string => JSON.stringify(resolve(statePath(config, name)).replaceAll('%', '%%'));
  const known = hosts.flatMap(({ alias, hostKeys }) => hostKeys.map((key) => `${alias} ${key}\n`));
  const blocks = hosts.map(
    ({ alias, address }) =>
      `Host ${alias}\n  HostName ${address}\n  HostKeyAlias ${alias}\n  StrictHostKeyChecking yes\n`,
  );
  const common = `Host *\n  User root\n  IdentityFile ${path('ssh-key')}\n  IdentitiesOnly yes\n  UserKnownHostsFile ${path('known_hosts')}\n`;
  writeFileAtomic.sync(statePath(config, 'known_hosts'), known.join(''));
  writeFileAtomic.sync(statePath(config, 'ssh_config'), [...blocks, common].join(''));
}
