import { execSync } from 'node:child_process';
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import ssh2 from 'ssh2';
import { createDockerProvisioner } from '../../../src/provision/docker/index.js';
import { pluginContext } from '../../support/plugin.js';
import { temporaryFolder } from './support.js';
import { makeCertificates } from './walk-through.js';

const folder = temporaryFolder();
const tls = makeCertificates(folder);
const shell = (command: string) => execSync(command, { cwd: folder, stdio: 'pipe', encoding: 'utf8' });
const enrol = (section: Record<string, unknown>) =>
  createDockerProvisioner(section, pluginContext({ folder })).enrol!({ name: 'web-x7k2', pool: 'web' });

test.each([
  ['RSA in PKCS#1', 'genrsa -traditional 2048'],
  ['RSA in PKCS#8', 'genpkey -algorithm rsa'],
  ['P-256 in SEC1', 'ecparam -genkey -name prime256v1'],
  ['P-384 in PKCS#8', 'genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-384'],
  ['P-521 in SEC1', 'ecparam -genkey -noout -name secp521r1'],
])("a CA key of %s issues a certificate that serves only a server of the machine's name", async (_, generate) => {
  shell(`openssl ${generate} > own-key.pem`);
  shell('openssl req -x509 -utf8 -key own-key.pem -subj "/C=DE/O=Müller, Söhne/CN=CA" | cat ca.pem - > bundle.pem');

  const { variables, identity } = await enrol({ tls: { ...tls, ca: 'bundle.pem', caKey: 'own-key.pem' } });

  writeFileSync(join(folder, 'issued.pem'), variables['tls.cert']!);
  writeFileSync(join(folder, 'given-ca.pem'), variables['tls.ca']!);
  const verify = (options: string) => shell(`openssl verify -CAfile given-ca.pem ${options} issued.pem`);
  expect(verify('-purpose sslserver -verify_hostname web-x7k2')).toContain('OK');
  expect(() => verify('-verify_hostname web-other')).toThrow(/hostname mismatch/);
  expect(() => verify('-purpose sslclient')).toThrow(/certificate purpose/);
  const issued = new X509Certificate(variables['tls.cert']!);
  expect(issued.checkPrivateKey(createPrivateKey(variables['tls.key']!))).toBe(true);
  expect(identity).toContain(issued.fingerprint256);
});

test('every SSH host key is new and whole, and its identity is the public half', async () => {
  const provisioner = createDockerProvisioner({ ssh: { key: tls.key } }, pluginContext());
  const identities = new Set<string | undefined>();
  // Enough keys to meet some that begin with a zero byte.
  for (let i = 0; i < 1500; i++) {
    const { variables, identity } = await provisioner.enrol!({ name: 'web-x7k2', pool: 'web' });
    const key = ssh2.utils.parseKey(variables['ssh.hostKey']!) as ssh2.ParsedKey;
    const publicHalf = `ssh-ed25519 ${key.getPublicSSH().toString('base64')}`;
    expect([identity, variables['ssh.hostKeyPublic']]).toEqual([publicHalf, publicHalf]);
    identities.add(identity);
  }
  expect(identities.size).toBe(1500);
});

test('no machine is enrolled that could not be reached afterwards', async () => {
  await expect(enrol({})).rejects.toThrow(/needs the tls setting, or insecure: true/);
  expect(await enrol({ insecure: true })).toEqual({ variables: {} });
});
