import { createInterface } from 'node:readline';
import { locateConfig } from '../../app/config/load.js';
import { groundwork, installationIn, nextSteps, requireFree, writeSetUp } from '../../app/init/files.js';
import { type Answers, type Given, interview } from '../../app/init/interview.js';
import { InputError } from '../../util/errors.js';
import type { Invocation } from '../invocation.js';

type InitFlags = Given & { force?: boolean; yes?: boolean };

export async function init(invocation: Invocation<InitFlags>): Promise<void> {
  const { out } = invocation;
  const { force = false, yes, ...given } = invocation.flags;
  const { file } = locateConfig(invocation.configFile, process.env);
  if (file === '-' || file === '') throw new InputError('init: --config must name a file');
  requireFree(file, force);
  const installation = await installationIn(file);
  const asks = !yes && process.stdin.isTTY && process.stderr.isTTY;
  const answers = await (asks ? onTerminal(given, installation) : interview(given, { installation }));
  // From here on a signal no longer ends the process, which is about to write.
  invocation.signal.throwIfAborted();
  const files = await writeSetUp(file, answers, force);
  const next = nextSteps(answers, files);
  out.result({ ...files, installation: answers.installation, next }, () => {
    out.line(`Wrote ${files.written.join(', ')}.`);
    if (files.kept.length > 0) out.line(`Kept ${files.kept.join(', ')}.`);
    out.line(groundwork(answers));
    out.line();
    out.line('Next:');
    for (const { command, why } of next) out.line(`  ${command.padEnd(34)} # ${why}`);
  });
}

async function onTerminal(given: Given, installation: string | undefined): Promise<Answers> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  // Unlike question(), this keeps lines that are pasted ahead of their prompts.
  const typed = terminal[Symbol.asyncIterator]();
  const ask = async (prompt: string): Promise<string> => {
    process.stderr.write(prompt);
    const line = await typed.next();
    if (line.done) throw new InputError('init: the input ended before the last answer, so nothing was written');
    return line.value;
  };
  try {
    return await interview(given, { ask, installation });
  } finally {
    terminal.close();
  }
}
