// `up` and `down` in this process, against the Hetzner stand-in and a manager that is only an SSH server on loopback.
// test/real/up.test.ts runs the scripts that this one merely answers.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import ssh2, { type ServerChannel } from 'ssh2';
import { onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { wishesFrom } from '../../src/app/up/answers.js';
import { Refusal, Teardown } from '../../src/app/up/down.js';
import type { UpGiven } from '../../src/app/up/flags.js';
import * as scripts from '../../src/app/up/manager-scripts.js';
import { planUp } from '../../src/app/up/plan.js';
import { Project } from '../../src/app/up/project.js';
import { readState } from '../../src/app/up/state.js';
import type { Surroundings } from '../../src/app/up/surroundings.js';
import { bringUp } from '../../src/app/up/up.js';
import { ownershipLabels } from '../../src/model/labels.js';
import { shellWord } from '../../src/util/format.js';
import { Redactor } from '../../src/util/redactor.js';
import { scratchFolder } from '../support/exec.js';
import { startHetzner } from '../support/hetzner/index.js';

export const INSTALLATION = 'shop';
type ScriptName = keyof typeof scripts;

export async function newWorld() {
  const config = join(scratchFolder(), 'poolscale.yaml');
  const hetzner = await startHetzner({ onCreate: async () => ({ publicIp: '127.0.0.1' }) });
  const managerServer = () => hetzner.servers.find(({ labels }) => labels['poolscale-role']);
  const workers = () =>
    hetzner.servers.filter(
      ({ labels }) => labels['poolscale-pool'] && labels['poolscale-installation'] === INSTALLATION,
    );
  const manager = {
    /** Each script that has run, with all that came with it. */
    ran: [] as { script: ScriptName; command: string; input: string }[],
    isReachable: true,
    hostKey: undefined as string | undefined,
    daemonRuns: false,
    /** The named volumes on each worker, or nothing if their engines don't answer. */
    volumes: [] as string[] | undefined,
    hasJoined: true,
    /** Where the ledger says that the workers are. */
    iaas: 'hz',
    /** The error of each failed event. With one, no worker is rented. */
    failures: [] as string[],
    /** Is told of each script, before it runs. `true` keeps it from running. */
    onScript: (): boolean | void => {},
  };

  function answer(script: ScriptName, command: string): unknown {
    const engine = (volumes: string[]) =>
      command.endsWith('/volumes') ? { Volumes: volumes.map((Name) => ({ Name })) } : [];
    if (script === 'START_DAEMON' || script === 'STOP_DAEMON') manager.daemonRuns = script === 'START_DAEMON';
    if (script === 'READY_WORKER' && manager.daemonRuns && workers().length + manager.failures.length === 0) {
      const { networks, firewalls } = managerServer()!;
      hetzner.addServer({ name: 'web-1', labels: ownershipLabels(INSTALLATION, 'web'), networks, firewalls });
    }
    if (script === 'READY_WORKER') return workers()[0]?.name ?? '';
    if (script === 'HAS_SWARM' || script === 'STOP_DAEMON') return 'yes';
    if (script === 'READ_MANAGER') return engine([]);
    if (script === 'READ_WORKER') return manager.volumes && engine(manager.volumes);
    if (script !== 'POOLSCALE') return '';
    if (command.includes(' event list ')) return manager.failures.map((error) => ({ error }));
    return workers().map(({ name }) => ({
      name,
      iaas: manager.iaas,
      origin: 'created',
      joinedAt: manager.hasJoined ? new Date() : undefined,
    }));
  }

  async function execute(command: string, channel: ServerChannel) {
    const [script] = Object.entries(scripts).find(
      ([, one]) => typeof one === 'object' && command.includes(`-c ${shellWord(one.text)} `),
    ) as [ScriptName, unknown];
    // Reading the build would take seconds each time.
    const input = script === 'INSTALL_BUILD' ? '' : await text(channel.iterator({ destroyOnReturn: false }));
    if (manager.onScript()) return;
    manager.ran.push({ script, command, input });
    const output = answer(script, command);
    if (output === undefined) channel.stderr.write('curl: (7) Failed to connect');
    channel.exit(output === undefined ? 7 : 0);
    channel.resume().end(typeof output === 'string' ? output : JSON.stringify(output ?? ''));
  }

  const sshd = createServer({ noDelay: true }, (socket) => {
    const server = managerServer();
    if (server?.status !== 'running' || !manager.isReachable) return void socket.destroy();
    const allowed = hetzner.catalogue.ssh_keys.filter(({ id }) => server.sshKeys.includes(id));
    const hostKeys = [manager.hostKey ?? parse(server.userData!).ssh_keys.ed25519_private];
    new ssh2.Server({ hostKeys }, (client) => {
      client.on('error', () => {});
      client.on('authentication', (login) => {
        const key = login.method === 'publickey' && login.key.data.toString('base64');
        if (key && allowed.some(({ public_key }) => public_key?.includes(key))) login.accept();
        else login.reject();
      });
      client.on('session', (accept) =>
        accept().on('exec', (start, _, { command }) => void execute(command, start()).catch(() => {})),
      );
    }).injectSocket(socket);
  });
  await once(sshd.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(async () => {
    sshd.close();
    await hetzner.close();
  });

  let stopping = new AbortController();
  function surroundings(): Surroundings {
    let skipped = 0;
    stopping = new AbortController();
    return {
      config,
      env: { HCLOUD_TOKEN: hetzner.token, HCLOUD_ENDPOINT: hetzner.url },
      clock: {
        now: () => Date.now() + skipped,
        sleep: (ms, signal) => ((skipped += ms), sleep(1, undefined, { signal })),
      },
      signal: stopping.signal,
      redactor: new Redactor(),
      sshPort: (sshd.address() as AddressInfo).port,
      step: (_, work) => work(),
    };
  }

  async function plan(flags: UpGiven = {}, around = surroundings()) {
    const given = { provisioner: 'swarm', installation: INSTALLATION, ...flags };
    const last = readState(config);
    return planUp(await wishesFrom(given, last), given, last, around);
  }

  return {
    config,
    hetzner,
    manager,
    plan,
    /** Neither command does anything more once it is stopped, so this leaves what a kill would. */
    kill: () => stopping.abort(new Error('killed')),
    async up(flags: UpGiven = {}) {
      const around = surroundings();
      return bringUp(await plan(flags, around), around);
    },
    async down({ force = false, afterAsking = () => {} } = {}) {
      const around = surroundings();
      const project = new Project(INSTALLATION, undefined, around);
      const teardown = new Teardown(project, await project.survey(), readState(config), around);
      const objections = await teardown.objections(force);
      if (objections.length > 0) throw new Refusal(objections);
      afterAsking();
      return teardown.run(force);
    },
  };
}

export type World = Awaited<ReturnType<typeof newWorld>>;
