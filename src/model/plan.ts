import type { Labels, LeavingCause, Reason } from './snapshot.js';

export interface Addition {
  /** `metadataOf` the template, or the copied group's metadata. */
  metadata: Labels;
  /** The index in the rule's `templates`. */
  template?: number;
  /** The pending units that the plan places on it. */
  units?: string[];
  /** In a consolidation: the nodes that go once the plan's additions have joined. */
  replaces?: string[];
  /** In a rollout or a replacement on notice or by hand: the node that goes once this has joined. */
  succeeds?: string;
}

export interface Move {
  unit: string;
  from: string;
  to: string;
}

export interface Scaling {
  service: string;
  from: number;
  to: number;
}

/** What a pool costs, and what a plan changes in that. */
export interface Cost {
  currency?: string;
  perHour: number;
  perMonth: number;
  changePerHour: number;
  changePerMonth: number;
  /** Nodes, old and new, that these figures leave out because their price is unknown. */
  unpriced: number;
}

export interface Plan {
  pool: string;
  add: Addition[];
  remove: string[];
  /** Why they are removed, where it is not as a surplus. */
  leaving?: LeavingCause;
  /** Nodes that are draining as surplus and go back into service. */
  restore: string[];
  /** With `remove`, the proof that the victims' units fit elsewhere. Otherwise a rebalance. */
  moves: Move[];
  unplaceable: string[];
  /** The apps that have room on a ready node, though the scheduler has refused them. The caller times that. */
  fitting?: string[];
  /** Changes of replica counts. Present under a rule with `services`. */
  scale?: Scaling[];
  /** For each service that could do with fewer replicas, how many. The caller keeps `enoughSince` by it. */
  enough?: { service: string; replicas: number }[];
  /** Never empty. */
  reasons: Reason[];
  /** Whether the pool has a node to spare, even if it must wait. The caller keeps `surplusSince` by it. */
  surplus: boolean;
  /** A cheaper set could replace some nodes, and must wait. The caller keeps `savingSince` by it. */
  saving?: true;
  /** A node whose place its successor can't take. The caller stops the rollout, or takes the order back. */
  unreplaceable?: { node: string; because: string };
  /** Absent where no price is known. */
  cost?: Cost;
}
