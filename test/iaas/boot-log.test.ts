import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import ssh2, { type ServerChannel } from 'ssh2';
import { expect, test } from 'vitest';
import { BootLogLogin, bootLogSchema } from '../../src/iaas/boot-log.js';
import type { KnownMachine } from '../../src/model/observation.js';
import { createDockerProvisioner } from '../../src/provision/docker/index.js';
import { afterTest } from '../support/cleanup.js';
import { scratchFolder } from '../support/exec.js';
import { pluginContext } from '../support/plugin.js';
import { newGate } from '../support/wait.js';
import { signal } from './contract.js';

const HERE = { public: '127.0.0.1' };
const newKey = () =>
  generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }).toString();
const publicOf = (key: string) => (ssh2.utils.parseKey(key) as ssh2.ParsedKey).getPublicSSH();

/** An SSH server on loopback that lets root in with the file `key`. */
async function machineThat(answer: (channel: ServerChannel, command: string) => unknown) {
  const [folder, key, hostKey] = [scratchFolder(), newKey(), newKey()];
  writeFileSync(join(folder, 'key'), key);
  writeFileSync(join(folder, 'other'), newKey());
  const hungUp = newGate();
  const server = new ssh2.Server({ hostKeys: [hostKey] }, (client) => {
    client.on('error', () => {}).on('close', () => void hungUp.pass());
    client.on('authentication', (login) =>
      login.method === 'publickey' && login.username === 'root' && login.key.data.equals(publicOf(key))
        ? login.accept()
        : login.reject(),
    );
    client.on('session', (accept) => accept().on('exec', (start, _, { command }) => answer(start(), command)));
  });
  await once(server.listen(0, HERE.public), 'listening');
  afterTest.push(async () => void server.close());
  const { port } = server.address() as AddressInfo;
  const login = (sshKey = 'key') => new BootLogLogin(bootLogSchema.parse({ sshKey, port }), folder);
  return { folder, port, hostKey, login, hungUp: hungUp.reached };
}

const saying = (text: string, status: number) => (channel: ServerChannel) => {
  channel.write(text);
  channel.exit(status);
  channel.end();
};

test("reads the end of cloud-init's log", async () => {
  const { login } = await machineThat((channel, command) => saying(`✓ ${command}`, 0)(channel));
  expect(await login().read(HERE, signal)).toMatch(/^✓ tail -c \d+ \/var\/log\/cloud-init-output.log/);
});

test('tries the private address and then the public one, and tells what each said', async () => {
  const { login } = await machineThat(saying('log', 0));
  const addresses = { ...HERE, private: '127.0.0.2' };
  expect(await login().read(addresses, signal)).toBe('log');
  await expect(login('other').read(addresses, signal)).rejects.toThrow(
    /^SSH to root@127.0.0.2: .*; SSH to root@127.0.0.1: .*authentication/,
  );
});

test("a log that can't be read is an error with the machine's words", async () => {
  const { login } = await machineThat(saying('tail: Permission denied', 1));
  await expect(login().read(HERE, signal)).rejects.toThrow('tail: Permission denied');
});

test('hangs up on a machine that sends too much', async () => {
  const { login, hungUp } = await machineThat((channel) => channel.write('x'.repeat(1e6)));
  await expect(login().read(HERE, signal)).rejects.toThrow(/more than/);
  await hungUp;
});

test('hangs up on a silent machine once the signal aborts', async () => {
  const stop = new AbortController();
  const { login, hungUp } = await machineThat(() => stop.abort(new Error('enough')));
  await expect(login().read(HERE, stop.signal)).rejects.toThrow('enough');
  await hungUp;
});

test('a key that is absent, empty or public is named', async () => {
  const { login, folder, hostKey } = await machineThat(saying('log', 0));
  writeFileSync(join(folder, 'key.pub'), `ecdsa-sha2-nistp256 ${publicOf(hostKey).toString('base64')}`);
  writeFileSync(join(folder, 'empty'), '');
  await expect(login('absent').readKey()).rejects.toThrow("can't read absent (ENOENT); correct bootLog.sshKey");
  for (const name of ['key.pub', 'empty'])
    await expect(login(name).readKey()).rejects.toThrow(`${name} is no private SSH key`);
});

test("the Docker provisioner's own login serves, only with the host key that it gave the machine", async () => {
  const { folder, port, hostKey } = await machineThat(saying('log', 0));
  const docker = (section: Record<string, unknown>) => createDockerProvisioner(section, pluginContext({ folder }));
  const read = (key: string) => {
    const identities = [`ecdsa-sha2-nistp256 ${publicOf(key).toString('base64')}`];
    const machine = { name: 'web-1', addresses: HERE, identities } as KnownMachine;
    return docker({ ssh: { key: 'key' }, port }).readBootLog?.(machine, signal);
  };
  expect(await read(hostKey)).toBe('log');
  await expect(read(newKey())).rejects.toThrow(/host/i);
  expect(docker({ insecure: true }).readBootLog).toBeUndefined();
});
