import { randomBytes } from 'node:crypto';
import { lstatSync, mkdirSync, renameSync, rmdirSync, rmSync, type Stats, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { attempt, codeOf, InputError, messageOf } from '../../util/errors.js';
import { shellWord } from '../../util/format.js';
import { isRecord, parseDocuments } from '../../util/input/documents.js';
import { LIMITS } from '../../util/input/limits.js';
import { readTextFile } from '../../util/input/text-file.js';
import { DEFAULT_CONFIG_FILE } from '../config/load.js';
import { CERTIFICATE_FILES, makeCertificates } from './certificates.js';
import type { Answers } from './interview.js';
import { configText, ruleText } from './texts.js';

export interface NewFile {
  path: string;
  text: string;
  mode?: number;
}

interface Written {
  config: string;
  rule: string;
  written: string[];
  /** Certificates that were there already. */
  kept: string[];
}

const statOf = (path: string): Stats | undefined => attempt(() => lstatSync(path));

export function requireFree(path: string, force: boolean): void {
  const found = statOf(path);
  if (found && !found.isFile()) throw new InputError(`${path}: is a folder, a link or a device; choose another place`);
  if (found && !force) throw new InputError(`${path}: exists already; --force replaces it, or --config names another`);
}

/** The name that the machines of an existing config carry. */
export async function installationIn(config: string): Promise<string | undefined> {
  if (!statOf(config)) return undefined;
  const text = await readTextFile(config, LIMITS.config);
  try {
    const [settings] = parseDocuments(text, config);
    const name = isRecord(settings) ? settings.installation : undefined;
    return typeof name === 'string' ? name : undefined;
  } catch {
    return /^installation: *['"]?([\w.-]+)/m.exec(text)?.[1];
  }
}

/** The rule's file is beside the config. */
export function rulePath(config: string, { pool }: Answers): string {
  const rule = join(dirname(config), `${pool}.yaml`);
  if (resolve(rule) === resolve(config))
    throw new InputError(`${config}: the rule of pool ${pool} would have this name too; change --pool`);
  return rule;
}

/** New certificates for beside the config, unless it has them. A new authority would lock poolscale out of each machine. */
export async function certificatesFor(config: string): Promise<{ files: NewFile[]; kept: string[] }> {
  const beside = (name: string): string => join(dirname(config), name);
  const needed = CERTIFICATE_FILES.map(beside);
  const kept = needed.filter(statOf);
  if (kept.length === needed.length) return { files: [], kept };
  if (kept.length > 0) {
    const absent = needed.filter((path) => !kept.includes(path));
    throw new InputError(`found ${kept.join(', ')} without ${absent.join(', ')}; bring all four, or none`);
  }
  const files = Object.entries(await makeCertificates(Date.now())).map(([name, text]) => {
    return { path: beside(name), text, mode: name.endsWith('key.pem') ? 0o600 : undefined };
  });
  return { files, kept };
}

/** Writes the config, and beside it the rule and any certificates: all of them, or none. */
export async function writeSetUp(config: string, answers: Answers, force: boolean): Promise<Written> {
  const rule = rulePath(config, answers);
  const certificates = ['docker', 'swarm'].includes(answers.provisioner) ? await certificatesFor(config) : undefined;
  const files: NewFile[] = [
    { path: config, text: configText(answers) },
    { path: rule, text: ruleText(answers) },
    ...(certificates?.files ?? []),
  ];
  for (const { path } of files) requireFree(path, force);
  writeAll(dirname(config), files);
  return { config, rule, written: files.map(({ path }) => path), kept: certificates?.kept ?? [] };
}

/** It never awaits, so no signal's handler can come between two of the files. */
export function writeAll(folder: string, files: NewFile[]): void {
  const stage = join(folder, `.poolscale-init-${randomBytes(4).toString('hex')}`);
  const undo: (() => void)[] = [];
  const move = (from: string, to: string): void => {
    renameSync(from, to);
    undo.unshift(() => renameSync(to, from));
  };
  let isStaged = false;
  let firstMade: string | undefined;
  try {
    firstMade = mkdirSync(resolve(folder), { recursive: true });
    mkdirSync(stage, { mode: 0o700 });
    isStaged = true;
    for (const { path, text, mode } of files) writeFileSync(join(stage, basename(path)), text, { mode, flush: true });
    for (const { path } of files) {
      if (statOf(path)) move(path, join(stage, `${basename(path)}.old`));
      move(join(stage, basename(path)), path);
    }
  } catch (error) {
    for (const step of undo) step();
    if (isStaged) rmSync(stage, { recursive: true });
    for (let made = resolve(folder); firstMade && made.startsWith(firstMade); made = dirname(made)) rmdirSync(made);
    const cause = codeOf(error) ?? messageOf(error);
    throw new InputError(`${folder}: can't be written to (${cause}), so nothing was; --config names another place`);
  }
  rmSync(stage, { recursive: true });
}

export interface NextStep {
  command: string;
  why: string;
}

const CREDENTIALS: Record<Answers['cloud'], NextStep[]> = {
  hetzner: [{ command: 'export HCLOUD_TOKEN=…', why: "the project's API token, with read and write access" }],
  aws: [{ command: 'export AWS_ACCESS_KEY_ID=… AWS_SECRET_ACCESS_KEY=…', why: 'unless ~/.aws or a role gives them' }],
  tencent: [{ command: 'export TENCENTCLOUD_SECRET_ID=… TENCENTCLOUD_SECRET_KEY=…', why: 'an API key' }],
  exec: [],
};

export function nextSteps({ cloud, provisioner, pool, joinToken }: Answers, { config, rule }: Written): NextStep[] {
  const tokenFile = isAbsolute(joinToken) ? joinToken : join(dirname(config), joinToken);
  const steps: (NextStep | false)[] = [
    config !== DEFAULT_CONFIG_FILE && {
      command: `export POOLSCALE_CONFIG=${shellWord(config)}`,
      why: 'names the config',
    },
    ...CREDENTIALS[cloud],
    provisioner === 'swarm' && {
      command: `(umask 077 && docker swarm join-token --quiet worker > ${shellWord(tokenFile)})`,
      why: 'on the manager',
    },
    { command: `poolscale rule apply ${shellWord(rule)}`, why: 'saves the rule' },
    { command: 'poolscale check', why: 'tries everything, and changes nothing' },
    { command: `poolscale machine add ${pool} --keep`, why: 'rents one machine, to see that it joins' },
    { command: 'poolscale daemon', why: 'keeps the pool in size; the dashboard is at http://127.0.0.1:8420' },
  ];
  return steps.filter((step) => step !== false);
}

/** What has to be there before the steps. */
export function groundwork({ provisioner, cloud }: Answers): string {
  const page = provisioner === 'exec' ? 'clouds/exec' : `start/${provisioner}-on-hetzner`;
  const engines = 'Machines must let in port 2376 from this host. Keep ca-key.pem and key.pem out of version control.';
  const overlays = [
    'Start it with "docker swarm init --default-addr-pool 10.200.0.0/16", or its overlays may overlap the private network.',
    ...(cloud === 'hetzner'
      ? ['Give ingress and every other overlay "--opt com.docker.network.driver.mtu=1450", or large replies hang.']
      : []),
  ];
  const needs = {
    docker: engines,
    swarm: ['The swarm must have its manager.', ...overlays, engines].join('\n'),
    kubernetes: 'The k3s server must run.',
    nomad: 'The Nomad server must run, and its certificates and nomad-token must be beside the config.',
    exec: 'Add the user-data that makes a machine join.',
  }[provisioner];
  return `${needs} See ${fileURLToPath(new URL(`../../../docs/${page}.md`, import.meta.url))}`;
}
