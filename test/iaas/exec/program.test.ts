import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createExecDriver } from '../../../src/iaas/exec/index.js';
import { UnsureError } from '../../../src/plugin/errors.js';
import { InputError } from '../../../src/util/errors.js';
import { contextIn, scratchFolder, shellScript } from '../../support/exec.js';
import { eventually } from '../../support/wait.js';
import { failureOf, OURS, quickClock, signal } from '../contract.js';

const REQUEST = { name: 'web-1', pool: 'web', template: { iaas: 'own', size: 'big' }, labels: OURS, userData: 'boot' };

function scripted(body: string, section = {}, args: string[] = []) {
  const folder = scratchFolder();
  const secrets: string[] = [];
  const context = contextIn(folder, { clock: quickClock(), addSecret: (secret: string) => secrets.push(secret) });
  const driver = createExecDriver({ command: [...shellScript(folder, body), ...args], ...section }, context);
  const read = (name: string) => (existsSync(join(folder, name)) ? readFileSync(join(folder, name), 'utf8') : '');
  return { driver, read, secrets };
}

test('a program gets its arguments as written, then the verb, its env, and JSON on standard input', async () => {
  const body = `printf '%s\\n' "$@" "$API_TOKEN" > args; cat > input; echo '{"id": 7, "address": "127.0.0.7"}'`;
  const { driver, read, secrets } = scripted(body, { env: { API_TOKEN: 'abcdef', ZONE: 'north' } }, ['$HOME; *']);
  expect(await driver.create(REQUEST, signal)).toMatchObject({ id: '7', addresses: { private: '127.0.0.7' } });
  expect([read('args'), JSON.parse(read('input'))]).toEqual(['$HOME; *\ncreate\nabcdef\n', REQUEST]);
  expect(secrets).toEqual(['abcdef']);
});

test('a program past its time limit is killed, and the error has the setting and none of its arguments', async () => {
  const { driver } = scripted('sleep 600', { timeout: 0.2 }, ['--token=hunter22']);
  const error = await failureOf(driver.create(REQUEST, signal));
  expect(error).toBeInstanceOf(UnsureError);
  expect(error.message).toMatch(/^create was killed: sh took over .*raise timeout/);
  expect(error.message).not.toContain('hunter22');
});

test("an abort kills the program's children too", async () => {
  // The reader is in a session of its own, and sees the end of the pipe only once the child that writes to it is dead.
  const { driver, read } = scripted(
    `mkfifo pipe; setsid sh -c 'cat pipe > begun; echo yes > ended' & (echo yes; sleep 600) > pipe & wait`,
  );
  const stopping = new AbortController();
  const listing = driver.list(OURS, stopping.signal);
  await eventually('its child runs', () => read('begun'));
  expect(read('ended')).toBe('');
  stopping.abort(new Error('stopping'));
  await expect(listing).rejects.toThrow('stopping');
  await eventually('its child is dead', () => read('ended'));
});

test('a program that prints without end is killed', async () => {
  const { driver } = scripted('yes', { maxOutput: '1Mi' });
  expect((await failureOf(driver.list(OURS, signal))).message).toMatch(/printed over 1 ?Mi.*raise maxOutput/);
});

test('a process that it leaves running does not hold up the reply', async () => {
  const { driver, read } = scripted(`sleep 600 & echo $! > pid; echo '{"id": "a"}'`);
  expect((await driver.create(REQUEST, signal)).id).toBe('a');
  expect(process.kill(Number(read('pid')))).toBe(true);
});

test.each([
  ['nothing', '', 'the output of list'],
  ['text', 'Listing…', 'the output of list'],
  ['null', 'null', 'the output of list'],
  ['a cut list', '[{"id": "a", "name": "a", "labels": {}}', 'the output of list'],
  ['a machine without labels', '[{"id": "a", "name": "a"}]', 'labels'],
  ['a machine without an id', '[{"name": "a", "labels": {}}]', 'id'],
])('%s from list is an error', async (_, output, named) => {
  const { driver } = scripted(`printf '%s' '${output}'`);
  expect((await failureOf(driver.list(OURS, signal))).message).toContain(named);
});

test.each([
  ['prints no id', `echo '{}'`, /id/],
  ['dies without a word', 'kill -9 $$', /killed by SIGKILL/],
  ['exits with a complaint', 'echo no route >&2; exit 3', /create exited with 3: no route/],
])('a create that %s may have made a machine', async (_, body, message) => {
  const error = await failureOf(scripted(body).driver.create(REQUEST, signal));
  expect([error instanceof UnsureError, error.message]).toEqual([true, expect.stringMatching(message)]);
});

test('a failure is understood on the last line, after other output', async () => {
  const { driver } = scripted(`echo asking; echo '{"error": "quota", "message": "ten at most"}'; exit 1`);
  expect(await failureOf(driver.create(REQUEST, signal))).toMatchObject({
    kind: 'quota',
    message: 'create failed: ten at most',
  });
});

test("a list that ignores the labels shows no one else's machines", async () => {
  const { driver } = scripted(`echo '[{"id": "a", "name": "theirs", "labels": {}}]'`);
  expect(await driver.list(OURS, signal)).toEqual([]);
});

test('a failed destroy is not done, even if the list lacks the machine', async () => {
  const { driver } = scripted(`[ "$1" = list ] && echo '[{"id": "a", "name": "a", "labels": {}}]'`);
  await expect(driver.destroy('b', signal)).rejects.toThrow('destroy exited with 1');
  await expect(driver.destroy('a', signal)).rejects.toThrow('destroy exited with 1');
});

test.each(['./missing', './script.sh', './script.sh/below'])('%s, which cannot run, has made nothing', async (file) => {
  const { driver } = scripted('', { command: [file] });
  const error = await failureOf(driver.create(REQUEST, signal));
  expect([error instanceof UnsureError, error.message]).toEqual([false, expect.stringContaining(`can't run ${file}`)]);
  expect(await driver.check(undefined, signal)).toMatchObject([{ subject: 'command', status: 'failed' }]);
});

test.each([{ group: 'web' }, { trafficLabels: { lb: 'on' } }])('a template with %j is refused', async (keys) => {
  await expect(scripted('').driver.describe({ iaas: 'own', ...keys }, signal)).rejects.toThrow(Object.keys(keys)[0]);
});

test.each([
  [{ command: './cloud.sh create' }, /command must be a list/],
  [{ command: [] }, /command/],
  [{ timeout: 0 }, /timeout/],
  [{ maxOutputs: 1 }, /maxOutputs.*maxOutput/],
])('the section %j is refused', (section, message) => {
  expect(() => scripted('', section)).toThrow(InputError);
  expect(() => scripted('', section)).toThrow(message);
});
