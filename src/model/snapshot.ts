import { z } from 'zod';
import { duration, labels, labelValue, size } from '../util/input/quantities.js';
import { exchangeSchema, type Rule, taintSchema } from './rule.js';

export type Labels = Record<string, string>;
export type Resources = Record<string, number>;
/** An ISO 8601 time. A snapshot in memory has the same shape as in a file. */
export type Timestamp = string;

const id = z.string().min(1);
const amount = z.number().min(0);
const count = z.int().min(0);
const resources = z.record(z.string(), amount);
/** Python and SQL put a space before the time, and `date +%z` leaves the colon out of an offset. */
const time = z.preprocess(
  (value) =>
    typeof value === 'string' ? value.replace(/^(.{10}) /, '$1T').replace(/([+-]\d\d)(\d\d)$/, '$1:$2') : value,
  z.iso.datetime({ offset: true, error: 'must be a time with its zone, such as "2027-01-04T09:00:00Z"' }),
);

const requirementSchema = z.strictObject({
  key: id,
  /**
   * `IfSet` passes an absent label, and otherwise applies `values`: one of Nomad's operators, and its operand, where
   * `${KEY}` stands for a label. A third value is tested in place of the label.
   */
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt', 'IfSet']),
  values: z.array(labelValue).optional(),
});
/** A test of one node label. */
export interface Requirement extends z.output<typeof requirementSchema> {}

const tolerationSchema = z.strictObject({ key: z.string(), value: z.string(), effect: z.string() }).partial();
/** Matches a taint. An absent part matches anything. */
export interface Toleration extends z.output<typeof tolerationSchema> {}

/** Counts the units that are `memberOf` one set, in each domain: the nodes with one value of a label, or else each node. */
const tieSchema = z.strictObject({ of: id, by: id.optional() });
export interface Tie extends z.output<typeof tieSchema> {}

const spreadSchema = tieSchema.extend({
  maxSkew: z.int().positive(),
  /** With fewer domains than this, the emptiest counts as having no member. */
  minDomains: z.int().positive().optional(),
  /** Nodes that fail the unit's selector or affinity count too. */
  ignoresAffinity: z.boolean().optional(),
  /** Stands for the unit's affinity here, where that also holds what its volumes require. */
  affinity: z.array(z.array(requirementSchema)).optional(),
  /** Nodes that are closed, or have a taint that the unit does not tolerate, don't count. */
  honorsTaints: z.boolean().optional(),
});
export interface Spread extends z.output<typeof spreadSchema> {}

export const usedSchema = z.strictObject({
  cpu: amount.optional(),
  memory: size.optional(),
  /** It has not been measured: this is its share of what its service uses. */
  estimated: z.boolean().optional(),
});
/** Cores and bytes that are really in use. An absent figure is unknown. */
export interface Used extends z.output<typeof usedSchema> {}

export const unitSchema = z.strictObject({
  id,
  /** What people call it, where the id is opaque. */
  name: z.string().optional(),
  /** Units of one app are spread over nodes. */
  app: z.string().optional(),
  memory: size.optional(),
  cpu: amount.optional(),
  resources: resources.optional(),
  /** The high-water mark of the rule's `usageWindow`. */
  used: usedSchema.optional(),
  /** Labels that its node must have. */
  selector: labels.optional(),
  /** Alternatives: its node must meet every requirement of at least one. */
  affinity: z.array(z.array(requirementSchema)).optional(),
  tolerations: z.array(tolerationSchema).optional(),
  /** What it holds on its node, such as `port:80/tcp`, each with the most units that may hold it there (often 1). */
  claims: z.record(z.string(), z.int().positive()).optional(),
  /** The sets that it counts toward in any unit's `spread`, `near` and `apart`. */
  memberOf: z.array(id).optional(),
  /** Its domain may have at most `maxSkew` members more than the emptiest. */
  spread: z.array(spreadSchema).optional(),
  /** Its domain must have a member, unless there is none anywhere and it is one itself. */
  near: z.array(tieSchema).optional(),
  /** Its domain must have fewer members than `most` (default 1). With 1, no member joins it later either. */
  apart: z.array(tieSchema.extend({ most: z.int().positive().optional() })).optional(),
  /** Never moved, and keeps its node. */
  pinned: z.boolean().optional(),
  /** Why it is pinned, as a phrase: "has the local volume pgdata". */
  pinnedBecause: z.string().optional(),
  /** The rule's switch that lifts its pin and its `localData`. */
  unpinnedBy: z.enum(['evictEmptyDir', 'allowDowntime']).optional(),
  /** Has data that would be lost with its node. */
  localData: z.boolean().optional(),
  /** Overhead that runs on every node or, with a selector, an affinity or tolerations, on each that admits it. */
  daemon: z.boolean().optional(),
  /** A daemon that is missing from its cluster's list of daemons, so that only nodes tell of it. */
  unlisted: z.boolean().optional(),
  /** `false` where it may move only in a drain. */
  rebalance: z.boolean().optional(),
  /** The node that a running action is moving it to. */
  movingTo: id.optional(),
  /** New nodes that were rented for this pending unit and had room, yet did not get it. */
  refusedBy: z.array(id).optional(),
  /** The templates, by index, that it may not rent for now. Where this is given, `refusedBy` alone stops no growth. */
  barredFrom: z.array(count).optional(),
  /** What was wrong with the last machine that was rented for it, as a clause. */
  refusedBecause: z.string().optional(),
  /** The scheduler has tried to place it and has not: its own words. */
  waitsBecause: z.string().optional(),
  /** The scheduler goes on refusing its app where the planner sees room. Only the unit `onTrial` may rent a node. */
  disputed: z.enum(['onTrial', 'waiting']).optional(),
  /** What went wrong when a unit of its app was last evicted. Its node is no surplus until something has changed. */
  strandedBecause: z.string().optional(),
  /** With `rebalance: false`: it stays only for want of an emptier node. */
  movesToNewNode: z.boolean().optional(),
});
/** A container, task, pod or allocation. */
export interface Unit extends z.output<typeof unitSchema> {}

/** `parseSnapshots` checks the units apart. */
const unitList = z.custom<Unit[]>(Array.isArray, 'must be a list of units');

export const observedServiceSchema = z.strictObject({
  /** Its units have this as their `app`. */
  name: id,
  /** The count that the scheduler has been asked for. */
  replicas: count,
  /** What one more replica would reserve and require. */
  unit: unitSchema.omit({ id: true }).optional(),
  /** A change of count is made only while the scheduler still has this version. */
  version: labelValue.optional(),
  /** It runs on every node or to completion, so it has no count to set. */
  global: z.boolean().optional(),
  /** Why its count must be left alone for now, as a phrase: "is being deployed". */
  held: z.string().optional(),
  /** The scheduler's own bounds on the count. */
  min: count.optional(),
  max: count.optional(),
});
/** A set of like units whose count can be set, as its scheduler reports it. */
export interface ObservedService extends z.output<typeof observedServiceSchema> {}

const serviceSchema = observedServiceSchema.extend({
  /** What its measured replicas use together at present. Default: the sum of their `used`. */
  used: usedSchema.optional(),
  /** Since when a lower count has been enough. Default: now. */
  lowSince: time.optional(),
  /** The same for each lower count. With it, the count falls only as far as has been enough all along. */
  enoughSince: z.array(z.strictObject({ replicas: count, since: time })).optional(),
  /** When someone else last set the count. */
  setAt: time.optional(),
  /** Its last change of count failed, so no machine is rented ahead of the next try. */
  failing: z.boolean().optional(),
});
export interface Service extends z.output<typeof serviceSchema> {}

const capacitySchema = z.strictObject({
  memory: size.optional(),
  cpu: amount.optional(),
  resources: resources.optional(),
  /** The scheduler's own limit on units, daemons included. */
  maxUnits: count.optional(),
  labels: labels.optional(),
  taints: z.array(taintSchema).optional(),
});
/** What a node offers to units. An absent figure is unknown, and limits nothing. */
export interface Capacity extends z.output<typeof capacitySchema> {}

const priceSchema = z.strictObject({
  pricePerHour: amount.optional(),
  /** A machine costs no more than this in a calendar month. */
  maxPricePerMonth: amount.optional(),
  currency: z.string().optional(),
  billing: z.enum(['hour', 'second']).optional(),
});
export interface Price extends z.output<typeof priceSchema> {}

const offerSchema = capacitySchema.extend(priceSchema.shape);

/** What one unit of each other currency is worth in `currency`. */
export interface Exchange extends z.input<typeof exchangeSchema> {}

export const nodeSchema = z.strictObject({
  id,
  /** Its host name, where the id is opaque. */
  name: z.string().optional(),
  /** Default: `ready`. */
  state: z.enum(['ready', 'booting', 'draining', 'cordoned', 'unready']).optional(),
  stateSince: time.optional(),
  createdAt: time.optional(),
  /** Why poolscale is draining or ending it. After a `drain` it stays, closed. */
  leaving: z
    .enum(['surplus', 'repair', 'age', 'consolidation', 'operator', 'outdated', 'interruption', 'drain'])
    .optional(),
  /** The index of its template in the rule. */
  template: count.optional(),
  /** Its template has changed since it was made. */
  outdated: z.boolean().optional(),
  /** It is to be replaced, `because` of a phrase that follows its name. If `urgent`, its cloud is about to end it. */
  replace: z
    .strictObject({ cause: z.enum(['interruption', 'operator']), because: z.string(), urgent: z.boolean().optional() })
    .optional(),
  /** The node that it was rented to take the place of. */
  succeeds: id.optional(),
  /** The dearer nodes that it was rented to replace. */
  replaces: z.array(id).optional(),
  /** How to rent another like it. Only a node with `iaas` here can be removed or copied. */
  metadata: labels.optional(),
  ...offerSchema.shape,
  /** `null` where they could not be read. Default: none. */
  units: unitList.nullish(),
  /** Claims held by something that is no unit, such as a stopped container's name. */
  claimed: z.array(z.string()).optional(),
  /** Why it must not be removed, as a phrase: "is delete-protected". */
  keep: z.string().optional(),
  /** Holds data outside its units, or held local data when it was last seen. */
  localData: z.boolean().optional(),
  /** It is `unready`, and also closed to new work. */
  closed: z.boolean().optional(),
  /** Why it is unready, or why its units are unknown. */
  problem: z.string().optional(),
  /** It is `unready` only in that it can't be reached or is not reported. It may well be at work. */
  unseen: z.boolean().optional(),
  /** For an unready node: from when `repairAfter` counts. Default: `stateSince`. */
  deadSince: time.optional(),
  /** It took none of the work that it was rented for, so it is given back while it is empty. */
  useless: z.boolean().optional(),
});
export interface Node extends z.output<typeof nodeSchema> {}
export type NodeState = NonNullable<Node['state']>;
export type LeavingCause = NonNullable<Node['leaving']>;

export type Action = 'add' | 'remove' | 'rebalance';

const expectedSchema = z.strictObject({
  /** The units to have room for, the present ones included. */
  units: count,
  /** What the forecast is doing and why. */
  message: z.string(),
  standsDown: z.boolean().optional(),
});
/** A forecast's outcome. */
export interface Expected extends z.output<typeof expectedSchema> {}

const goalSchema = z.strictObject({
  /** The pool has room for `units` plus `share` times its load, and never for less than the load. */
  units: amount,
  share: amount,
  /** Absent once a day's history shows that the goal can be met. */
  state: z.enum(['learning', 'out-of-reach']).optional(),
  /** The share of the work's time that was spent without a place in the last week, where that was watched. */
  achieved: amount.optional(),
  /** The nodes that this margin would have added in that week, on average. */
  extraNodes: amount.optional(),
  /** What it was learnt from, as a clause. */
  message: z.string(),
});
/** What a pool has learnt about meeting its `maxWaiting`. */
export interface Goal extends z.output<typeof goalSchema> {}
export type Margin = Pick<Goal, 'units' | 'share'>;

/** A pool in outline, as a margin is learnt for it. */
export interface Build {
  /** The units that one node holds. */
  slots: number;
  /** A node goes only while more than this many slots are free. */
  slack: number;
  /** What `maxNodes` and `maxHourlyCost` allow. */
  mostNodes: number;
}

/** What stands in for a margin until one has been learnt. */
export const UNLEARNT_MARGIN: Margin = { units: 0, share: 1.25 };

const templateLimitSchema = z.strictObject({
  /** Its index in the rule. Without templates, `metadata` says which copies are meant. */
  template: count.optional(),
  metadata: labels,
  most: count,
});
/** How many machines of one template may be rented at present. */
export interface TemplateLimit extends z.output<typeof templateLimitSchema> {}

const paidHourSchema = priceSchema.extend({ until: time });
/** A machine that has gone, and whose last hour is still paid for. */
export interface PaidHour extends z.output<typeof paidHourSchema> {}

const groupBoundsSchema = z.strictObject({
  iaas: id,
  group: id,
  /** How many members it may gain and lose, beyond those that are on their way in or out. Default: any number. */
  gain: z.int().optional(),
  lose: z.int().optional(),
  /** Members that it has been raised for and that no node stands for. It launches them as soon as it can. */
  unlaunched: count.max(100_000).optional(),
});
/** How far a cloud's own group lets a plan go. */
export interface GroupBounds extends z.output<typeof groupBoundsSchema> {}

const catalogueEntrySchema = z.strictObject({
  /** In a rule with lists or patterns: the index of the template that this is an offer of. */
  template: count.optional(),
  metadata: labels,
  /** From its cloud. What a template states wins over this. */
  offer: offerSchema.optional(),
  /** From its nodes. This wins over what a template states. */
  learnt: offerSchema.optional(),
});
/** What is known of a template apart from what its rule says, so that another rule can be planned with it. */
export interface CatalogueEntry extends z.output<typeof catalogueEntrySchema> {}

const reasonSchema = z.strictObject({
  code: z.string(),
  /** What happens, why, and what would change it. */
  message: z.string(),
  /** The end of the message, where that says what to do. */
  fix: z.string().optional(),
  /** The arithmetic behind it. */
  detail: z.string().optional(),
});
export interface Reason extends z.output<typeof reasonSchema> {}

export const snapshotSchema = z.strictObject({
  pool: id,
  rule: z.custom<Rule>((rule) => rule !== undefined, 'is missing; set it, such as { "maxContainerCount": 10 }'),
  // `parseSnapshots` checks them one by one, so that a million bad nodes make one error.
  nodes: z.array(z.custom<Node>()),
  pending: unitList.optional(),
  /** The cluster's other nodes. They count in rules between units, and may take the units of a node that goes. */
  neighbours: z.array(z.custom<Node>()).optional(),
  /** By name. `null` where the reading failed. */
  signals: z.record(z.string(), z.number().nullable()).optional(),
  services: z.array(serviceSchema).optional(),
  /** Without it no timer has run. */
  now: time.optional(),
  /** When the present surplus began. Default: now. */
  surplusSince: time.optional(),
  /** Since when a cheaper set could have replaced some nodes. Default: now. */
  savingSince: time.optional(),
  /** When a cheaper set was last rented. */
  consolidatedAt: time.optional(),
  /** Seconds from needing a machine to its joining. */
  bootTime: duration.optional(),
  /** Seconds between passes. */
  interval: duration.optional(),
  /** Who stopped the pool's actions and when, as a sentence. */
  paused: z.string().optional(),
  exchange: z.optional<z.ZodType<Exchange>>(exchangeSchema),
  /** It counts under a rule with `forecast`. */
  expected: expectedSchema.optional(),
  /** It counts under a rule with `maxWaiting`. */
  goal: goalSchema.optional(),
  /** What every new node runs, as it was learnt. One that runs on every node counts only while no node is ready to show it. */
  daemons: z.array(unitSchema.transform((unit): Unit => ({ ...unit, daemon: true }))).optional(),
  /** What can't be rented at present: whatever has all the values of an entry. A template's index counts as `template`. */
  unavailable: z.array(labels).optional(),
  /** Each template is a cloud's own group that is at its maximum, which is a limit like `maxNodes`. */
  groupsFull: z.boolean().optional(),
  groups: z.array(groupBoundsSchema).optional(),
  /** For each of the rule's templates, or each offer of one with lists or patterns. */
  catalogue: z.array(catalogueEntrySchema).optional(),
  /** An operator has ordered the outdated nodes replaced, or their replacement has `stopped` for this cause. */
  rollout: z.strictObject({ stopped: z.string().optional() }).optional(),
  /** What the reading of the pool has to say. The plan repeats it. */
  notices: z.array(reasonSchema).optional(),
  templateLimits: z.array(templateLimitSchema).optional(),
  /** They count toward `maxHourlyCost`. */
  paidHours: z.array(paidHourSchema).optional(),
  /** Why what was read can't be believed, as a clause. Nothing is removed or moved, and only waiting units rent. */
  doubt: z.string().optional(),
  /** Kinds of action that must wait, each with its cause as a sentence. `remove` does not hold a `restore` back. */
  holds: z.strictObject({ add: z.string(), remove: z.string(), rebalance: z.string() }).partial().optional(),
  /** Labels that every new node of the pool gets, beneath its template's. */
  newNodeLabels: labels.optional(),
});
/** All that the planner knows of one pool. */
export interface Snapshot extends z.output<typeof snapshotSchema> {
  /** Where the planner has put offers in the place of the rule's templates: the index of the template of each. */
  origins?: number[];
}

export function stateOf(node: Node): NodeState {
  return node.state ?? 'ready';
}

/** It has a rule between units, or counts in another's. */
export function isTied({ memberOf, spread, near, apart }: Unit): boolean {
  return Boolean(memberOf?.length || spread?.length || near?.length || apart?.length);
}

/** The replicas of one workload share it. */
export function appOf({ app, id }: Unit): string {
  return app ?? id;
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
