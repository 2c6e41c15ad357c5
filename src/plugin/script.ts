import { resolve } from 'node:path';
import { z } from 'zod';
import { DeadlineError } from '../util/deadline.js';
import { attempt, messageOf } from '../util/errors.js';
import { isProgram, onPath } from '../util/find-program.js';
import { truncate } from '../util/format.js';
import { parseJson } from '../util/input/documents.js';
import { size, timeLimit } from '../util/input/quantities.js';
import { validate } from '../util/input/validate.js';
import { Redactor } from '../util/redactor.js';
import { NotStartedError, type Program, runProgram } from '../util/run-program.js';
import { isSecretName } from '../util/secret-parts.js';
import { IaasError, UnansweredError, UnsureError } from './errors.js';
import { failed, type Finding, ok, type PluginContext } from './plugin.js';

const word = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL character');

export const commandSchema = z.tuple([word.min(1)], word, {
  error: 'must be a list: the program, then its arguments',
});

export const sectionSchema = z.strictObject({
  command: commandSchema,
  timeout: timeLimit.prefault('5m'),
  maxOutput: size.prefault('64Mi'),
  env: z.record(word, word).default({}),
});

const failureSchema = z.object({
  error: z.enum(['retry', 'capacity', 'quota', 'gone', 'fatal']),
  message: z.string().optional(),
});

/** A user's program that answers verbs: an `exec` driver or provisioner. */
export class Script {
  private readonly program: Program;
  /** A variable's name need not say that it is secret, so the program's errors lose them all. */
  private readonly variables: Redactor;

  constructor({ command, timeout, maxOutput, env }: z.output<typeof sectionSchema>, context: PluginContext) {
    for (const [name, value] of Object.entries(env)) if (isSecretName(name)) context.addSecret(value);
    this.variables = Redactor.of(Object.values(env));
    this.program = {
      command,
      folder: context.folder,
      env: { ...context.env, ...env },
      timeoutMs: timeout * 1000,
      maxOutput,
    };
  }

  /** Runs a verb whose output is not needed. `timeoutMs` replaces the section's limit. */
  async run(verb: string, input: unknown, signal: AbortSignal, timeoutMs = this.program.timeoutMs): Promise<string> {
    const command = [...this.program.command, verb];
    // What a create leaves running may be the machine itself, such as a local VM.
    const program = { ...this.program, command, timeoutMs, leavesChildren: verb === 'create' };
    const result = await runProgram(program, input, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      if (error instanceof NotStartedError) throw new IaasError('fatal', error.message);
      const setting = error instanceof DeadlineError ? 'timeout' : 'maxOutput';
      throw new UnansweredError(`${verb} was killed: ${messageOf(error)}; mend the program, or raise ${setting}`);
    });
    if (result.ok) return result.stdout;
    const reported = failureIn(result.stdout) ?? failureIn(result.stdout.trim().split('\n').at(-1) ?? '');
    const said = this.variables.redact(reported?.message ? `failed: ${reported.message}` : result.ending);
    if (!reported) throw new UnsureError(`${verb} ${said}`);
    throw new IaasError(reported.error, `${verb} ${reported.message ? truncate(said, 2000) : said}`);
  }

  /** Runs a verb and checks the JSON that it prints. */
  async ask<T>(verb: string, input: unknown, reply: z.ZodType<T>, signal: AbortSignal): Promise<T> {
    const stdout = await this.run(verb, input, signal);
    try {
      const source = `the output of ${verb}`;
      return validate(reply, parseJson(stdout, source), { source });
    } catch (error) {
      throw new UnsureError(this.variables.redact(messageOf(error)));
    }
  }

  check(): Finding {
    return checkProgram(this.program);
  }
}

/** Whether the program is there, without running it. */
export function checkProgram({
  command: [file = ''],
  folder,
  env,
}: Pick<Program, 'command' | 'folder' | 'env'>): Finding {
  const found = file.includes('/') ? isProgram(resolve(folder, file)) : onPath(file, env) !== undefined;
  const missing = failed(`${file} is missing or not executable; correct its path, or chmod +x it`);
  return { subject: 'command', ...(found ? ok(`${file} is executable`) : missing) };
}

/** A program need not explain itself. */
function failureIn(text: string): z.output<typeof failureSchema> | undefined {
  return attempt(() => failureSchema.parse(JSON.parse(text)));
}
