import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { KnownMachine } from '../../../src/model/observation.js';
import type { Provisioner } from '../../../src/provision/provisioner.js';
import { makeCertificates } from '../../provision/docker/walk-through.js';
import { mutualTls, PLAIN_TCP, startDockerd } from '../support/dockerd.js';
import { addHost, run, scratchFolder } from '../support/hosts.js';
import { REGISTRY } from '../support/registry.js';
import { makeSshKey, startSshd } from '../support/sshd.js';
import { a, authorizedKey, b, enrolOverSsh, machineAt, open, readNodes, ssh, startTlsMember, tls } from './fixture.js';

/** `ready`, or the problem, for each node. */
async function outcomes(provisioner: Provisioner, ...machines: KnownMachine[]) {
  const nodes = await readNodes(provisioner, machines);
  for (const { state, units, machine, problem, keep } of nodes) {
    expect(units === null).toBe(state === 'unready');
    // Only a host whose engine is down is left to repair.
    if (machine && problem) expect([problem, !keep]).toEqual([problem, /ECONNREFUSED|absent.sock/.test(problem)]);
  }
  return nodes.map(({ state, problem }) => problem ?? state);
}

const saying = (pattern: RegExp) => expect.stringMatching(pattern);

export function connectionTests() {
  test('a fixed host on a socket is a node with no machine, and check tries the registry through it', async () => {
    const nodes = [{ address: a.socket, pool: 'web' }];
    const [node] = await readNodes(open({ nodes }), []);
    expect(node).toMatchObject({ id: a.socket, state: 'ready', units: [] });
    expect(node).not.toHaveProperty('machine');

    const { signal } = new AbortController();
    expect((await open({ nodes }).check(signal)).map(({ status }) => status)).toEqual(Array(5).fill('ok'));
    const registries = { [REGISTRY]: { username: 'deploy', password: 'wrong' } };
    const findings = await open({ nodes, registries }).check(signal);
    expect(findings.at(-1)).toMatchObject({ subject: `registry ${REGISTRY}`, status: 'failed' });
  });

  test("a new machine with a dead one's address does not pass as the dead one", async () => {
    const provisioner = open();
    const dead = await startTlsMember('web-dead');
    expect(await outcomes(provisioner, dead.machine)).toEqual(['ready']);
    await dead.stop();
    expect(await outcomes(provisioner, dead.machine)).toEqual([saying(/ECONNREFUSED/)]);
    await dead.host.remove();

    const heir = await startTlsMember('web-heir');
    expect(heir.host.address).toBe(dead.host.address);
    const refusal = saying(/its certificate is for DNS:web-heir, not for web-dead/);
    expect(await outcomes(provisioner, dead.machine, heir.machine)).toEqual([refusal, 'ready']);
    expect(await outcomes(provisioner, machineAt(dead.host))).toEqual([refusal]);
    expect(await outcomes(provisioner, machineAt(heir.host))).toEqual(['ready']);
    await heir.host.remove();
  });

  test("an engine under another CA is refused, and a machine's own certificate opens no engine", async () => {
    const other = makeCertificates(scratchFolder('other-ca'));
    expect(await outcomes(open({ tls: { ...tls, ca: other.ca, caKey: undefined } }), a.machine)).toEqual([
      saying(/certificate/),
    ]);
    const ofMachine = { cert: join(b.host.folder, 'cert.pem'), key: join(b.host.folder, 'key.pem') };
    expect(await outcomes(open({ tls: { ...tls, ...ofMachine } }), a.machine)).toEqual([
      saying(/bad certificate|ECONNRESET|EPIPE|hang up/),
    ]);
  });

  test('a certificate for an address serves a fixed host and an adopted machine, but no machine that enrolled', async () => {
    const host = await addHost('old');
    const [cert, key] = [join(host.folder, 'own.pem'), join(host.folder, 'own-key.pem')];
    await run(
      ...['openssl', 'req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=old', '-out', cert],
      ...['-keyout', key, '-CA', tls.ca, '-CAkey', tls.caKey, '-addext', `subjectAltName=IP:${host.address}`],
    );
    const read = (path: string) => readFileSync(path, 'utf8');
    await startDockerd(host, mutualTls(host, { ca: read(tls.ca), cert: read(cert), key: read(key) }));

    const nodes = [host, a.host].map(({ address }) => ({ address: `tcp://${address}`, pool: 'web' }));
    expect(await outcomes(open({ nodes }))).toEqual(['ready', saying(/is for DNS:web-a, not for 10.77/)]);
    expect(await outcomes(open(), machineAt(host))).toEqual(['ready']);
    expect(await outcomes(open(), machineAt(host, 'x509 AB'))).toEqual([saying(/not for old$/)]);
    await host.remove();
  });

  test('over plain TCP, the host name tells two machines with one address apart', async () => {
    const host = await addHost('web-plain');
    await startDockerd(host, PLAIN_TCP);
    const dead = machineAt({ name: 'web-dead', address: host.address });
    expect(await outcomes(open({ insecure: true }), dead, machineAt(host))).toEqual([
      saying(/calls itself web-plain/),
      'ready',
    ]);
    await host.remove();
  });

  test('over SSH a host must show a key that is known for it', async () => {
    const rsa = await makeSshKey(join(a.host.folder, 'rsa'), 'rsa');
    const { machine, stop } = await enrolOverSsh(a, [rsa.private]);
    const stranger = (await open({ ssh }).enrol!({ name: 'web-a', pool: 'web' })).identity!;
    const wrongKey = saying(/its SSH host key SHA256:\S+ is not one that is known/);
    const knownHosts = a.host.write('known_hosts', `${a.host.address} ${rsa.public}`);
    await run('ssh-keygen', '-H', '-f', knownHosts);
    const withFile = open({ ssh: { ...ssh, knownHosts } });
    const fixed = (hostKey: string) =>
      open({ ssh, nodes: [{ address: `ssh://${a.host.address}`, pool: 'web', hostKey }] });

    expect(await outcomes(withFile, { ...machine, identities: [stranger, ...machine.identities] })).toEqual(['ready']);
    expect(await outcomes(withFile, machineAt(a.host, stranger))).toEqual([wrongKey]);
    expect(await outcomes(withFile, machineAt(a.host))).toEqual(['ready']);
    expect(await outcomes(open({ ssh }), machineAt(a.host))).toEqual([saying(/no SSH host key is known/)]);
    expect(await outcomes(fixed(rsa.public))).toEqual(['ready']);
    expect(await outcomes(fixed(stranger))).toEqual([wrongKey]);
    expect(await outcomes(open({ ssh: { ...ssh, key: rsa.path } }), machine)).toEqual([saying(/authentication/)]);

    const provisioner = open({ ssh });
    const atOnce = await Promise.all(Array.from({ length: 12 }, () => outcomes(provisioner, machine)));
    expect(atOnce.flat()).toEqual(Array(12).fill('ready'));
    await stop();
  });

  test("over SSH a host whose engine is down gives Docker's own words", async () => {
    const key = await makeSshKey(join(b.host.folder, 'host-key'));
    const down = { ...b, socket: `unix://${b.host.folder}/absent.sock` };
    const sshd = await startSshd(down, { hostKeys: [key.private], authorizedKey });
    expect(await outcomes(open({ ssh }), machineAt(b.host, key.public))).toEqual([saying(/dial-stdio.*absent.sock/)]);
    await sshd.stop();
  });
}
