// Runs the built command line over and over in one process, since loading it takes ten times as long as most commands.
// Each message is one command. After one that leaves anything running, the process ends, as the command's own would.
import { setImmediate } from 'node:timers/promises';

const exit = process.exit.bind(process);
const main = new URL('../../dist/cli/main.js', import.meta.url);
let runs = 0;

process.on('disconnect', exit).on('message', async ({ args, cwd, env }) => {
  const result = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    process[name].removeAllListeners('error').write = (text, done) => {
      result[name] += text;
      done?.();
      return true;
    };
  }
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.chdir(cwd);
  process.removeAllListeners('SIGINT').removeAllListeners('SIGTERM');
  process.argv.splice(2, Infinity, ...args);
  process.exitCode = 0;
  process.exit = () => undefined;
  const before = process.getActiveResourcesInfo().length;

  await import(`${main}?${++runs}`);

  const ended = { ...result, status: process.exitCode };
  for (let turn = 0; turn < 3; turn++) await setImmediate();
  const isSpent = process.getActiveResourcesInfo().length > before;
  process.send({ ended, isSpent }, () => isSpent && exit());
});
