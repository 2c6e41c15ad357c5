import { z } from 'zod';

// The parts of Nomad's replies that poolscale reads. Go writes an empty list or map as null.

export const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.preprocess((value) => value ?? [], z.array(item));
export const mapOf = <T>(item: z.ZodType<T>): z.ZodType<Record<string, T>> =>
  z.preprocess((value) => value ?? {}, z.record(z.string(), item));

const texts = mapOf(z.string());
const figure = z.number().default(0);
const constraint = z.object({ LTarget: z.string(), Operand: z.string(), RTarget: z.string() });
const port = z.object({ Value: figure, HostNetwork: z.string().optional() });
const network = z.object({ Mode: z.string().optional(), ReservedPorts: listOf(port), DynamicPorts: listOf(port) });

const deviceRequest = z.object({ Name: z.string(), Count: z.number(), Constraints: listOf(constraint) });
const volume = z.object({
  Type: z.string(),
  Source: z.string(),
  ReadOnly: z.boolean().optional(),
  AccessMode: z.string().optional(),
  PerAlloc: z.boolean().optional(),
  Sticky: z.boolean().optional(),
});

const task = z.object({
  Driver: z.string(),
  Config: mapOf(z.unknown()),
  Meta: texts,
  Constraints: listOf(constraint),
  Lifecycle: z.object({ Hook: z.string(), Sidecar: z.boolean() }).nullish(),
  Resources: z.object({
    CPU: z.number(),
    Cores: figure,
    MemoryMB: z.number(),
    SecretsMB: figure,
    Networks: listOf(network),
    Devices: listOf(deviceRequest),
  }),
});

const group = z.object({
  Name: z.string(),
  Count: z.number(),
  Meta: texts,
  Constraints: listOf(constraint),
  Networks: listOf(network),
  Volumes: mapOf(volume),
  EphemeralDisk: z.object({ Sticky: z.boolean(), Migrate: z.boolean() }).nullish(),
  /** Times are in nanoseconds. */
  Migrate: z.object({ MaxParallel: z.number(), MinHealthyTime: figure, HealthyDeadline: figure }).nullish(),
  Scaling: z.object({ Min: z.number(), Max: z.number(), Enabled: z.boolean() }).nullish(),
  Tasks: z.array(task),
});

export const jobReply = z.object({
  ID: z.string(),
  Namespace: z.string(),
  Type: z.string(),
  Stop: z.boolean(),
  CreateIndex: z.number(),
  JobModifyIndex: z.number(),
  Version: z.number(),
  NodePool: z.string(),
  Datacenters: listOf(z.string()),
  Meta: texts,
  Constraints: listOf(constraint),
  TaskGroups: z.array(group),
});

export const jobEntry = jobReply.pick({ ID: true, Namespace: true, Type: true, JobModifyIndex: true }).extend({
  JobSummary: z.object({ Summary: mapOf(z.object({ Queued: z.number() })) }),
});

export const allocationEntry = z.object({
  ID: z.string(),
  Name: z.string(),
  Namespace: z.string(),
  NodeID: z.string(),
  JobID: z.string(),
  JobVersion: z.number(),
  TaskGroup: z.string(),
  DesiredStatus: z.string(),
  ClientStatus: z.string(),
  NextAllocation: z.string().optional(),
  /** `Healthy` is set once, soon after a service's allocation starts. */
  DeploymentStatus: z.object({ Healthy: z.boolean().nullish() }).nullish(),
  /** In nanoseconds. */
  CreateTime: figure,
  CreateIndex: z.number(),
});

export const JOB_REPLIES = { job: jobReply, allocation: z.object({ Job: jobReply }).transform(({ Job }) => Job) };

const counts = mapOf(z.number());

export const evaluationEntry = z.object({
  Namespace: z.string(),
  JobID: z.string(),
  Status: z.string(),
  QuotaLimitReached: z.string().optional(),
  FailedTGAllocs: mapOf(z.object({ DimensionExhausted: counts, ConstraintFiltered: counts })),
});

export const nodeEntry = z.object({ ID: z.string(), CreateIndex: z.number(), ModifyIndex: z.number() });

const cpu = z.object({ CpuShares: z.number(), TotalCpuCores: figure });
const memory = z.object({ MemoryMB: z.number() });
/** One of its four values is set. */
const attribute = z.object({
  Int: z.number().nullish(),
  Float: z.number().nullish(),
  String: z.string().nullish(),
  Bool: z.boolean().nullish(),
  Unit: z.string().nullish(),
});
/** A node's devices of one model. */
const devices = z.object({
  Vendor: z.string(),
  Type: z.string(),
  Name: z.string(),
  Attributes: mapOf(attribute),
  Instances: listOf(z.object({ ID: z.string(), Healthy: z.boolean() })),
});

export const nodeReply = nodeEntry.extend({
  Name: z.string(),
  NodePool: z.string(),
  NodeClass: z.string(),
  Datacenter: z.string(),
  HTTPAddr: z.string(),
  Status: z.string(),
  SchedulingEligibility: z.string(),
  DrainStrategy: z.object({}).nullish(),
  LastDrain: z.object({ Meta: texts }).nullish(),
  /** The latest few, oldest first. */
  Events: listOf(z.object({ Message: z.string() })),
  Attributes: texts,
  Meta: texts,
  Drivers: mapOf(z.object({ Detected: z.boolean(), Healthy: z.boolean() })),
  /** Only a dynamic one has an id. */
  HostVolumes: mapOf(z.object({ ID: z.string().optional(), ReadOnly: z.boolean().optional() })),
  NodeMaxAllocs: figure,
  NodeResources: z.object({
    Cpu: cpu,
    Memory: memory,
    Devices: listOf(devices),
  }),
  ReservedResources: z
    .object({ Cpu: cpu, Memory: memory, Networks: z.object({ ReservedHostPorts: z.string() }) })
    .nullish(),
});

export const membersReply = z.object({ Members: listOf(z.object({ Addr: z.string(), Tags: texts })) });
export const named = z.object({ Name: z.string() });
export const policyReply = z.object({ RulesJSON: z.object({ Namespaces: listOf(named) }).nullish() });
export const tokenReply = z.object({ ExpirationTime: z.string().nullish() });

export type Constraint = z.output<typeof constraint>;
export type DeviceRequest = z.output<typeof deviceRequest>;
export type Devices = z.output<typeof devices>;
export type Volume = z.output<typeof volume>;
export type Task = z.output<typeof task>;
export type Group = z.output<typeof group>;
export type Job = z.output<typeof jobReply>;
export type JobEntry = z.output<typeof jobEntry>;
export type Allocation = z.output<typeof allocationEntry>;
export type Evaluation = z.output<typeof evaluationEntry>;
export type NodeEntry = z.output<typeof nodeEntry>;
export type NomadNode = z.output<typeof nodeReply>;

/** A task group, in one version of its job. */
export interface Spec {
  job: Job;
  group: Group;
}

/** An allocation, with the version of its job that it runs. */
export interface Placed extends Allocation, Spec {}

/** The allocations of one group for which Nomad has found no node. */
export interface Queue extends Spec {
  count: number;
  /** What Nomad found wrong with the nodes when it last tried. */
  because?: string;
}

export interface NomadState {
  nodes: NomadNode[];
  /** Ended ones too, until Nomad collects them. */
  allocations: Placed[];
  /** The latest version of each service and system job, and of each other job that has allocations, by `jobKey`. */
  jobs: Map<string, Job>;
  queues: Queue[];
  pools: string[];
  /** The servers' IP addresses. */
  servers: string[];
  /** Those that gossip knows of. Autopilot soon takes a dead server out of `servers`, and it stays here. */
  recentServers: string[];
}

/** The built-in pool that spans all others. */
export const ALL_POOLS = 'all';

/** A namespace's name has no slash, so no two jobs share a key. */
export function jobKey(namespace: string, id: string): string {
  return `${namespace}/${id}`;
}

export function groupKey({ job, group }: Spec): string {
  return `${jobKey(job.Namespace, job.ID)}.${group.Name}`;
}

/** A name as people write it, with its namespace unless that is the default. */
export function shownName({ Namespace }: Job, name: string): string {
  return Namespace === 'default' ? name : `${Namespace}/${name}`;
}

/** What a group's units have as their `app`, and its name as a service. */
export function appOf({ job, group }: Spec): string {
  return shownName(job, `${job.ID}.${group.Name}`);
}

/** The groups of each job's latest version. */
export function groupsOf({ jobs }: NomadState): Spec[] {
  return [...jobs.values()].flatMap((job) => job.TaskGroups.map((group) => ({ job, group })));
}

export function latestJob({ jobs }: NomadState, { job }: Spec): Job | undefined {
  return jobs.get(jobKey(job.Namespace, job.ID));
}

export function isDaemon({ job }: Spec): boolean {
  return job.Type === 'system';
}

export function hasEnded({ ClientStatus }: Allocation): boolean {
  return ['complete', 'failed', 'lost'].includes(ClientStatus);
}

/** It runs, or Nomad means it to. */
export function isLive(allocation: Allocation): boolean {
  return allocation.DesiredStatus === 'run' && !hasEnded(allocation);
}

export function isRunning(allocation: Allocation): boolean {
  return isLive(allocation) && allocation.ClientStatus === 'running';
}

/** A queued allocation has no id yet, so those of a group are numbered. The number lasts for as long as that many wait. */
export function waitingIn(queue: Queue): { id: string; name: string }[] {
  const name = appOf(queue);
  return Array.from({ length: queue.count }, (_, i) => ({
    id: `${groupKey(queue)}#${i + 1}`,
    name: `${name} (queued ${i + 1})`,
  }));
}

export function hostOf(addressAndPort: string): string {
  return addressAndPort.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
}
