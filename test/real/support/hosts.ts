import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { eventually } from '../../support/wait.js';

/** Where hosts reach the test process. */
export const HUB_ADDRESS = '10.77.0.254';

const work = process.env.POOLSCALE_REAL_WORK;
if (!work) throw new Error('These tests need namespaces of their own. Run them with: npm run test:real');
const workFolder = work;
const addressesInUse = new Set<string>();
let hostsMade = 0;

export async function run(program: string, ...args: string[]) {
  return (await promisify(execFile)(program, args)).stdout.trim();
}

/** A folder that is removed after the test file. */
export function scratchFolder(name: string) {
  const folder = join(workFolder, name);
  mkdirSync(folder, { recursive: true });
  return folder;
}

export async function isListening(host: string, port: number) {
  const socket = connect({ host, port });
  await once(socket, 'connect').finally(() => socket.destroy());
  return true;
}

export type Daemon = Awaited<ReturnType<typeof startDaemon>>;

/** Starts a program and waits until it is ready. If it ends first, the error has its output. */
export async function startDaemon([program = '', ...args]: string[], log: string, isReady: () => Promise<unknown>) {
  const output = openSync(log, 'a');
  const child = spawn(program, args, { stdio: ['ignore', output, output] });
  closeSync(output);
  await once(child, 'spawn');
  child.unref();
  const hasEnded = () => child.exitCode !== null || child.signalCode !== null;
  await eventually(`${basename(log, '.log')} to start`, () => hasEnded() || isReady());
  if (hasEnded()) throw new Error(`${log} ends with:\n${readFileSync(log, 'utf8').slice(-2000)}`);
  return {
    async stop() {
      child.kill();
      await eventually(`${basename(log, '.log')} to stop`, hasEnded);
    },
  };
}

function takeAddress() {
  const address = Array.from({ length: 253 }, (_, i) => `10.77.0.${i + 1}`).find((one) => !addressesInUse.has(one));
  if (!address) throw new Error('the hub has no free address');
  addressesInUse.add(address);
  return address;
}

export type Host = Awaited<ReturnType<typeof addHost>>;

/** A network namespace on the hub's bridge. As in a cloud, it may get the address of a host that was removed. */
export async function addHost(name: string) {
  const id = `h${++hostsMade}`;
  const address = takeAddress();
  const folder = scratchFolder(id);
  const daemons: Daemon[] = [];
  // The hardware address follows the IP address, so that the hub's ARP cache stays right.
  const mac = `02:00:00:00:00:${Number(address.split('.')[3]).toString(16).padStart(2, '0')}`;
  const ip = (command: string) => run('ip', ...command.split(' '));
  await ip(`netns add ${id}`);
  await ip(`link add ${id} type veth peer name eth0 address ${mac} netns ${id}`);
  await ip(`link set ${id} master hub up`);
  for (const command of ['link set lo up', `address add ${address}/24 dev eth0`, 'link set eth0 up']) {
    await ip(`-n ${id} ${command}`);
  }
  return {
    name,
    address,
    folder,
    /** run.sh removes cgroups with this prefix. */
    cgroup: `/${basename(workFolder)}-${id}`,
    /** Writes a file under the host's folder, and gives its path. */
    write(path: string, content: string) {
      const file = join(folder, path);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, content.endsWith('\n') ? content : `${content}\n`, { mode: 0o600 });
      return file;
    },
    /** Starts a program on the host, under the host's name and with a /run and an /opt of its own. */
    async start(label: string, command: string[], isReady: () => Promise<unknown>) {
      const boot = 'hostname "$0" && mount -t tmpfs none /run && mount -t tmpfs none /opt && exec "$@"';
      // `ip netns exec` would remount /sys and hide the cgroups.
      const enter = ['nsenter', `--net=/run/netns/${id}`, 'unshare', '--mount', '--uts', 'sh', '-c', boot, name];
      const daemon = await startDaemon([...enter, ...command], join(folder, `${label}.log`), isReady);
      daemons.push(daemon);
      return daemon;
    },
    ip: (command: string) => ip(`-n ${id} ${command}`),
    /** Unplugs its cable, or plugs it in again. */
    setConnected: (connected: boolean) => ip(`link set ${id} ${connected ? 'master hub' : 'nomaster'}`),
    async remove() {
      await ip(`link delete ${id}`);
      await Promise.all(daemons.map((daemon) => daemon.stop()));
      await ip(`netns delete ${id}`);
      addressesInUse.delete(address);
    },
  };
}
