import type { KnownMachine, ObservedNode } from '../model/observation.js';
import type { Labels, ObservedService, Reason, Unit, Used } from '../model/snapshot.js';
import type { Finding } from '../plugin/plugin.js';

/** A drain has left a unit without a place. */
export class StrandedError extends Error {
  override name = 'StrandedError';
}

export interface PoolObservation {
  nodes: ObservedNode[];
  pending: Unit[];
  /** Labels that every new node of the pool gets. */
  newNodeLabels?: Labels;
  /** The daemons that a new node runs if it admits them, where the cluster can tell that without a node. */
  daemons?: Unit[];
  /** What is wrong in the workload and needs an operator. The plan repeats it. */
  notices?: Reason[];
}

/** A node that is in another pool, or in none. */
export interface Neighbour {
  node: ObservedNode;
  pool?: string;
}

/** One reading of a cluster. Pools are read apart, so that a slow host delays only its own pool. */
export interface ClusterView {
  /** The pools that the cluster itself knows of. */
  pools: string[];
  /** Pending units that are tied to no pool, and so are in no pool's `pending`. The scaler gives each to one pool. */
  unassigned?: Unit[];
  /** How far behind the cluster this view may be, where it comes from a cache. */
  lagMs?: number;
  /** Rejects if the pool could not be read. A pool that the cluster doesn't know is empty. */
  read(pool: string): Promise<PoolObservation>;
  /** Where rules between units reach beyond a pool. One that is to take no unit of the pool has `maxUnits: 0`. */
  neighbours?(pool: string): Neighbour[];
  /** The services that the pool's rule may name, global ones included. Asked only where the rule names some. */
  services?(pool: string): Promise<ObservedService[]>;
}

export interface ObserveRequest {
  /** This provisioner's machines, of every pool. */
  machines: KnownMachine[];
  /** Bypass any cache: a decision or a removal depends on it. */
  fresh: boolean;
  /** The caller wants only the nodes of the machines with these keys; others may be left out. */
  only?: string[];
  /** The labels that the rules' templates would give new nodes. */
  templateLabels?: () => Labels[];
  signal: AbortSignal;
}

export interface MeasureRequest {
  /** As they were last observed, of any of this provisioner's pools. */
  nodes: ObservedNode[];
  machines: KnownMachine[];
  signal: AbortSignal;
}

/** What units use at one moment. */
export interface Measurement {
  /** By the unit's id. A unit or a figure that could not be read, or is stale, is left out. */
  used: Map<string, Used>;
  /** Why readings are missing, each a sentence with its fix. */
  problems: string[];
}

export interface ScaleRequest {
  pool: string;
  /** As it was read when the plan was made. */
  service: ObservedService;
  replicas: number;
}

/** A node to act on. */
export interface NodeRef {
  id: string;
  pool: string;
  machine?: KnownMachine;
  /** For `restore`: a cordon that it has now is not poolscale's, unless it bears poolscale's mark. */
  keepCordon?: boolean;
  /** For `drain`: the rule accepts that a service's last copy stops before its replacement runs. */
  allowDowntime?: boolean;
}

export interface UnitMove {
  unit: string;
  from: NodeRef;
  to: NodeRef;
}

export interface ActionContext {
  /** Aborts on a cancel, a time limit, a shutdown or a lost lease. */
  signal: AbortSignal;
  /** Adds a line to the event. It never rejects. */
  step(message: string): Promise<void>;
  /** Rejects unless this process still holds the event. Await it just before a call that can't be taken back. */
  fence(): Promise<void>;
  /** For a node that is leaving, why; for one that is restored, why it stays after all. A clause. */
  because?: string;
  /** In a drain: tells of each unit that has been moved as planned. It never rejects but for an interruption. */
  moved?(move: UnitMove): Promise<void>;
}

/** What a pass has made of one pool, for the cluster's own users to see. */
export interface Bulletin {
  pool: string;
  /** The machines that are on their way, each with the ids of the waiting units that it is for. */
  rented: { name: string; metadata: Labels; units: string[] }[];
  /** Waiting units that get no node. A cause keeps its `code`, while the figures in its `message` may change. */
  denied: { code: string; message: string; units: string[] }[];
  /** By a node's id, whether it goes if the present surplus lasts. Those that are on their way out are left out. */
  surplus: Map<string, boolean>;
}

/** How a new machine proves who it is. */
export interface Enrolment {
  /** Values for its user-data, keyed as in `{{poolscale.KEY}}`. They are secrets. */
  variables: Record<string, string>;
  /** The public half, which the ledger keeps. */
  identity?: string;
}

/**
 * Reports the nodes and units of one cluster, empties a node and forgets it.
 *
 * Every action is safe to repeat, since the holder of an event can die at any point, and every request has a time limit.
 */
export interface Provisioner {
  observe(request: ObserveRequest): Promise<ClusterView>;
  /**
   * Keeps a cache for `observe` from now until the signal aborts, and calls `wake` when work starts to wait. Only the
   * daemon calls it. A cache that is out of date is never served: `observe` lists instead, or rejects with the cause.
   */
  watch?(wake: () => void, signal: AbortSignal): void;
  /** Called before each attempt to create a machine. */
  enrol?(machine: { name: string; pool: string }): Promise<Enrolment>;
  /** The end of cloud-init's log on a machine that did not join. Present where machines are reached by SSH. */
  readBootLog?(machine: KnownMachine, signal: AbortSignal): Promise<string>;
  /** Gives a node that has just joined its pool's label and its machine's `labels`, where it can't do so itself. */
  admit?(node: NodeRef, context: ActionContext): Promise<void>;
  /** Closes a node to new work, after which `observe` reports it `cordoned`. Absent where nothing places work. */
  cordon?(node: NodeRef, context: ActionContext): Promise<void>;
  /**
   * Called for a machine that is about to be destroyed and whose node `observe` does not show. Where the cluster allows
   * it, makes sure that the node takes no work should it join, or be there after all. Resolves to true if a look-up by
   * name finds it there and alive. Rejects only where a later try may succeed, since the machine is kept until then.
   * `forget` takes away whatever this leaves in the cluster.
   */
  shutOut?(node: NodeRef, context: ActionContext): Promise<boolean>;
  /**
   * Resolves once the node's units run elsewhere. A scheduler may choose other places than `moves` has; if a unit ends
   * up waiting instead, this rejects with a `StrandedError` that names it, and the scaler restores the node.
   */
  drain(node: NodeRef, moves: UnitMove[], context: ActionContext): Promise<void>;
  /** Undoes `cordon` and stops a drain. */
  restore(node: NodeRef, context: ActionContext): Promise<void>;
  /** Takes the node of a machine that is gone out of the cluster. A node that is not there is no error. */
  forget(node: NodeRef, context: ActionContext): Promise<void>;
  /** Moves one unit to even out the load. A failure leaves it running where it was. Absent where that can't be done. */
  move?(move: UnitMove, context: ActionContext): Promise<void>;
  /** Finishes or undoes a move that an interrupted event may have begun. One that is done or not begun is left alone. */
  settleMove?(move: UnitMove, context: ActionContext): Promise<void>;
  /**
   * Takes one sample, with a bounded number of requests at a time. CPU is the mean since the previous call; without
   * one, this looks twice. Absent where nothing is measured, or where `observe` reports each unit's `used` itself.
   */
  measure?(request: MeasureRequest): Promise<Measurement>;
  /** Sets a service's count. Resolves to false, with nothing changed, if the service is no longer as it was read. */
  scale?(request: ScaleRequest, context: ActionContext): Promise<boolean>;
  /**
   * Is told of each pool that a pass has read, changed or not, and never of a preview. It returns at once and writes
   * what is new in the background, which `close` waits a moment for. No decision rests on it.
   */
  announce?(bulletin: Bulletin): void;
  /** Why a rule with `targetUsage` can't work here, as a clause with its fix. */
  readonly refusesUsage?: string;
  /** Tries the connection and the rights. Changes nothing. */
  check(signal: AbortSignal): Promise<Finding[]>;
  /** Lets go of connections, so that the process can exit. */
  close?(): Promise<void>;
}
