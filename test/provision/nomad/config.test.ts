import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { readConfig } from '../../../src/provision/nomad/config.js';
import { pluginContext } from '../../support/plugin.js';
import { makeCertificates } from '../docker/walk-through.js';

const folder = mkdtempSync(join(tmpdir(), 'poolscale-test-'));
const { ca, caKey, cert } = makeCertificates(folder);
const address = 'https://127.0.0.1:4646';
afterAll(() => rmSync(folder, { recursive: true }));

test('the config goes over the environment, key by key, and the token is made a secret', () => {
  const secrets: string[] = [];
  const env = { NOMAD_ADDR: 'http://127.0.0.1:1', NOMAD_TOKEN: 'from-env', NOMAD_REGION: 'eu' };
  const config = readConfig(
    { address: `${address}/v1/` },
    pluginContext({ env, addSecret: (one) => secrets.push(one) }),
  );

  expect([config.address.href, config.token(), config.region]).toEqual([`${address}/`, 'from-env', 'eu']);
  expect(secrets).toEqual(['from-env']);
});

test("a token's file is read at each use", () => {
  writeFileSync(join(folder, 'token'), 'first\r\n');
  const config = readConfig({ address, token: { file: 'token' } }, pluginContext({ folder }));
  expect(config.token()).toBe('first');
  writeFileSync(join(folder, 'token'), 'second\n');
  expect(config.token()).toBe('second');
});

test.each([
  [{ address: undefined }, {}, 'address is missing; set it, or NOMAD_ADDR'],
  [{ address: 'localhost:4646' }, {}, 'address must be a URL'],
  [{ address: undefined }, { NOMAD_ADDR: '127.0.0.1' }, 'address (from NOMAD_ADDR) must be a URL'],
  [{ address: 'https://me:secret@127.0.0.1' }, {}, 'address must have no login'],
  [{ address: 'http://127.0.0.1', tls: { ca } }, {}, 'tls needs an https:// address'],
  [{ tokn: 'x' }, {}, 'did you mean "token"?'],
  [{ token: 'Secret ID = x' }, {}, "token must hold a token's secret ID and nothing else"],
  [{ token: { file: 'nowhere' } }, {}, "nowhere, which can't be read (ENOENT)"],
  [{ tls: { ca: caKey } }, {}, 'tls.ca must name a certificate in PEM form'],
  [{}, { NOMAD_CLIENT_CERT: cert }, 'tls.cert (from NOMAD_CLIENT_CERT) needs its key'],
  [{ tls: { cert, key: caKey } }, {}, 'tls.key is not the key of the client certificate'],
  [{ tls: { cert, key: '-----BEGIN PRIVATE KEY-----' } }, {}, "tls.key must be a file's path, not its contents"],
  [{ mhzPerCore: 2.4 }, {}, 'mhzPerCore must be at least 100'],
])('bad setting %# is refused, with the fix', (changes, env, message) => {
  expect(() => readConfig({ address, ...changes }, pluginContext({ env, folder }))).toThrow(message);
});
