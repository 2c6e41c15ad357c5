import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer as createProxy } from 'node:http';
import { createServer } from 'node:https';
import { type AddressInfo, connect, createServer as createListener, type Server } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { ApiClient } from '../../../src/provision/kubernetes/api/client.js';
import { scratchFolder } from '../../support/exec.js';
import { pluginContext } from '../../support/plugin.js';

const folder = scratchFolder();
const write = (name: string, content: string) => (writeFileSync(join(folder, name), content), join(folder, name));
const pem = (name: string) => readFileSync(join(folder, name), 'utf8');
const base64 = (name: string) => Buffer.from(pem(name)).toString('base64');
const servers: Server[] = [];
let port: number;

function selfSigned(name: string) {
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
  const subject = ['-subj', `/CN=${name}`, '-addext', `subjectAltName=DNS:${name}`];
  execFileSync('openssl', ['req', '-x509', ...key, ...subject, '-out', `${name}.crt`], { cwd: folder, stdio: 'pipe' });
}

async function listen(server: Server) {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

beforeAll(async () => {
  for (const name of ['api', 'operator']) selfSigned(name);
  const tls = { cert: pem('api.crt'), key: pem('api.key'), requestCert: true, rejectUnauthorized: false };
  port = await listen(
    createServer(tls, ({ headers, socket }, response) => {
      const certificate = (socket as TLSSocket).getPeerCertificate().subject?.CN;
      response.end(
        JSON.stringify({
          certificate,
          auth: headers.authorization,
          as: headers['impersonate-user'],
          groups: headers['impersonate-group'],
        }),
      );
    }),
  );
});
afterAll(() => servers.forEach((server) => server.close()));

function kubeconfig(user: object | undefined, cluster: object = {}) {
  const trusted = { server: `https://127.0.0.1:${port}`, 'certificate-authority': 'api.crt', 'tls-server-name': 'api' };
  return {
    'current-context': 'prod',
    contexts: [{ name: 'prod', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { ...trusted, ...cluster } }],
    users: user ? [{ name: 'u', user }] : [],
  };
}

/** Who the API server takes the caller for. */
async function identityWith(...files: string[]) {
  const api = new ApiClient({ files }, pluginContext());
  return api.request({ path: '/' }, new AbortController().signal).finally(() => api.close());
}
const identityOf = (...args: Parameters<typeof kubeconfig>) =>
  identityWith(write('config', JSON.stringify(kubeconfig(...args))));

const printing = (status: object) => ({
  command: process.execPath,
  args: ['--print', JSON.stringify(JSON.stringify({ status }))],
});

test.each<[string, () => object | undefined, object]>([
  ['no user', () => undefined, {}],
  [
    'a token',
    () => ({ token: 'abc', as: 'deputy', 'as-groups': ['ops', 'dev'] }),
    { auth: 'Bearer abc', as: 'deputy', groups: 'ops, dev' },
  ],
  ['a token file', () => (write('token', 'abc\n'), { tokenFile: 'token' }), { auth: 'Bearer abc' }],
  [
    'the token file before the token',
    () => (write('token', 'new'), { token: 'old', tokenFile: 'token' }),
    { auth: 'Bearer new' },
  ],
  ['the token where its file is missing', () => ({ token: 'old', tokenFile: 'absent' }), { auth: 'Bearer old' }],
  [
    'an exec plugin beside the file',
    () => (
      symlinkSync(process.execPath, join(folder, 'login')),
      { exec: { ...printing({ token: 'abc' }), command: './login' } }
    ),
    { auth: 'Bearer abc' },
  ],
  ['a password', () => ({ username: 'a', password: 'b' }), { auth: 'Basic YTpi' }],
  ['an exec plugin', () => ({ exec: printing({ token: 'abc' }) }), { auth: 'Bearer abc' }],
  [
    'certificate files',
    () => ({ 'client-certificate': 'operator.crt', 'client-key': 'operator.key' }),
    { certificate: 'operator' },
  ],
  [
    'certificate data',
    () => ({ 'client-certificate-data': base64('operator.crt'), 'client-key-data': base64('operator.key') }),
    { certificate: 'operator' },
  ],
])('signs in with %s', async (_, user, identity) => {
  expect(await identityOf(user())).toEqual(identity);
});

test.each([true, false])(
  'tells an exec plugin what kubectl would, with provideClusterInfo %s',
  async (provideClusterInfo) => {
    const apiVersion = 'client.authentication.k8s.io/v1';
    const script = `printf %s "$KUBERNETES_EXEC_INFO" > ${folder}/info.json; echo '{"status":{"token":"t"}}'`;
    const exec = { apiVersion, provideClusterInfo, command: 'sh', args: ['-c', script] };
    await identityWith(write('config', JSON.stringify(kubeconfig({ exec }))));
    const cluster = {
      server: `https://127.0.0.1:${port}`,
      'tls-server-name': 'api',
      'certificate-authority-data': base64('api.crt'),
    };
    expect(JSON.parse(pem('info.json'))).toEqual({
      apiVersion,
      kind: 'ExecCredential',
      spec: { interactive: false, cluster: provideClusterInfo ? cluster : undefined },
    });
  },
);

test('passes over an incomplete entry that the context does not use', async () => {
  const config = kubeconfig({ tokenFile: write('token', 'mine') });
  const stale = {
    clusters: [{ name: 'old', cluster: { server: '' } }, ...config.clusters],
    users: [{}, ...config.users],
  };
  expect(await identityWith(write('config', JSON.stringify({ ...config, ...stale })))).toEqual({ auth: 'Bearer mine' });
});

test('reads a file with a byte order mark and CRLF', async () => {
  const text = `\uFEFF${stringify(kubeconfig({ token: 'abc' }))}`.replaceAll('\n', '\r\n');
  expect(await identityWith(write('config', text))).toEqual({ auth: 'Bearer abc' });
});

test("signs in with the oidc provider's token", async () => {
  const parts = [{ alg: 'none' }, { exp: 2 ** 32 }, ''];
  const token = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  const user = { 'auth-provider': { name: 'oidc', config: { 'id-token': token } } };
  expect(await identityOf(user)).toEqual({ auth: `Bearer ${token}` });
});

test('trusts only the authority and the name that it is given, unless told not to verify', async () => {
  const inline = { 'certificate-authority': undefined, 'certificate-authority-data': base64('api.crt') };
  expect(await identityOf({}, inline)).toEqual({});
  for (const wrong of [{ 'certificate-authority': 'operator.crt' }, { 'tls-server-name': 'other' }]) {
    await expect(identityOf({}, wrong)).rejects.toThrow("can't be reached");
    expect(await identityOf({}, { ...wrong, 'insecure-skip-tls-verify': true })).toEqual({});
  }
});

test('of several files the first entry holds, and each path is relative to its own file', async () => {
  mkdirSync(join(folder, 'more'));
  write('more/token', 'second');
  const first = write('first', JSON.stringify(kubeconfig(undefined)));
  const second = write('more/second', JSON.stringify(kubeconfig({ tokenFile: 'token' }, { server: 'no URL' })));
  expect(await identityWith(write('empty', ''), first, second)).toEqual({ auth: 'Bearer second' });
});

function tunnel(client: Duplex) {
  const upstream = connect(port, '127.0.0.1');
  for (const side of [client, upstream]) side.on('error', () => {});
  client.pipe(upstream).pipe(client);
}

const PROXIES = {
  http: (opened: () => void) =>
    createProxy().on('connect', (_, client) => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      opened();
      tunnel(client);
    }),
  socks5: (opened: () => void) =>
    createListener(async (client) => {
      await once(client, 'data');
      client.write(Buffer.from([5, 0]));
      await once(client, 'data');
      client.write(Buffer.from([5, 0, 0, 1, 127, 0, 0, 1, 0, 0]));
      opened();
      tunnel(client);
    }),
};

test.each(Object.entries(PROXIES))('goes through a %s proxy, and still verifies the server', async (scheme, start) => {
  let tunnels = 0;
  const proxied = { 'proxy-url': `${scheme}://127.0.0.1:${await listen(start(() => tunnels++))}` };
  const user = { 'client-certificate': 'operator.crt', 'client-key': 'operator.key' };
  expect([await identityOf(user, proxied), tunnels]).toEqual([{ certificate: 'operator' }, 1]);
  const untrusted = { ...proxied, 'certificate-authority': 'operator.crt' };
  await expect(identityOf(user, untrusted)).rejects.toThrow("can't be reached");
});

test.each([
  [{ tokenFile: 'absent' }, {}, /config can't be used: .*absent/],
  [{ 'auth-provider': { name: 'gcp' } }, {}, "is not oidc; use its cloud's exec plugin"],
  [{ token: 'abc' }, { server: 'http://127.0.0.1:1' }, 'the server is plain HTTP'],
  [{}, { server: undefined }, 'config: context prod needs a cluster c that has a server'],
])('refuses the user %j with the cluster %j', async (user, cluster, message) => {
  await expect(identityOf(user, cluster)).rejects.toThrow(message);
});
