// A real Nomad server whose clients are played by the test, over the RPC that real ones use. So a node costs nothing, and can
// have any attributes and devices. Nothing runs: an allocation is reported healthy as soon as it is placed.
import { randomUUID } from 'node:crypto';
import { connect } from 'node:net';
import { decodeMultiStream, encode } from '@msgpack/msgpack';
import { eventually } from '../../support/wait.js';
import { addHost, isListening } from './hosts.js';

export const MHZ_PER_CORE = 1000;

export interface ClientSpec {
  pool: string;
  datacenter: string;
  nodeClass: string;
  memoryMb: number;
  cores: number;
  meta: Record<string, string>;
  attributes: Record<string, string>;
  /** Whether each is read-only. */
  volumes: Record<string, boolean>;
  devices: { Vendor: string; Type: string; Name: string; count: number; Attributes?: object }[];
}

export interface ListedAllocation {
  ID: string;
  JobID: string;
  JobType: string;
  TaskGroup: string;
  NodeID: string;
  ClientStatus: string;
  DesiredStatus: string;
}

function nodeOf(ID: string, Name: string, spec: ClientSpec) {
  const Address = '192.0.2.1';
  return {
    ID,
    Name,
    SecretID: randomUUID(),
    Status: 'ready',
    NodePool: spec.pool,
    Datacenter: spec.datacenter,
    NodeClass: spec.nodeClass,
    Meta: spec.meta,
    Attributes: { 'kernel.name': 'linux', 'nomad.version': '1.11.0', 'unique.hostname': Name, ...spec.attributes },
    Drivers: { raw_exec: { Detected: true, Healthy: true } },
    HostVolumes: Object.fromEntries(Object.entries(spec.volumes).map(([name, ReadOnly]) => [name, { ReadOnly }])),
    ReservedResources: {},
    NodeResources: {
      Cpu: { CpuShares: spec.cores * MHZ_PER_CORE, TotalCpuCores: spec.cores },
      Memory: { MemoryMB: spec.memoryMb },
      Disk: { DiskMB: 1e7 },
      Networks: [{ Mode: 'host', Device: 'eth0', IP: Address, CIDR: `${Address}/32`, MBits: 1000 }],
      NodeNetworks: [{ Mode: 'host', Device: 'eth0', Addresses: [{ Family: 'ipv4', Alias: 'default', Address }] }],
      Devices: spec.devices.map(({ count, ...model }) => ({
        ...model,
        Instances: Array.from({ length: count }, (_, index) => ({ ID: `${model.Name}-${index}`, Healthy: true })),
      })),
    },
  };
}

export type Scheduler = Awaited<ReturnType<typeof startScheduler>>;

export async function startScheduler() {
  const host = await addHost('scheduler');
  const config = `
    data_dir  = "${host.folder}/data"
    bind_addr = "${host.address}"
    disable_update_check = true
    consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
    server { enabled = true, bootstrap_expect = 1, num_schedulers = 1, heartbeat_grace = "1h" }`;
  const command = ['nomad', 'agent', `-config=${host.write('nomad.hcl', config)}`];
  await host.start('nomad', command, () => isListening(host.address, 4646));
  const address = `http://${host.address}:4646`;
  const secrets = new Map<string, string>();

  async function call<Reply>(path: string, body?: object, method = body ? 'POST' : 'GET') {
    const reply = await fetch(`${address}/v1/${path}`, { method, body: body && JSON.stringify(body) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${path}: ${text}`);
    return JSON.parse(text || 'null') as Reply;
  }

  async function rpc(ServiceMethod: string, node: string, request: object) {
    const socket = connect({ host: host.address, port: 4647 });
    const body = { Region: 'global', AuthToken: secrets.get(node), ...request };
    // The first byte chooses plain RPC.
    socket.write(Buffer.concat([Buffer.from([1]), encode({ ServiceMethod, Seq: 1 }), encode(body)]));
    // The header of the reply comes once the call has had its effect.
    for await (const header of decodeMultiStream(socket) as AsyncIterable<{ Error: string }>) {
      socket.destroy();
      if (header.Error) throw new Error(`${ServiceMethod}: ${header.Error}`);
      return;
    }
    throw new Error(`${ServiceMethod} got no reply`);
  }

  const allocations = async () =>
    (await call<ListedAllocation[]>('allocations?task_states=false')).filter(({ NodeID }) => secrets.has(NodeID));

  /** Starts and ends allocations as the server asks. Tells whether there was any to do. */
  async function obey() {
    const due = (await allocations()).filter(({ DesiredStatus, ClientStatus }) =>
      DesiredStatus === 'run' ? ClientStatus === 'pending' : ['pending', 'running'].includes(ClientStatus),
    );
    const report = ({ ID, NodeID, DesiredStatus }: ListedAllocation) => ({
      ID,
      NodeID,
      ClientStatus: DesiredStatus === 'run' ? 'running' : 'complete',
      DeploymentStatus: { Healthy: true },
    });
    const nodes = [...new Set(due.map(({ NodeID }) => NodeID))];
    const on = (id: string) => due.filter(({ NodeID }) => NodeID === id);
    await Promise.all(nodes.map((id) => rpc('Node.UpdateAlloc', id, { Alloc: on(id).map(report) })));
    return due.length > 0;
  }

  const jobs = () => call<{ ID: string; JobSummary: { Summary: Record<string, { Queued: number }> } }[]>('jobs');
  const isIdle = async () => (await call<unknown[]>('evaluations?status=pending')).length === 0;

  async function leave(id: string) {
    secrets.delete(id);
    await call(`node/${id}/purge`, {});
  }

  async function join(name: string, spec: ClientSpec) {
    const Node = nodeOf(randomUUID(), name, spec);
    await rpc('Node.Register', Node.ID, { Node });
    secrets.set(Node.ID, Node.SecretID);
    await rpc('Node.UpdateStatus', Node.ID, { NodeID: Node.ID, Status: 'ready' });
    return Node.ID;
  }

  await eventually('a leader with its keys', async () => (await call<unknown[]>('operator/keyring/keys')).length > 0);
  await call('node/pools', { Name: 'web' });
  return {
    address,
    call,
    join,
    leave,
    obey,
    /** Those that Nomad means to run, but for system jobs'. */
    work: async () => (await allocations()).filter((each) => each.DesiredStatus === 'run' && each.JobType !== 'system'),
    /** Waits until the scheduler has had a new try at all that is queued, and has placed no more. */
    async settle() {
      for (let isChanged = true; isChanged;) {
        await eventually('the scheduler to rest', isIdle);
        isChanged = await obey();
        const waiting = (await jobs()).filter(({ JobSummary }) =>
          Object.values(JobSummary.Summary).some((group) => group.Queued),
        );
        for (const { ID } of waiting) await call(`job/${ID}/evaluate`, { JobID: ID });
        await eventually('the scheduler to rest', isIdle);
        isChanged = (await obey()) || isChanged;
      }
    },
    purge: (job: string) => call(`job/${job}?purge=true`, undefined, 'DELETE'),
    async clear() {
      for (const { ID } of await jobs()) await this.purge(ID);
      await this.settle();
      for (const id of [...secrets.keys()]) await leave(id);
      await call('system/gc', {}, 'PUT');
    },
  };
}
