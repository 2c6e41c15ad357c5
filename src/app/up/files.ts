import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { InputError } from '../../util/errors.js';
import { certificatesFor, type NewFile, rulePath, writeAll } from '../init/files.js';
import type { Answers } from '../init/interview.js';
import { configText, ruleText } from '../init/texts.js';
import { saveState, type State, stateFolderName } from './state.js';

export const digestOf = (text: string): string => createHash('sha256').update(text).digest('hex');

function textsOf(config: string, answers: Answers): NewFile[] {
  const made = { name: answers.installation, keyFile: `./${stateFolderName(config)}/ssh-key` };
  return [
    { path: config, text: configText(answers, made) },
    { path: rulePath(config, answers), text: ruleText(answers, made) },
  ];
}

/** The config and the rule, where they are missing or the answers have changed. A user's edits are never lost. */
export function filesToWrite(config: string, answers: Answers, last: State | undefined): NewFile[] {
  const before = last && textsOf(config, last.answers);
  return textsOf(config, answers).flatMap(({ path, text }, index) => {
    if (!existsSync(path)) return { path, text };
    if (!last || !before)
      throw new InputError(
        `${path}: exists, and up did not write it; run up in another folder, or name one with --config`,
      );
    const present = readFileSync(path, 'utf8');
    if (present === text || before[index]?.text === text) return [];
    if (digestOf(present) === last.written[basename(path)]) return { path, text };
    if (answers.server === last.answers.server)
      throw new InputError(
        `${path}: has been edited, so up leaves it as it is; make the change there, and drop the flag`,
      );
    const oldAddress = new RegExp(`\\b${last.answers.server.replaceAll('.', '\\.')}\\b`, 'g');
    return { path, text: present.replace(oldAddress, answers.server), isEdited: true };
  });
}

/** Brings the files and the state in line with `state.answers`, and gives the paths that it wrote. */
export async function writeFiles(config: string, state: State, last: State | undefined): Promise<string[]> {
  const files: (NewFile & { isEdited?: boolean })[] = filesToWrite(config, state.answers, last);
  for (const { path, text, isEdited } of files) if (!isEdited) state.written[basename(path)] = digestOf(text);
  if (state.answers.provisioner === 'swarm' && !state.isUp) files.push(...(await certificatesFor(config)).files);
  // Files without a state would pass for the user's own. Later, the old state is what tells that they must change.
  if (!last) saveState(config, state);
  if (files.length > 0) writeAll(dirname(resolve(config)), files);
  saveState(config, state);
  return files.map(({ path }) => path);
}
