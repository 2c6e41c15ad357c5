import * as clack from '@clack/prompts';
import type { Ask } from '../app/init/interview.js';
import { InputError, messageOf } from '../util/errors.js';

export const hasTerminal = (): boolean => process.stdin.isTTY && process.stderr.isTTY;

/** The library draws on standard output, which is for the result alone. */
async function answerTo<Value>(prompt: () => Promise<Value | symbol>): Promise<Value> {
  const { stdin, stdout, stderr } = process;
  const write = stdout.write.bind(stdout);
  stdout.write = stderr.write.bind(stderr);
  // A terminal that tells no width would get one letter a line.
  stdout.columns = stderr.columns || 80;
  let ended = (): void => undefined;
  try {
    const answer = await Promise.race([
      prompt(),
      new Promise<undefined>((resolve) => stdin.once('end', (ended = () => resolve(undefined)))),
    ]);
    if (clack.isCancel(answer) || stdin.readableEnded)
      throw new InputError('stopped at a question, so nothing was changed');
    return answer as Value;
  } finally {
    stdin.off('end', ended);
    stdout.write = write;
  }
}

export const ask: Ask = async ({ text: message, choices, fallback, check }) => {
  if (choices) return answerTo(() => clack.select({ message, options: choices.map((value) => ({ value })) }));
  const meant = (typed: string | undefined): string => typed?.trim() || (fallback ?? '');
  const validate = (typed: string): string | undefined => {
    try {
      return void check?.(meant(typed));
    } catch (error) {
      return messageOf(error);
    }
  };
  const shown = fallback === undefined ? message : `${message} [${fallback || 'none'}]`;
  return meant(await answerTo(() => clack.text({ message: shown, defaultValue: fallback, validate })));
};

export function askSecret(message: string): Promise<string> {
  return answerTo(() =>
    clack.password({ message, validate: (typed) => (typed?.trim() ? undefined : 'It is needed.') }),
  );
}

export function confirm(message: string): Promise<boolean> {
  return answerTo(() => clack.confirm({ message, initialValue: false }));
}
