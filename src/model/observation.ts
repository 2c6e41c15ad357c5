import type { Machine } from './machine.js';
import type { Rule } from './rule.js';
import type { Capacity, Labels, Node, NodeState, Unit } from './snapshot.js';

/** What a provisioner is told of a machine in the ledger. */
export interface KnownMachine extends Pick<Machine, 'name' | 'pool' | 'cloudId' | 'providerId' | 'addresses'> {
  /** The ledger's key. It is the name, for a machine that poolscale made. */
  key: string;
  /** Its template's node labels. */
  labels: Labels;
  /** What was rented: its IaaS, type, zone and the like. */
  metadata?: Labels;
  /** Each `identity` that `enrol` gave for it: a repeated create has several, and the machine holds one. */
  identities: string[];
}

export interface ObservedNode
  extends Capacity, Pick<Node, 'id' | 'name' | 'claimed' | 'keep' | 'localData' | 'closed' | 'problem' | 'unseen'> {
  state: NodeState;
  /** All work that is assigned to it, started or not. `null` where that could not be read in full. */
  units: Unit[] | null;
  /** The `key` of the machine that it runs on. A node without one is counted and never removed. */
  machine?: string;
  /** On a closed node: work that needs no new place and has not stopped yet. A drain may begin, but not end. */
  stopping?: string;
  /** For an unready node of no known machine: what names its host, where that is more than its id. */
  identity?: { name: string; providerId?: string };
}

export function toKnownMachine(machine: Machine): KnownMachine {
  const { _id: key, name, pool, cloudId, providerId, addresses, labels, metadata, identities } = machine;
  return { key, name, pool, cloudId, providerId, addresses, labels, metadata, identities };
}

/** The nodes without the pins that the rule lifts. */
export function underRule(nodes: ObservedNode[], rule: Rule | undefined): ObservedNode[] {
  if (!rule?.evictEmptyDir && !rule?.allowDowntime) return nodes;
  const lifted = (unit: Unit): Unit => {
    const { pinned, pinnedBecause, localData, unpinnedBy, ...free } = unit;
    return unpinnedBy && rule[unpinnedBy] ? free : unit;
  };
  return nodes.map((node) => ({ ...node, units: node.units && node.units.map(lifted) }));
}
