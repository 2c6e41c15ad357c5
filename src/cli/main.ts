#!/usr/bin/env node
import { CommanderError } from 'commander';
import { codeOf, InputError, messageOf } from '../util/errors.js';
import { printable } from '../util/format.js';
import { Redactor } from '../util/redactor.js';
import { buildProgram } from './program.js';

/** How long a stop may take before the process just ends. Whatever it was doing is resumable. */
const STOP_GRACE_MS = 20_000;

const redactor = new Redactor();
const stopping = new AbortController();

// A reader such as `head` may close the pipe early.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') throw error;
  });
}

function stopOnSignals(): AbortSignal {
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      stopping.abort(new Error(`stopped by ${name}`));
      setTimeout(() => process.exit(0), STOP_GRACE_MS).unref();
    });
  }
  return stopping.signal;
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const lines = redactor.redact(messageOf(error)).split('\n').map(printable);
  process.stderr.write(`poolscale: ${lines.join('\n')}\n`);
  return error instanceof InputError ? 2 : 1;
}

try {
  await buildProgram({ redactor, stopOnSignals }).parseAsync();
} catch (error) {
  process.exitCode = report(error);
}
// A request that was given up on must not hold the process, but all output must be out first.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
);
process.exit();
