import { expect, test } from 'vitest';
import { parseHostKey } from '../../../src/provision/docker/engine/address.js';
import { knownKeys } from '../../../src/provision/docker/engine/ssh.js';

const base64 = (fill: string) => btoa(`\0\0\0\x0bssh-ed25519\0\0\0\x20${fill.repeat(32)}`);
const key = (fill: string) => `ssh-ed25519 ${base64(fill)}`;

test('a public key must be of the type that it states', () => {
  expect(parseHostKey(`${key('a')} root@db1`)).toEqual({ type: 'ssh-ed25519', base64: base64('a') });
  expect(parseHostKey(`ssh-rsa ${base64('a')}`)).toBeUndefined();
  expect(parseHostKey('SHA256:abc')).toBeUndefined();
});

test('a known-hosts entry counts for its own host and port, unless it is revoked or commented out', () => {
  const file = [
    `DB1,10.0.0.1 ${key('a')}`,
    `[db1]:2222 ${key('b')}`,
    `db10 ${key('c')}`,
    `#old,db1 ${key('d')}`,
    `@cert-authority db1 ${key('e')}`,
    `db1 ${key('f')}`,
    `@revoked * ${key('f')}`,
  ].join('\r\n');
  expect(knownKeys(file, 'db1', 22).map((found) => found.base64)).toEqual([base64('a')]);
  expect(knownKeys(file, 'db1', 2222).map((found) => found.base64)).toEqual([base64('b')]);
});
