import type { V1LabelSelector, V1Pod, V1PodAffinityTerm, V1TopologySpreadConstraint } from '@kubernetes/client-node';
import type { Labels, Requirement, Spread, Tie, Unit } from '../../../model/snapshot.js';
import { defined } from '../../../util/collections.js';
import { HOSTNAME_LABEL, requirementsOf } from './placement.js';

// A pod's required rules between pods, as kube-scheduler evaluates them.

/** Selects pods by their labels, in the namespaces that it names and in those whose labels it selects. */
export interface PodTest {
  labels: Requirement[];
  namespaces: string[];
  namespaceLabels?: Requirement[];
}

/** The pods that one kind of rule counts: those that pass every test. Without a test it has no member. */
export interface PodSet {
  id: string;
  kind: 'spread' | 'near' | 'apart';
  tests: PodTest[];
}

export interface Ties {
  rules: Pick<Unit, 'spread' | 'near' | 'apart'>;
  sets: PodSet[];
}

export function tiesOf({ metadata: { namespace = '', labels = {} } = {}, spec }: V1Pod): Ties | undefined {
  const spreads = spec?.topologySpreadConstraints?.filter((each) => each.whenUnsatisfiable === 'DoNotSchedule');
  const attractions = spec?.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  const repulsions = spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  if (!spreads?.length && !attractions?.length && !repulsions?.length) return undefined;

  const sets: PodSet[] = [];
  const setOf = (kind: PodSet['kind'], terms: V1PodAffinityTerm[]): string => {
    const selectsAny = terms.every(({ labelSelector }) => labelSelector);
    const tests = selectsAny ? terms.map((term) => testOf(term, namespace, labels)) : [];
    const id = `${kind} ${[...new Set(tests.map(textOf))].join(' and ')}`;
    sets.push({ id, kind, tests });
    return id;
  };
  const spread = spreads?.map((constraint) => {
    // Here alone, the scheduler takes a selector that asks for nothing to count no pod.
    const counts = testOf(constraint, namespace, labels).labels.length > 0;
    return spreadOf(setOf('spread', counts ? [constraint] : []), constraint);
  });
  // Only a pod that passes all of the terms counts for any of them.
  const company = attractions?.length ? setOf('near', attractions) : undefined;
  const near = company === undefined ? undefined : attractions?.map((term) => tieOf(company, term));
  const apart = repulsions?.map((term) => tieOf(setOf('apart', [term]), term));
  return { rules: defined({ spread, near, apart }), sets };
}

/** A new node's host name is not known, and each node has its own. */
function tieOf(of: string, { topologyKey }: { topologyKey: string }): Tie {
  return topologyKey === HOSTNAME_LABEL ? { of } : { of, by: topologyKey };
}

function spreadOf(of: string, constraint: V1TopologySpreadConstraint): Spread {
  const { maxSkew, minDomains, nodeAffinityPolicy, nodeTaintsPolicy } = constraint;
  return defined({
    ...tieOf(of, constraint),
    maxSkew,
    minDomains,
    ignoresAffinity: nodeAffinityPolicy === 'Ignore' || undefined,
    honorsTaints: nodeTaintsPolicy === 'Honor' || undefined,
  });
}

function testOf(term: V1PodAffinityTerm, namespace: string, own: Labels): PodTest {
  const { labelSelector = {}, matchLabelKeys = [], mismatchLabelKeys = [], namespaces = [], namespaceSelector } = term;
  return defined({
    labels: [
      ...requirementsOf(labelSelector),
      ...byOwnValues(matchLabelKeys, 'In', own, labelSelector),
      ...byOwnValues(mismatchLabelKeys, 'NotIn', own, labelSelector),
    ],
    namespaces: namespaces.length > 0 || namespaceSelector ? namespaces : [namespace],
    namespaceLabels: namespaceSelector && requirementsOf(namespaceSelector),
  });
}

/** Where the API server has written a key into the selector, that holds, even once the pod's label has changed. */
function byOwnValues(keys: string[], operator: 'In' | 'NotIn', own: Labels, selector: V1LabelSelector): Requirement[] {
  const isWritten = (key: string): boolean =>
    operator === 'In' && Boolean(selector.matchExpressions?.some((each) => each.key === key && each.operator === 'In'));
  return Object.entries(own).flatMap(([key, value]) =>
    keys.includes(key) && !isWritten(key) ? { key, operator, values: [value] } : [],
  );
}

function textOf({ labels, namespaces, namespaceLabels }: PodTest): string {
  const text = (requirements: Requirement[]): string =>
    [...new Set(requirements.map(({ key, operator, values = [] }) => [key, operator, ...values].join(' ')))]
      .sort()
      .join();
  return `${namespaces.join()}${namespaceLabels ? `(${text(namespaceLabels)})` : ''}/${text(labels)}`;
}
