import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { z } from 'zod';
import { NomadApi } from '../../../src/provision/nomad/api.js';
import { readConfig } from '../../../src/provision/nomad/config.js';
import { codeBlock } from '../../provision/docker/walk-through.js';
import { pluginContext } from '../../support/plugin.js';
import { eventually } from '../../support/wait.js';
import { addHost, isListening, run, type Host } from './hosts.js';

export const NODE_MEMORY_MB = 1024;
export const walkThrough = (heading: string) => codeBlock('start/nomad-on-hetzner.md', heading);
export const DOCUMENTED_POLICY = codeBlock('clusters/nomad.md', 'The ACL policy');

// By default an agent checks for updates, probes cloud metadata addresses, and looks for Consul, Vault and Docker.
const testSettings = (host: Host) => `
disable_update_check = true
consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
plugin "raw_exec" { config { enabled = true } }
acl { token_min_expiration_ttl = "1s" }
client {
  cpu_total_compute = 4000
  memory_total_mb   = ${NODE_MEMORY_MB}
  host_volume "data" { path = "${host.folder}" }
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}`;

/** A job of one group whose task idles. */
export interface JobOptions {
  pool?: string;
  type?: string;
  count?: number;
  memoryMb?: number;
  job?: object;
  group?: object;
  task?: object;
}

interface Listed {
  ID: string;
  Name: string;
  Namespace: string;
  Status: string;
  SchedulingEligibility: string;
  NodeID: string;
  ClientStatus: string;
  DesiredStatus: string;
}

export const WITH_DATA = { Volumes: { data: { Name: 'data', Type: 'host', Source: 'data' } } };

export type TestNomad = Awaited<ReturnType<typeof startNomad>>;

/** One server with TLS and ACLs, from the certificates and config of docs/start/nomad-on-hetzner.md. */
export async function startNomad() {
  const server = await addHost('server');
  const { folder, address } = server;
  const localised = (text: string, host: Host) =>
    text.replaceAll('/etc/nomad.d', host.folder).replaceAll('/opt/nomad', host.folder).replaceAll('10.0.0.2', address);
  const startAgent = (host: Host, config: string) => {
    const files = [host.write('nomad.hcl', localised(config, host)), host.write('test.hcl', testSettings(host))];
    const command = ['nomad', 'agent', ...files.map((file) => `-config=${file}`)];
    return host.start('nomad', command, () => isListening(host.address, 4646));
  };
  execFileSync('sh', ['-ec', walkThrough('2. Make the certificates')], { cwd: folder, stdio: 'pipe' });
  await startAgent(server, walkThrough('3. Start the server'));

  const file = (name: string) => join(folder, name);
  const tls = {
    ca: file('nomad-agent-ca.pem'),
    cert: file('global-cli-nomad.pem'),
    key: file('global-cli-nomad-key.pem'),
  };
  const access = { address: `https://${address}:4646`, tls: { ...tls, serverName: 'server.global.nomad' } };
  const connect = (token?: string) => new NomadApi(readConfig({ ...access, token }, pluginContext()));
  let api = connect();
  const call = async <Reply = Listed[]>(path: string, body?: object, query = {}) =>
    (await api.read({ path, body, query }, z.unknown(), new AbortController().signal)) as Reply;
  const root = await eventually('a leader', () => call<{ SecretID: string }>('acl/bootstrap', {}));
  api.close();
  api = connect(root.SecretID);

  let policiesMade = 0;
  async function newToken(Rules: string, extra = {}) {
    const Name = `policy-${++policiesMade}`;
    await api.send({ path: `acl/policy/${Name}`, body: { Name, Rules } }, new AbortController().signal);
    return (await call<{ SecretID: string }>('acl/token', { Type: 'client', Policies: [Name], ...extra })).SecretID;
  }
  const everywhere = { namespace: '*' };
  const nodes = () => call('nodes');
  const allocations = (job: string) => call(`job/${encodeURIComponent(job)}/allocations`);
  const running = async (job: string) => (await allocations(job)).filter((each) => each.ClientStatus === 'running');
  const queued = async (job: string) =>
    (await call<{ Summary: { app: { Queued: number } } }>(`job/${job}/summary`)).Summary.app.Queued;
  const flags = [`-address=${access.address}`, `-token=${root.SecretID}`, '-tls-server-name=server.global.nomad'];
  flags.push(`-ca-cert=${tls.ca}`, `-client-cert=${tls.cert}`, `-client-key=${tls.key}`);
  const purge = (job: string, namespace = 'default') =>
    run('nomad', 'job', 'stop', ...flags, '-detach', '-purge', '-yes', `-namespace=${namespace}`, job);

  return {
    server,
    access,
    tls,
    /** With the documented policy alone. */
    token: await newToken(DOCUMENTED_POLICY),
    newToken,
    call,
    nodes,
    allocations,
    running,
    queued,
    purge,
    /** For a call whose reply has no body. */
    send: (path: string, body: object) => api.send({ path, body }, new AbortController().signal),
    nodesRunning: async (job: string) => (await running(job)).map(({ NodeID }) => NodeID).sort(),
    untilRunning: (job: string, count = 1) =>
      eventually(`${count} of ${job} to run`, async () => (await running(job)).length === count),
    untilQueued: (job: string) => eventually(`${job} to wait`, () => queued(job)),
    setEligible: (id: string, eligible: boolean) =>
      call(`node/${id}/eligibility`, { Eligibility: eligible ? 'eligible' : 'ineligible' }),
    /** The walk-through's user-data, as poolscale would fill it in for a pool. */
    userData: (pool: string): string =>
      parse(walkThrough('The rule by hand'))
        .templates[0].userData.replace('"web"', `"${pool}"`)
        .replace(/\{\{secrets\.(\w+)\}\}/g, (_: string, name: string) =>
          readFileSync(file(parse(walkThrough('The config by hand')).secrets[name].file), 'utf8'),
        ),
    /** Writes the cloud-config's files and starts a client on them. Gives the id of its node, once that is ready. */
    async boot(host: Host, userData: string) {
      let config = '';
      for (const { path, encoding, content } of parse(userData).write_files) {
        if (encoding === 'b64') host.write(path.replace('/etc/nomad.d/', ''), atob(content));
        else config = content;
      }
      // What the user-data's script would add.
      await startAgent(
        host,
        `${config}bind_addr = "${host.address}"\n`.replace('client {', '$&\nnetwork_interface = "eth0"'),
      );
      const isReady = ({ Name, Status }: Listed) => Name === host.name && Status === 'ready';
      return (await eventually(`${host.name} to be ready`, async () => (await nodes()).find(isReady))).ID;
    },
    async submit(ID: string, { pool = 'web', type = 'service', count = 1, memoryMb = 32, ...more }: JobOptions = {}) {
      const task = {
        Name: 'idle',
        Driver: 'raw_exec',
        Config: { command: '/bin/sleep', args: ['3600'] },
        Resources: { CPU: 100, MemoryMB: memoryMb },
        LogConfig: { Disabled: true },
        ...more.task,
      };
      const quick = { MinHealthyTime: 1e8 };
      const pace = type === 'service' && { Update: quick, Migrate: quick };
      const group = { Name: 'app', Count: count, Tasks: [task], ...pace, ...more.group };
      await call('jobs', { Job: { ID, Type: type, NodePool: pool, TaskGroups: [group], ...more.job } });
    },
    async purgeJobs() {
      await Promise.all((await call('jobs', undefined, everywhere)).map(({ ID, Namespace }) => purge(ID, Namespace)));
    },
    stop: () => api.close(),
  };
}
