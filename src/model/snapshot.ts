import type { Rule, Taint } from './rule.js';

export type Labels = Record<string, string>;
export type Resources = Record<string, number>;
/** An ISO 8601 time. A snapshot in memory has the same shape as in a file. */
export type Timestamp = string;

/** A test of one node label. */
export interface Requirement {
  key: string;
  /** `IfSet` passes an absent label, and otherwise applies `values`: one of Nomad's operators, and its operand. */
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist' | 'Gt' | 'Lt' | 'IfSet';
  values?: string[];
}

/** Matches a taint. An absent part matches anything. */
export interface Toleration {
  key?: string;
  value?: string;
  effect?: string;
}

/** A container, task, pod or allocation. */
export interface Unit {
  id: string;
  /** What people call it, where the id is opaque. */
  name?: string;
  /** Units of one app are spread over nodes. */
  app?: string;
  memory?: number;
  cpu?: number;
  resources?: Resources;
  /** Labels that its node must have. */
  selector?: Labels;
  /** Alternatives: its node must meet every requirement of at least one. */
  affinity?: Requirement[][];
  tolerations?: Toleration[];
  /** What it holds on its node, such as `port:80/tcp`, each with the most units that may hold it there (often 1). */
  claims?: Record<string, number>;
  /** Never moved, and keeps its node. */
  pinned?: boolean;
  /** Why it is pinned, as a phrase: "has the local volume pgdata". */
  pinnedBecause?: string;
  /** Has data that would be lost with its node. */
  localData?: boolean;
  /** Overhead that runs on every node. */
  daemon?: boolean;
  /** `false` where it may move only in a drain. */
  rebalance?: boolean;
  /** With `rebalance: false`: it stays only for want of an emptier node. */
  movesToNewNode?: boolean;
  /** The node that a running action is moving it to. */
  movingTo?: string;
  /** New nodes that were rented for this pending unit and had room, yet did not get it. */
  refusedBy?: string[];
  /** The templates, by index, that it may not rent for now. Where this is given, `refusedBy` alone stops no growth. */
  barredFrom?: number[];
  /** What was wrong with the last machine that was rented for it, as a clause. */
  refusedBecause?: string;
}

export type NodeState = 'ready' | 'booting' | 'draining' | 'cordoned' | 'unready';
export type LeavingCause = 'surplus' | 'repair' | 'age' | 'consolidation' | 'operator';

/** What a node offers to units. An absent figure is unknown, and limits nothing. */
export interface Capacity {
  memory?: number;
  cpu?: number;
  resources?: Resources;
  /** The scheduler's own limit on units, daemons included. */
  maxUnits?: number;
  labels?: Labels;
  taints?: Taint[];
}

export interface Price {
  pricePerHour?: number;
  currency?: string;
  billing?: 'hour' | 'second';
}

/** What one unit of each other currency is worth in `currency`. */
export interface Exchange {
  currency: string;
  rates?: Record<string, number>;
}

export interface Node extends Capacity, Price {
  id: string;
  /** Default: `ready`. */
  state?: NodeState;
  stateSince?: Timestamp;
  createdAt?: Timestamp;
  /** Why poolscale is draining it. */
  leaving?: LeavingCause;
  /** The dearer nodes that it was rented to replace. */
  replaces?: string[];
  /** How to rent another like it. Only a node with `iaas` here can be removed or copied. */
  metadata?: Labels;
  /** `null` where they could not be read. Default: none. */
  units?: Unit[] | null;
  /** Claims held by something that is no unit, such as a stopped container's name. */
  claimed?: string[];
  /** Why it must not be removed, as a phrase: "is delete-protected". */
  keep?: string;
  /** Holds data outside its units, or held local data when it was last seen. */
  localData?: boolean;
  /** It is `unready`, and also closed to new work. */
  closed?: boolean;
  /** Why it is unready, or why its units are unknown. */
  problem?: string;
  /** It is `unready` only in that it can't be reached or is not reported. It may well be at work. */
  unseen?: boolean;
  /** For an unready node: from when `repairAfter` counts. Default: `stateSince`. */
  deadSince?: Timestamp;
  /** It took none of the work that it was rented for, so it is given back while it is empty. */
  useless?: boolean;
}

export type Action = 'add' | 'remove' | 'rebalance';

/** A forecast's outcome. */
export interface Expected {
  /** The units to have room for, the present ones included. */
  units: number;
  /** What the forecast is doing and why. */
  message: string;
  standsDown?: boolean;
}

/** How many machines of one template may be rented at present. */
export interface TemplateLimit {
  /** Its index in the rule. Without templates, `metadata` says which copies are meant. */
  template?: number;
  metadata: Labels;
  most: number;
}

/** A machine that has gone, and whose last hour is still paid for. */
export interface PaidHour extends Price {
  until: Timestamp;
}

/** How far a cloud's own group lets a plan go. */
export interface GroupBounds {
  iaas: string;
  group: string;
  /** How many members it may gain and lose, beyond those that are on their way in or out. Default: any number. */
  gain?: number;
  lose?: number;
  /** Members that it has been raised for and that no node stands for. It launches them as soon as it can. */
  unlaunched?: number;
}

/** What is known of a template apart from what its rule says, so that another rule can be planned with it. */
export interface CatalogueEntry {
  metadata: Labels;
  /** From its cloud. What a template states wins over this. */
  offer?: Capacity & Price;
  /** From its nodes. This wins over what a template states. */
  learnt?: Pick<Capacity, 'memory' | 'cpu' | 'resources' | 'maxUnits'>;
}

/** All that the planner knows of one pool. */
export interface Snapshot {
  pool: string;
  rule: Rule;
  nodes: Node[];
  pending?: Unit[];
  /** Without it no timer has run. */
  now?: Timestamp;
  /** When the present surplus began. Default: now. */
  surplusSince?: Timestamp;
  /** Since when a cheaper set could have replaced some nodes. Default: now. */
  savingSince?: Timestamp;
  /** When a cheaper set was last rented. */
  consolidatedAt?: Timestamp;
  /** Seconds from needing a machine to its joining. */
  bootTime?: number;
  /** Seconds between passes. */
  interval?: number;
  /** Who stopped the pool's actions and when, as a sentence. */
  paused?: string;
  exchange?: Exchange;
  /** It counts under a rule with `forecast`. */
  expected?: Expected;
  /** What every new node runs, as it was learnt. It counts while no node is ready to show it. */
  daemons?: Unit[];
  /** What can't be rented at present: whatever has all the values of an entry. A template's index counts as `template`. */
  unavailable?: Labels[];
  /** Each template is a cloud's own group that is at its maximum, which is a limit like `maxNodes`. */
  groupsFull?: boolean;
  groups?: GroupBounds[];
  /** For each of the rule's templates. */
  catalogue?: CatalogueEntry[];
  /** What the reading of the pool has to say. The plan repeats it. */
  notices?: Reason[];
  templateLimits?: TemplateLimit[];
  /** They count toward `maxHourlyCost`. */
  paidHours?: PaidHour[];
  /** Why what was read can't be believed, as a clause. Nothing is removed or moved, and only waiting units rent. */
  doubt?: string;
  /** Kinds of action that must wait, each with its cause as a sentence. `remove` does not hold a `restore` back. */
  holds?: Partial<Record<Action, string>>;
  /** Labels that every new node of the pool gets, beneath its template's. */
  newNodeLabels?: Labels;
}

export function stateOf(node: Node): NodeState {
  return node.state ?? 'ready';
}

export function isSupply(node: Node): boolean {
  return stateOf(node) === 'ready' || node.state === 'booting';
}

export function zoneOf({ metadata }: { metadata?: Labels }): string {
  return metadata?.zone ?? '';
}

export function groupKey({ iaas, group }: { iaas?: string; group?: string }): string | undefined {
  return group === undefined ? undefined : `${iaas}/${group}`;
}

export interface Reason {
  code: string;
  message: string;
}
