import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { readConfig } from '../../../src/provision/docker/config.js';
import { createDockerProvisioner } from '../../../src/provision/docker/index.js';
import { systemClock } from '../../../src/util/clock.js';
import { InputError } from '../../../src/util/errors.js';
import { pluginContext } from '../../support/plugin.js';
import { temporaryFolder } from './support.js';
import { codeBlock, makeCertificates } from './walk-through.js';

const folder = temporaryFolder();
const tls = makeCertificates(folder);
const ssh = { key: tls.key };
const read = (section: Record<string, unknown>) => readConfig(section, pluginContext({ folder }));
const node = (address: string, more = {}) => ({ nodes: [{ address, pool: 'web', ...more }] });

test("the reference's example is valid, with paths from the config's folder", () => {
  const { type, ...section } = parse(codeBlock('clusters/docker.md', 'Config')).provisioners.hosts;
  expect(type).toBe('docker');
  expect(read(section)).toMatchObject({ scheme: 'tcp', nodes: [{ address: { host: 'db1.example.com', port: 2376 } }] });
});

test.each<[Record<string, unknown>, string]>([
  [{ conectBy: 'public' }, 'unknown key "conectBy"; did you mean "connectBy"?'],
  [{ port: 70_000 }, 'port must be at most 65535'],
  [{ tls, insecure: true }, "insecure can't be combined with tls"],
  [{ tls: { ...tls, ca: 'absent.pem' } }, `tls.ca names ${folder}/absent.pem, which can't be read`],
  [{ tls: { ...tls, cert: tls.key } }, 'tls.cert must name a certificate'],
  [{ tls: { ...tls, key: tls.cert } }, 'tls.key must name a private key'],
  [{ tls: { ...tls, key: tls.caKey } }, 'tls.key is not the key of tls.cert'],
  [{ tls: { ...tls, caKey: tls.key } }, 'tls.caKey is not the key of a CA in tls.ca'],
  [{ ssh: { key: tls.cert } }, 'ssh.key must name a private key'],
  [node('unix://'), 'nodes[0].address must be unix:///PATH'],
  [node('db1:2376'), 'nodes[0].address must be unix:///PATH'],
  [node('tcp://db1'), 'nodes[0] needs the tls setting, or insecure: true'],
  [node('ssh://db1'), 'nodes[0] needs the ssh setting'],
  [{ ssh, ...node('ssh://db1') }, "nodes[0] can't be verified"],
  [{ ssh, ...node('ssh://db1', { hostKey: 'SHA256:abc' }) }, 'nodes[0].hostKey must be a public key'],
  [{ nodes: [...node('unix:///a').nodes, ...node('unix:///a').nodes] }, 'nodes[1] repeats an earlier address'],
])('bad setting %# names the file, the field and the fix', (section, message) => {
  expect(() => read(section)).toThrow(InputError);
  expect(() => read(section)).toThrow(/^poolscale.yaml: section.test/);
  expect(() => read(section)).toThrow(message);
});

test('an error quotes neither a password in an address nor a key that is given in place of its path', () => {
  expect(() => read(node('ssh://root:hunter2@db1'))).toThrow(/HOST\[:PORT\]$/);
  expect(() => read({ tls: { ...tls, key: readFileSync(tls.key, 'utf8') } })).toThrow(/path, not its contents$/);
});

test('passwords are registered as secrets, and a registry is found by any of its spellings', () => {
  const secrets: string[] = [];
  const registries = { 'https://index.docker.io/v1/': { username: 'me', password: 'hub-password' } };
  const context = pluginContext({ addSecret: (value) => secrets.push(value) });
  const config = readConfig({ registries, ssh: { ...ssh, passphrase: 'key-phrase' } }, context);
  expect(secrets).toEqual(['hub-password', 'key-phrase']);
  expect([...config.registries.keys()]).toEqual(['docker.io']);
});

test('with both tls and ssh, machines use TLS only if their certificates can be issued', () => {
  expect(read({ tls, ssh }).scheme).toBe('tcp');
  expect(read({ tls: { ...tls, caKey: undefined }, ssh }).scheme).toBe('ssh');
});

test.each([
  [0, 'ok'],
  [3640, 'warning'],
  [3660, 'failed'],
])('after %d days, check calls the certificates %s', async (days, status) => {
  const clock = { ...systemClock, now: () => Date.now() + days * 86_400_000 };
  const findings = await createDockerProvisioner({ tls }, pluginContext({ clock })).check(new AbortController().signal);
  expect(findings.filter(({ subject }) => subject.startsWith('tls.'))).toMatchObject([{ status }, { status }]);
});
