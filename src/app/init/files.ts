import { randomBytes } from 'node:crypto';
import { lstatSync, mkdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { codeOf, InputError, messageOf } from '../../util/errors.js';
import { isRecord, parseDocuments } from '../../util/input/documents.js';
import { LIMITS } from '../../util/input/limits.js';
import { readTextFile } from '../../util/input/text-file.js';
import type { Answers } from './answers.js';
import { CERTIFICATE_FILES, makeCertificates } from './certificates.js';
import { configText, ruleText } from './texts.js';

interface NewFile {
  path: string;
  text: string;
  mode?: number;
}

export interface Written {
  config: string;
  rule: string;
  written: string[];
  /** Certificates that were there already. */
  kept: string[];
}

const statOf = (path: string): ReturnType<typeof lstatSync> => {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
};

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

/** Writes the config, and beside it the rule and any certificates: all of them, or none. */
export async function writeSetUp(config: string, answers: Answers, force: boolean): Promise<Written> {
  const beside = (name: string): string => join(dirname(config), name);
  const rule = beside(`${answers.pool}.yaml`);
  if (resolve(rule) === resolve(config))
    throw new InputError(`${config}: the rule of pool ${answers.pool} would have this name too; change --pool`);
  const files: NewFile[] = [
    { path: config, text: configText(answers) },
    { path: rule, text: ruleText(answers) },
  ];
  const needed = answers.provisioner === 'docker' ? CERTIFICATE_FILES.map(beside) : [];
  // Even --force leaves them: a new authority would lock poolscale out of each machine.
  const kept = needed.filter(statOf);
  if (kept.length > 0 && kept.length < needed.length) {
    const absent = needed.filter((path) => !kept.includes(path));
    throw new InputError(`init: found ${kept.join(', ')} without ${absent.join(', ')}; bring all four, or none`);
  }
  if (kept.length < needed.length) {
    for (const [name, text] of Object.entries(await makeCertificates(Date.now())))
      files.push({ path: beside(name), text, mode: name.endsWith('key.pem') ? 0o600 : undefined });
  }
  for (const { path } of files) requireFree(path, force);
  writeAll(dirname(config), files);
  return { config, rule, written: files.map(({ path }) => path), kept };
}

/** It never awaits, so no signal's handler can come between two of the files. */
function writeAll(folder: string, files: NewFile[]): void {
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
