import { z } from 'zod';

// The parts of the Engine API's replies that poolscale reads. Go leaves out an empty value, or writes it as null.

const labels = z.record(z.string(), z.string()).nullish();
const text = z.string().optional();
const figure = z.number().optional();
const version = z.object({ Index: z.number() });
const platform = z.object({ Architecture: text, OS: text });

const resources = z.object({
  NanoCPUs: figure,
  MemoryBytes: figure,
  GenericResources: z
    .array(
      z.object({
        NamedResourceSpec: z.object({ Kind: z.string() }).optional(),
        DiscreteResourceSpec: z.object({ Kind: z.string(), Value: figure }).optional(),
      }),
    )
    .nullish(),
});

const mount = z.object({
  Type: text,
  Source: text,
  Target: text,
  ReadOnly: z.boolean().optional(),
  VolumeOptions: z.object({ DriverConfig: z.object({ Name: text, Options: labels }).nullish() }).nullish(),
});

const placement = z.object({
  Constraints: z.array(z.string()).nullish(),
  Platforms: z.array(platform).nullish(),
  MaxReplicas: figure,
});

const taskSpec = z.object({
  ContainerSpec: z.object({ Labels: labels, Mounts: z.array(mount).nullish() }).nullish(),
  Resources: z.object({ Limits: resources.nullish(), Reservations: resources.nullish() }).nullish(),
  RestartPolicy: z.object({ Condition: text, MaxAttempts: figure, Window: figure }).nullish(),
  Placement: placement.nullish(),
  ForceUpdate: figure,
});

export const nodeReply = z.object({
  ID: z.string(),
  Version: version,
  CreatedAt: z.string(),
  // An update sends the whole spec back.
  Spec: z.looseObject({ Labels: labels, Role: z.string(), Availability: z.string() }),
  Description: z
    .object({
      Hostname: text,
      Platform: platform.optional(),
      Resources: resources.optional(),
      Engine: z.object({ Labels: labels }).optional(),
    })
    .optional(),
  Status: z.object({ State: z.string(), Message: text, Addr: text }),
  ManagerStatus: z.object({ Reachability: text }).nullish(),
});

export const serviceReply = z.object({
  ID: z.string(),
  Version: version,
  UpdatedAt: z.string(),
  Spec: z.object({
    Name: z.string(),
    Labels: labels,
    TaskTemplate: taskSpec,
    Mode: z.object({
      Replicated: z.object({ Replicas: figure }).optional(),
      Global: z.object({}).optional(),
      ReplicatedJob: z.object({}).optional(),
      GlobalJob: z.object({}).optional(),
    }),
    EndpointSpec: z
      .object({ Ports: z.array(z.object({ Protocol: text, PublishedPort: figure, PublishMode: text })).nullish() })
      .nullish(),
    UpdateConfig: z.object({ Order: text }).nullish(),
  }),
  UpdateStatus: z.object({ State: text, StartedAt: text, Message: text }).nullish(),
});

/** A service with every field of its spec, to be sent back in an update. */
export const wholeServiceReply = z.object({
  ID: z.string(),
  Version: version,
  Spec: z.looseObject({
    Name: z.string(),
    Labels: labels,
    TaskTemplate: z.looseObject({ ForceUpdate: figure }),
    Mode: z.looseObject({ Replicated: z.unknown().optional() }),
  }),
});

export const taskReply = z.object({
  ID: z.string(),
  CreatedAt: z.string(),
  ServiceID: z.string(),
  NodeID: text,
  Slot: figure,
  DesiredState: z.string(),
  Spec: taskSpec,
  Status: z.object({ State: z.string(), Err: text, ContainerStatus: z.object({ ContainerID: text }).nullish() }),
  NetworksAttachments: z
    .array(z.object({ Network: z.object({ DriverState: z.object({ Name: text }).optional() }) }))
    .nullish(),
});

export type SwarmNode = z.output<typeof nodeReply>;
export type Service = z.output<typeof serviceReply>;
export type WholeService = z.output<typeof wholeServiceReply>;
export type Task = z.output<typeof taskReply>;
export type TaskSpec = z.output<typeof taskSpec>;
export type Mount = z.output<typeof mount>;
export type Placement = z.output<typeof placement>;
export type SwarmResources = z.output<typeof resources>;

export interface SwarmState {
  nodes: SwarmNode[];
  /** By id. */
  services: Map<string, Service>;
  /** With the history that Swarm keeps. */
  tasks: Task[];
}

/** On a node that poolscale has closed: its availability before, which may be an operator's `pause`. */
export const CLOSED_FROM = 'poolscale.closed-from';

const ENDED = new Set(['complete', 'shutdown', 'failed', 'rejected', 'remove', 'orphaned']);
/** A replacement is held at `ready` until the old task has stopped, and a job's task aims at `complete`. */
const WANTED = new Set(['ready', 'running', 'complete']);

/** One that is being promoted or demoted counts. */
export function isManager({ Spec, ManagerStatus }: SwarmNode): boolean {
  return Spec.Role === 'manager' || Boolean(ManagerStatus);
}

export function hasEnded({ Status }: Task): boolean {
  return ENDED.has(Status.State);
}

/** It runs, or Swarm means it to. */
export function isLive(task: Task): boolean {
  return WANTED.has(task.DesiredState) && !hasEnded(task);
}

export function isRunning(task: Task): boolean {
  return isLive(task) && task.Status.State === 'running';
}

/** Every task is `pending` for a moment. The scheduler writes the error once it has tried and found no node. */
export function isWaiting(task: Task): boolean {
  const { State, Err = '' } = task.Status;
  return isLive(task) && !task.NodeID && State === 'pending' && Err.startsWith('no suitable node');
}

export function containerOf({ Status }: Task): string {
  return Status.ContainerStatus?.ContainerID ?? '';
}

/** What a task shares with the one that replaces it. */
export function slotOf({ ServiceID, Slot, NodeID }: Task): string {
  return `${ServiceID}.${Slot ?? NodeID}`;
}

/** As `docker service ps` shows it. */
export function taskName({ ServiceID, Slot, NodeID }: Task, service: Service | undefined): string {
  return `${service?.Spec.Name ?? ServiceID}.${Slot ?? NodeID}`;
}

export function isDaemon(service: Service | undefined): boolean {
  return service?.Spec.Mode.Global !== undefined;
}

/** Whether the service or its containers have the label `poolscale.NAME=true`. */
export function hasFlag(
  name: 'disposable' | 'rebalance' | 'stop-first',
  spec: TaskSpec,
  service: Service | undefined,
): boolean {
  const key = `poolscale.${name}`;
  return (service?.Spec.Labels?.[key] ?? spec.ContainerSpec?.Labels?.[key]) === 'true';
}
