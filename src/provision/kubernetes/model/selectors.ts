import type { V1LabelSelector, V1NodeSelector } from '@kubernetes/client-node';
import { admits } from '../../../model/matching.js';
import type { Labels, Requirement } from '../../../model/snapshot.js';

export const HOSTNAME_LABEL = 'kubernetes.io/hostname';

/** No node meets it. */
const NOWHERE: Requirement[] = [{ key: HOSTNAME_LABEL, operator: 'In', values: [] }];

export function requirementsOf({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector): Requirement[] {
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  return [...equalities, ...matchExpressions] as Requirement[];
}

export function selects(requirements: Requirement[], labels: Labels): boolean {
  return admits({ labels }, { affinity: [requirements] });
}

/** A test of a node's name becomes one of the label `metadata.name`, which no node has. */
export function alternativesOf(selector: V1NodeSelector | undefined): Requirement[][] | undefined {
  return selector?.nodeSelectorTerms.map(({ matchExpressions = [], matchFields = [] }) => {
    const all = [...matchExpressions, ...matchFields] as Requirement[];
    // An empty term selects no node, where an empty list of requirements would select each.
    return all.length > 0 ? all : NOWHERE;
  });
}

/** The alternatives for a node that must meet both. */
export function both(a: Requirement[][] | undefined, b: Requirement[][] | undefined): Requirement[][] | undefined {
  return a && b ? a.flatMap((one) => b.map((other) => [...one, ...other])) : (a ?? b);
}
