// Machines that really boot: Debian 12 with systemd, cloud-init and sshd, each on a host of the hub.
//
//   const machines = await startMachines({ withDocker: true, downloads: { 'https://get.k3s.io/': script } });
//   const { hetzner, booted } = await startCloud(machines);   // each server boots from its user-data
//   await booted.get(name).untilBooted();                     // 'done' or 'error', as cloud-init ends
//   await booted.get(name).run('docker', 'ps');
//
// A machine's public address is its host's, which the test reaches. Its private one is in 10.0.0.0/16, from 10.0.0.2
// up, on a link of 1450 bytes that only machines share. Call `startMachines` once in a test file.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { eventually } from '../../support/wait.js';
import { type Downloads, startDownloads } from './downloads.js';
import { type Host, HUB_ADDRESS, run } from './hosts.js';

/** The hub's address on the private network, with `joinHub`. */
export const PRIVATE_HUB_ADDRESS = '10.0.0.1';

const IMAGES = join(process.env.POOLSCALE_COMPONENTS ?? '', 'machine');
// As in Hetzner's images, the keys go to root.
const CLOUD_SETTINGS = {
  datasource_list: ['NoCloud'],
  network: { config: 'disabled' },
  growpart: { mode: 'off' },
  resize_rootfs: false,
  locale: false,
  ssh_genkeytypes: ['ed25519'],
  users: [],
  disable_root: false,
};

export interface MachineSettings {
  /** Docker is installed already, which saves most of a boot's time. */
  withDocker?: boolean;
  /** Folders to lay over the root file system, the topmost first. */
  layers?: string[];
  /** Files to add, by their paths on the machine. */
  files?: Record<string, string>;
  privateIp?: string;
  /** It has no private network until `attachNetwork`. */
  lateNetwork?: boolean;
  /** Downloads whose URL matches fail until `setOutage` ends that. The mirror's start with `http:`. */
  outage?: RegExp;
}

interface Options extends MachineSettings {
  downloads?: Downloads;
  /** The test can reach private addresses too. */
  joinHub?: boolean;
}

export type Machine = Awaited<ReturnType<Awaited<ReturnType<typeof startMachines>>['boot']>>;

export async function startMachines({ downloads = {}, joinHub, ...usual }: Options = {}) {
  const ip = (command: string) => run('ip', ...command.split(' '));
  await ip('link add private address 02:00:00:01:00:01 up type bridge');
  if (joinHub) await ip(`address add ${PRIVATE_HUB_ADDRESS}/16 dev private`);
  const standIn = await startDownloads(join(IMAGES, 'mirror'), downloads);
  const privateIps = new Set<string>();
  const freeIp = () => Array.from({ length: 250 }, (_, i) => `10.0.0.${i + 2}`).find((one) => !privateIps.has(one))!;
  /** What the next machines get, one each, over the usual settings. */
  const next: MachineSettings[] = [];

  async function boot(host: Host, userData: string, publicKeys: string[] = []) {
    const { withDocker, layers = [], privateIp = freeIp(), ...settings } = { ...usual, ...next.shift() };
    privateIps.add(privateIp);
    const [id, folder] = [basename(host.folder), join(host.folder, 'machine')];
    const metadata = { 'instance-id': id, 'local-hostname': host.name, 'public-keys': publicKeys };
    const files = {
      ...standIn.files,
      '/etc/cloud/cloud.cfg.d/99-test.cfg': JSON.stringify(CLOUD_SETTINGS),
      '/var/lib/cloud/seed/nocloud/meta-data': JSON.stringify(metadata),
      '/var/lib/cloud/seed/nocloud/user-data': userData,
      ...settings.files,
    };
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, 'upper', path)), { recursive: true });
      writeFileSync(join(folder, 'upper', path), content);
    }

    let isAttached = false;
    async function attachNetwork() {
      // The hardware address follows the IP address, so that the others' ARP caches stay right.
      const bytes = privateIp.split('.').map((part) => Number(part).toString(16).padStart(2, '0'));
      const peer = `name enp7s0 mtu 1450 address 02:01:${bytes.join(':')} netns ${id}`;
      await ip(`link add ${id}p mtu 1450 master private up type veth peer ${peer}`);
      isAttached = true;
      await host.ip(`address add ${privateIp}/16 dev enp7s0`);
      await host.ip('link set enp7s0 up');
    }
    const setOutage = (urls?: RegExp) =>
      void (urls ? standIn.outages.set(host.address, urls) : standIn.outages.delete(host.address));
    setOutage(settings.outage);
    await host.ip(`route add default via ${HUB_ADDRESS}`);
    if (!settings.lateNetwork) await attachNetwork();

    const lower = [...layers, ...(withDocker ? [join(IMAGES, 'docker')] : []), join(IMAGES, 'base')].join(':');
    const initPid = () => readFileSync(join(folder, 'init.pid'), 'utf8').trim();
    // Until it is systemd, that process still has the test's own root, and a command would run there.
    const hasStarted = async () => readFileSync(`/proc/${initPid()}/comm`, 'utf8') === 'systemd\n';
    await host.start(
      'machine',
      ['bash', resolve('test/real/support/machine.sh'), folder, host.cgroup, lower],
      hasStarted,
    );
    const pid = initPid();
    /** Where the test finds one of the machine's files or sockets. */
    const path = (own: string) => `/proc/${pid}/root${own}`;
    const enter = [
      '--all',
      `--target=${pid}`,
      '/usr/bin/env',
      '-i',
      'HOME=/root',
      'PATH=/usr/local/bin:/usr/sbin:/usr/bin',
    ];
    const refusedBefore = standIn.refused.length;

    return {
      host,
      privateIp,
      path,
      attachNetwork,
      setOutage,
      /** The URLs that an outage has refused it. */
      refused: () =>
        standIn.refused.slice(refusedBefore).flatMap(({ address, url }) => (address === host.address ? [url] : [])),
      /** Runs a program on the machine as root, and gives its output. */
      run: (...command: string[]) => run('nsenter', ...enter, ...command),
      /** What the user-data has printed so far. */
      log: () => readFileSync(path('/var/log/cloud-init-output.log'), 'utf8'),
      /** Waits until cloud-init has ended, and tells how. */
      async untilBooted() {
        const read = () => JSON.parse(readFileSync(path('/run/cloud-init/result.json'), 'utf8')).v1.errors as string[];
        return (await eventually(`cloud-init to end on ${host.name}`, read, 280_000)).length > 0 ? 'error' : 'done';
      },
      /** Cuts the power, and discards the disk. */
      async powerOff() {
        process.kill(Number(pid), 'SIGKILL');
        await eventually(`${host.name} to be off`, () => !existsSync(`/proc/${pid}`));
        if (isAttached) await ip(`link delete ${id}p`);
        privateIps.delete(privateIp);
        rmSync(folder, { recursive: true, force: true });
      },
    };
  }

  return {
    boot,
    next,
    beforeDelete: (machine: Awaited<ReturnType<typeof boot>>) => machine.powerOff(),
    privateIpOf: (machine: Awaited<ReturnType<typeof boot>>) => machine.privateIp,
  };
}
