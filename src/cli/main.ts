#!/usr/bin/env node
import { CommanderError } from 'commander';
import { codeOf } from '../util/errors.js';

// An older Node.js would fail at some import, with a stack trace.
const LEAST_NODE = '20.19';
if (process.versions.node.localeCompare(LEAST_NODE, 'en', { numeric: true }) < 0) {
  console.error(
    `poolscale needs Node.js ${LEAST_NODE} or later, and this is ${process.versions.node}; install a newer one.`,
  );
  process.exit(1);
}
const { buildProgram } = await import('./program.js');

// A reader such as `head` may close the pipe early.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') throw error;
  });
}

try {
  await buildProgram().parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? 0 : 2;
}
// A request that was given up on must not hold the process, but all output must be out first.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
);
process.exit();
