import { locateConfig } from '../../app/config/load.js';
import { groundwork, installationIn, nextSteps, requireFree, writeSetUp } from '../../app/init/files.js';
import { type Given, interview } from '../../app/init/interview.js';
import { InputError } from '../../util/errors.js';
import type { Invocation } from '../invocation.js';
import { ask, hasTerminal } from '../prompts.js';

type InitFlags = Given & { force?: boolean; yes?: boolean };

export async function init(invocation: Invocation<InitFlags>): Promise<void> {
  const { out } = invocation;
  const { force = false, yes, ...given } = invocation.flags;
  const { file } = locateConfig(invocation.configFile, process.env);
  if (file === '-' || file === '') throw new InputError('init: --config must name a file');
  requireFree(file, force);
  const installation = await installationIn(file);
  const answers = await interview(given, { ask: !yes && hasTerminal() ? ask : undefined, installation });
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
