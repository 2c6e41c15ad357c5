import type { KnownMachine } from '../../../src/model/observation.js';
import {
  allocationEntry,
  type Job,
  jobKey,
  jobReply,
  nodeReply,
  type NomadState,
} from '../../../src/provision/nomad/state.js';
import { viewOf, type ViewSettings } from '../../../src/provision/nomad/view.js';

export const MIB = 2 ** 20;

export function node(ID: string, changes: object = {}) {
  return nodeReply.parse({
    ID,
    Name: ID,
    CreateIndex: 1,
    ModifyIndex: 1,
    NodePool: 'web',
    NodeClass: '',
    Datacenter: 'dc1',
    HTTPAddr: '192.0.2.1:4646',
    Status: 'ready',
    SchedulingEligibility: 'eligible',
    Drivers: { docker: { Detected: true, Healthy: true } },
    ...sized(5000, 2),
    ...changes,
  });
}

export const [OPENED, CORDONED, DRAINED] = [
  'Node marked as eligible for scheduling',
  'Node marked as ineligible for scheduling',
  'Node drain strategy set',
];

/** The fields of a node that these events have left ineligible. `message` is that of its last drain. */
export const closedBy = (events: string[], message?: string) => ({
  SchedulingEligibility: 'ineligible',
  Events: ['Node registered', ...events].map((Message) => ({ Message })),
  LastDrain: events.includes(DRAINED) ? { Meta: message ? { message } : null } : null,
});

export const sized = (CpuShares: number, TotalCpuCores: number, Devices: object[] = []) => ({
  NodeResources: { Cpu: { CpuShares, TotalCpuCores }, Memory: { MemoryMB: 4096 }, Devices },
});

export const gpus = (Name: string, ...healthy: boolean[]) => ({
  Vendor: 'nvidia',
  Type: 'gpu',
  Name,
  Instances: healthy.map((Healthy, index) => ({ ID: `${index}`, Healthy })),
});

export const task = (changes: object = {}) => ({
  Driver: 'docker',
  Resources: { CPU: 500, MemoryMB: 256 },
  ...changes,
});

export function job(ID: string, group: object = {}, changes: object = {}) {
  return jobReply.parse({
    ID,
    Namespace: 'default',
    Type: 'service',
    Stop: false,
    CreateIndex: 10,
    JobModifyIndex: 10,
    Version: 0,
    NodePool: 'web',
    TaskGroups: [{ Name: 'app', Count: 2, Tasks: [task()], ...group }],
    ...changes,
  });
}

let allocationsMade = 0;

export function allocation(of: Job, NodeID: string, changes: object = {}) {
  const entry = allocationEntry.parse({
    ID: `alloc-${++allocationsMade}`,
    Name: `${of.ID}.app[0]`,
    Namespace: of.Namespace,
    NodeID,
    JobID: of.ID,
    JobVersion: of.Version,
    TaskGroup: 'app',
    DesiredStatus: 'run',
    ClientStatus: 'running',
    DeploymentStatus: { Healthy: true },
    CreateIndex: 20,
    ...changes,
  });
  return { ...entry, job: of, group: of.TaskGroups[0]! };
}

export const queue = (of: Job, count = 1) => ({ job: of, group: of.TaskGroups[0]!, count });

/** The jobs of the allocations and queues are the latest, unless `jobs` has others. */
export function state(parts: Partial<Omit<NomadState, 'jobs'>> & { jobs?: Job[] }): NomadState {
  const { nodes = [node('a')], allocations = [], queues = [], pools = [], servers = [], recentServers = [] } = parts;
  const jobs = [...[...allocations, ...queues].map((each) => each.job), ...(parts.jobs ?? [])];
  const latest = new Map(jobs.map((each) => [jobKey(each.Namespace, each.ID), each]));
  return { nodes, allocations, queues, pools, servers, recentServers, jobs: latest };
}

export const view = (parts: Parameters<typeof state>[0], settings: ViewSettings = {}, machines: KnownMachine[] = []) =>
  viewOf({ state: state(parts) }, machines, settings, () => Promise.resolve(() => undefined));

/** The unit that a job makes on a lone node. */
export async function unitOf(of: Job, parts: Parameters<typeof state>[0] = {}) {
  return (await view({ allocations: [allocation(of, 'a')], ...parts }).read('web')).nodes[0]?.units?.[0];
}
