import { afterAll, expect, test } from 'vitest';
import { loadConfig } from '../../src/app/config/load.js';
import { InputError } from '../../src/util/errors.js';
import { newWorkspace } from '../support/cli.js';

const workspace = newWorkspace();
afterAll(() => workspace.remove());
const load = (content: string | Buffer, env = {}) => loadConfig(workspace.write('c.yaml', content), env);

test('an empty file gives the defaults', async () => {
  expect(await load('# nothing yet\n', { XDG_DATA_HOME: '/xdg' })).toMatchObject({
    dataDir: '/xdg/poolscale',
    interval: 10,
    waitNewNode: 300,
    lockLease: 30,
    mongodb: {},
    iaas: {},
  });
});

test('the environment lies over the file, and paths start at the file', async () => {
  const config = await load('dataDir: ./data\nmongodb: { url: "mongodb://a/x" }\n', {
    POOLSCALE_MONGODB_URL: 'mongodb://b/x',
  });
  expect([config.mongodb.url, config.dataDir]).toEqual(['mongodb://b/x', `${workspace.folder}/data`]);
});

test('a variable stays text, is expanded once, and can be escaped', async () => {
  const config = await load('secrets: { a: "${A}", b: "$${A}", c: "x${B}y" }', { A: '"}, z: ${B} $&', B: '1' });
  expect(config.secrets).toEqual({ a: '"}, z: ${B} $&', b: '${A}', c: 'x1y' });
});

test('keys with dots stay whole', async () => {
  const config = await load('provisioners: { a.b: { type: docker, registries: { ghcr.io: { username: me } } } }');
  expect(config.provisioners['a.b'].registries).toEqual({ 'ghcr.io': { username: 'me' } });
});

const PLAIN = 'installation: prod\ninterval: 1h30m\nsecrets:\n  script: |\n    café\n    two\n';
test.each([
  ['a BOM', Buffer.from(`\uFEFF${PLAIN}`)],
  ['CRLF', Buffer.from(PLAIN.replaceAll('\n', '\r\n'))],
  ['UTF-16', Buffer.from(`\uFEFF${PLAIN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${PLAIN}`, 'utf16le').swap16()],
  ['Windows-1252', Buffer.from(PLAIN, 'latin1')],
  ['document markers', Buffer.from(`---\n${PLAIN}---\n`)],
  ['an empty section', Buffer.from(`${PLAIN}iaas:\n  # none\n`)],
])('a file with %s reads like a clean one', async (_, bytes) => {
  expect(await load(bytes)).toMatchObject({ installation: 'prod', interval: 5400, secrets: { script: 'café\ntwo\n' } });
});

test.each([
  ['intervall: 5s', 'unknown key "intervall"; did you mean "interval"?'],
  ['mongodb: { uri: "mongodb://a" }', 'mongodb: unknown key "uri"; did you mean "url"?'],
  ['mongodb: "mongodb://me:hunter2@a"', 'mongodb must be a map'],
  ['interval: soon', 'interval must be a duration: seconds, or text such as 90s, 10m or 1h30m (got "soon")'],
  ['interval: 0', 'interval must be a duration above 0'],
  ['interval: { every: 5 }', 'interval must be a duration'],
  ['interval: 5s\ncron: "* * * * *"', 'interval and cron are both set; keep one'],
  ['cron: "every day"', 'cron must be a cron expression'],
  ['installation: my prod', 'installation must be up to 63 letters'],
  ['iaas: { hz: { type: hetzer } }', 'iaas.hz.type must be one of: '],
  [
    'iaas: { hz: { type: hetzner, token: "${UNSET}" } }',
    'iaas.hz.token reads the environment variable UNSET, which is not set',
  ],
  ['iaas:\n\thz: { token: hunter2 }', 'line 2, column 1: Tabs are not allowed as indentation; indent with spaces'],
  ['interval: 1\ninterval: 2', 'line 2, column 1: Map keys must be unique; keep one'],
  ['- a\n- b', 'must be one YAML map'],
  ['a: &a [*a]', 'nest'],
  [`a: ${'['.repeat(100)}${']'.repeat(100)}`, 'nested over 64 levels'],
])('refuses %j, naming the file and the field', async (content, message) => {
  const error = await load(content).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain('c.yaml: ');
  expect(error.message).toContain(message);
  expect(error.message).not.toContain('hunter2');
});

test('refuses a file past the size limit, and a named file that is missing', async () => {
  await expect(load('#'.repeat(2 ** 20 + 1))).rejects.toThrow('over the limit of 1 MiB');
  await expect(loadConfig(undefined, { POOLSCALE_CONFIG: 'absent.yaml' })).rejects.toThrow('absent.yaml: no such file');
});
