import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { createExecDriver } from '../../src/iaas/exec/index.js';
import { runProgram } from '../../src/util/run-program.js';
import { signal } from '../iaas/contract.js';
import { TEMPLATES, useSites } from '../support/clouds.js';
import { contextIn, scratchFolder, shellScript } from '../support/exec.js';
import { eventually } from '../support/wait.js';

const newSite = useSites();
const LIMIT_MS = 20_000;

/** Notes its process id in `pids`, and then hangs. */
const HANG = `sh -c 'echo $$ >> pids; exec sleep 600'`;
const CHILDREN = {
  'a plain child': `${HANG} &`,
  'a child with its own process group': `timeout 600 ${HANG} &`,
  'a child with its own session and no environment': `env -i setsid ${HANG} &`,
  'an orphan with its own session': `(setsid ${HANG} &)`,
  'an orphan with no environment': `(env -i ${HANG} &)`,
};
const ALL = Object.values(CHILDREN);

function isAlive(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

const seen: number[] = [];
afterEach(() => seen.splice(0).forEach((pid) => isAlive(pid) && process.kill(pid, 'SIGKILL')));

async function started(folder: string, count: number, file = 'pids') {
  const read = () => readFileSync(join(folder, file), 'utf8').trim().split('\n').map(Number);
  await eventually('each process has started', () => read().length >= count && read().every(Boolean));
  seen.push(...read());
  return read();
}

const ended = (pids: number[]) => eventually('each process has ended', () => !pids.some(isAlive), LIMIT_MS);

function run(folder: string, body: string, timeoutMs: number, stop = signal) {
  const env = { PATH: process.env.PATH };
  return runProgram({ command: shellScript(folder, body), folder, env, timeoutMs, maxOutput: 1000 }, {}, stop);
}

test.each(Object.entries(CHILDREN))('an abort ends %s, and no other program', async (_, child) => {
  const [folder, otherFolder] = [scratchFolder(), scratchFolder()];
  const [stopping, stoppingOther] = [new AbortController(), new AbortController()];
  const running = run(folder, `${child}\n${HANG}`, 600_000, stopping.signal);
  const other = run(otherFolder, HANG, 600_000, stoppingOther.signal).catch(() => undefined);
  const [pids, others] = [await started(folder, 2), await started(otherFolder, 1)];
  stopping.abort(new Error('stopping'));
  await expect(running).rejects.toThrow('stopping');
  await ended(pids);
  expect(others.map(isAlive)).toEqual([true]);
  stoppingOther.abort();
  await other;
});

test('what a program leaves running ends at its limit, unless it may be the machine that a create made', async () => {
  const folder = scratchFolder();
  const create = shellScript(folder, `sleep 600 >&- 2>&- & echo $! > machine; echo '{"id": "a"}'`, 'create.sh');
  const request = { name: 'web-1', pool: 'web', template: { iaas: 'own' }, labels: {} };
  await createExecDriver({ command: create, timeout: 2 }, contextIn(folder)).create(request, signal);
  const machine = await started(folder, 1, 'machine');

  expect(await run(folder, `(setsid ${HANG} &)\n(env -i ${HANG} &)`, 4000)).toMatchObject({ ok: true });
  await ended(await started(folder, 2));
  expect(machine.map(isAlive)).toEqual([true]);
});

test('a hook and its children end at the limit although the daemon was killed', async () => {
  const { cli, configure, useTemplates } = await newSite('hetzner');
  configure({ hooks: { afterJoin: shellScript(cli.folder, [...ALL, HANG].join('\n')), timeout: '4s' } });
  await useTemplates(TEMPLATES.hetzner);
  const daemon = cli.start('daemon');
  const pids = await started(cli.folder, ALL.length + 1);
  await daemon.stop('SIGKILL');
  await ended(pids);
  expect(pids.filter(isAlive)).toEqual([]);
});

test("a drain ends at the rule's drainTimeout although the daemon was killed", async () => {
  const { cli, configure, useTemplates } = await newSite('hetzner');
  const command = shellScript(cli.folder, `[ "$1" = drain ] && exec ${HANG}; exec ./cluster.mjs "$1"`);
  configure({ provisioners: { tiny: { type: 'exec', command } } });
  await useTemplates(TEMPLATES.hetzner);
  await cli.json('run-once');
  await cli.json('rule', 'set', 'web', '--min-nodes', '0', '--drain-timeout', '4s');
  expect(existsSync(join(cli.folder, 'pids'))).toBe(false);
  const daemon = cli.start('daemon');
  const pids = await started(cli.folder, 1);
  await daemon.stop('SIGKILL');
  await ended(pids);
});
