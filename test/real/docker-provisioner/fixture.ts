import { join } from 'node:path';
import { expect } from 'vitest';
import type { KnownMachine } from '../../../src/model/observation.js';
import { createDockerProvisioner } from '../../../src/provision/docker/index.js';
import type { ActionContext, ObserveRequest, Provisioner } from '../../../src/provision/provisioner.js';
import { makeCertificates } from '../../provision/docker/walk-through.js';
import { pluginContext } from '../../support/plugin.js';
import { type Dockerd, mutualTls, startDockerd } from '../support/dockerd.js';
import { addHost, type Host, scratchFolder } from '../support/hosts.js';
import { REGISTRY, type Registry, startRegistry } from '../support/registry.js';
import { makeSshKey, SSH_USER, startSshd } from '../support/sshd.js';

export interface Member extends Dockerd {
  machine: KnownMachine;
}

export const MOVABLE = ['--label', 'poolscale.movable=true'];
/** Healthy once /ready exists, and unhealthy while /sick does. */
export const GATED = [
  ...['--health-cmd', 'test -e /ready -a ! -e /sick', '--health-interval', '300ms'],
  ...['--health-start-period', '5m', '--health-retries', '1'],
];

export let registry: Registry;
export let image: string;
export let tls: ReturnType<typeof makeCertificates>;
export let ssh: { user: string; key: string };
export let authorizedKey: string;
/** Two machines with mutual TLS. Only `a` starts with the image. */
export let a: Member;
export let b: Member;
const opened: Provisioner[] = [];

export function open(section: Record<string, unknown> = {}) {
  const usual = { registries: { [REGISTRY]: registry.login }, steadyFor: '300ms', timeout: '60s' };
  const access = 'ssh' in section || 'insecure' in section ? {} : { tls };
  const provisioner = createDockerProvisioner({ ...usual, ...access, ...section }, pluginContext());
  opened.push(provisioner);
  return provisioner;
}

export function machineAt({ name, address }: Pick<Host, 'name' | 'address'>, identity?: string): KnownMachine {
  const identities = identity ? [identity] : [];
  return { key: name, name, pool: 'web', addresses: { private: address }, labels: {}, identities };
}

export async function startTlsMember(name: string, settings = {}): Promise<Member> {
  const host = await addHost(name);
  const { variables, identity } = await open().enrol!({ name, pool: 'web' });
  const pems = { ca: variables['tls.ca']!, cert: variables['tls.cert']!, key: variables['tls.key']! };
  return {
    ...(await startDockerd(host, { ...mutualTls(host, pems), ...settings })),
    machine: machineAt(host, identity),
  };
}

/** Starts sshd beside an engine with a new enrolment's host key, and gives the machine as SSH would know it. */
export async function enrolOverSsh(engine: Dockerd, otherHostKeys: string[] = []) {
  const { variables, identity } = await open({ ssh }).enrol!({ name: engine.host.name, pool: 'web' });
  const sshd = await startSshd(engine, { hostKeys: [...otherHostKeys, variables['ssh.hostKey']!], authorizedKey });
  return { machine: machineAt(engine.host, identity), stop: sshd.stop };
}

export async function startPair() {
  const folder = scratchFolder('keys');
  tls = makeCertificates(folder);
  const login = await makeSshKey(join(folder, 'login'));
  ssh = { user: SSH_USER, key: login.path };
  authorizedKey = login.public;
  registry = await startRegistry();
  image = await registry.push('shop', '1');
  [a, b] = await Promise.all([startTlsMember('web-a', { labels: ['disk=ssd'] }), startTlsMember('web-b')]);
  await a.pull(image, registry);
}

export async function clearPair() {
  for (const provisioner of opened.splice(0)) await provisioner.close?.();
  await Promise.all([a.removeContainers(), b.removeContainers()]);
}

export async function stopPair() {
  await Promise.all([a.host.remove(), b.host.remove(), registry.stop()]);
}

export async function readNodes(
  provisioner: Provisioner,
  machines = [a.machine, b.machine],
  options: Partial<ObserveRequest> = {},
) {
  const view = await provisioner.observe({ machines, fresh: false, signal: new AbortController().signal, ...options });
  return (await view.read('web')).nodes;
}

/** Runs a movable container on `a`, and gives its id. */
export function runOnA(name: string, ...options: string[]) {
  const network = options.includes('--network') ? [] : ['--network', 'none'];
  return a.docker('run', '--detach', '--name', name, ...MOVABLE, ...network, ...options, image);
}

export function moveOf(unit: string, from: { machine: KnownMachine } = a, to: { machine: KnownMachine } = b) {
  const ref = ({ machine }: typeof from) => ({ id: machine.key, pool: 'web', machine });
  return { unit, from: ref(from), to: ref(to) };
}

/** An action's context. `whenCopied` runs once the copy has started, and the move waits for it. */
export function acting(options: Partial<ActionContext> & { whenCopied?(): Promise<unknown> } = {}) {
  const steps: string[] = [];
  return {
    steps,
    signal: new AbortController().signal,
    fence: async () => {},
    async step(message: string) {
      steps.push(message);
      if (message.startsWith('Started a copy')) await options.whenCopied?.();
    },
    ...options,
  };
}

/** One container named `shop` runs, on that member, and nothing else is left on either. */
export async function expectOnlyOn(member: Member) {
  const other = member === a ? b : a;
  expect([await member.running(), await member.containers(), await other.containers()]).toEqual([
    ['shop'],
    ['shop'],
    [],
  ]);
}
