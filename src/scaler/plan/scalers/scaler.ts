import type { Dimension } from '../../../model/rule.js';
import type { Capacity, Node, Reason } from '../../../model/snapshot.js';
import type { Assessment } from '../assess.js';
import type { Bin, Item } from '../fit/bin.js';
import type { Usage } from '../fit/usage.js';
import type { Pool } from '../pool.js';
import type { Kept } from '../shrink/victims.js';

/** How many nodes the pool's totals could do without. */
export interface Allowance extends Pick<Reason, 'detail'> {
  nodes: number;
  /** How full the pool is, as a sentence. */
  figures: string;
  /** The load at which a node could go, as a clause. Absent where only the end of all work would do. */
  until?: string;
}

/** What the pool's totals lack, whatever the packing finds. */
export interface Shortfall {
  units: number;
  nodes: number;
  reason: Reason;
}

/** One way to tell how full a pool is. Packing, prices, limits and the proof of fit are the same for all. */
export interface Scaler {
  /** How many units a node may hold, daemons aside. */
  slots: number;
  /** The share of a node's memory that units may reserve. */
  memoryRatio: number;
  /** What must be known of each node, and what a node sheds units for when it is over its limit. */
  goesBy: readonly Dimension[];
  /** The rule's field that sets that limit. */
  limit: string;
  /** Room is kept for one more unit. */
  keepsSpare: boolean;
  /** Units are moved so that nodes run about as many each. */
  evensOut: boolean;
  /** `housed` is the load that has a place on a node, old or new. */
  shortfall?(pool: Pool, housed: readonly Item[]): Shortfall | undefined;
  /** For a pool that has work, and this many ready nodes. */
  allowance(assessment: Assessment, ready: number): Allowance;
  /** True if, with nothing pending, moving units can never cause growth. */
  isSteady?(assessment: Assessment): boolean;
  /** A reason of its own to keep this node. */
  whyMustStay?(pool: Pool, bin: Bin): Kept | undefined;
  /** Sorts the work of two nodes, the easier to move first. */
  compareWork(one: Usage, other: Usage): number;
  /** What a ready node adds to the pool's capacity in the load history. */
  capacityOf(node: Node, daemons: Usage): number;
}

/** What the scaler must know of a node, and is not known of this one. */
export function unknownOf(node: Capacity, { goesBy }: Scaler): Dimension[] {
  return goesBy.filter((dimension) => !node[dimension]);
}

export function isSized(node: Capacity, { goesBy }: Scaler): boolean {
  return goesBy.every((dimension) => node[dimension]);
}
