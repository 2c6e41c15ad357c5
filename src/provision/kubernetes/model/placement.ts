import type {
  V1LabelSelector,
  V1ManagedFieldsEntry,
  V1NodeSelector,
  V1Pod,
  V1PodAffinityTerm,
  V1PodSpec,
  V1Toleration,
} from '@kubernetes/client-node';
import { admits } from '../../../model/matching.js';
import type { Labels, Requirement, Toleration, Unit } from '../../../model/snapshot.js';
import { defined } from '../../../util/collections.js';
import { isSidecar } from './resources.js';

const HOSTNAME_LABEL = 'kubernetes.io/hostname';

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

const CORDON_TAINT = 'node.kubernetes.io/unschedulable';
/** Taints that only repeat a node's state. Every pod tolerates two of them for a while. */
export const STATE_TAINTS = new Set([CORDON_TAINT, 'node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable']);

/** Pods of one namespace, of which a node may hold only one. */
export interface ApartGroup {
  namespace: string;
  claim: string;
  members: Requirement[];
}

export interface Placement extends Pick<Unit, 'selector' | 'affinity' | 'tolerations' | 'claims'> {
  apart: ApartGroup[];
  /** A constraint that the planner knows nothing of. */
  unmodelled?: string;
}

export function placementOf(pod: V1Pod): Placement {
  const spec = pod.spec ?? { containers: [] };
  const repulsions = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const apart = repulsions.flatMap((term) => apartGroupOf(term, pod) ?? []);
  const claims = [...hostPortsOf(spec), ...apart.map(({ claim }) => claim)];
  const tolerations = spec.tolerations?.filter(({ key }) => !STATE_TAINTS.has(key ?? '')).map(tolerationOf);
  return {
    selector: spec.nodeSelector,
    affinity: alternativesOf(spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    tolerations: tolerations?.length ? tolerations : undefined,
    claims: claims.length > 0 ? Object.fromEntries(claims.map((claim) => [claim, 1])) : undefined,
    apart,
    unmodelled:
      apart.length < repulsions.length
        ? 'an anti-affinity other than one-per-node'
        : (unmodelledIn(spec) ?? wayPastCordon(pod)),
  };
}

function tolerationOf({ key, operator, value = '', effect }: V1Toleration): Toleration {
  return defined({
    key: key || undefined,
    value: operator === 'Exists' ? undefined : value,
    effect: effect || undefined,
  });
}

/** A port counts as taken on all of the node's addresses. */
function hostPortsOf({ containers, initContainers = [] }: V1PodSpec): string[] {
  return [...containers, ...initContainers.filter(isSidecar)]
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort)
    .map(({ hostPort, protocol = 'TCP' }) => `port:${hostPort}/${protocol.toLowerCase()}`);
}

function apartGroupOf(term: V1PodAffinityTerm, { metadata = {} }: V1Pod): ApartGroup | undefined {
  const { topologyKey, labelSelector, namespaceSelector, namespaces = [] } = term;
  const ownNamespace = !namespaceSelector && namespaces.every((name) => name === metadata.namespace);
  if (topologyKey !== HOSTNAME_LABEL || !labelSelector || !ownNamespace) return undefined;
  const members = requirementsOf(labelSelector);
  if (!selects(members, metadata.labels ?? {})) return undefined;
  const tests = members.map(({ key, operator, values = [] }) => [key, operator, ...values].join(' '));
  return {
    namespace: metadata.namespace ?? '',
    claim: `apart:${metadata.namespace}/${tests.sort().join(',')}`,
    members,
  };
}

function unmodelledIn(spec: V1PodSpec): string | undefined {
  const { affinity, topologySpreadConstraints, schedulerName = 'default-scheduler', resourceClaims } = spec;
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  if (affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length) return 'a required pod affinity';
  if (topologySpreadConstraints?.some(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule'))
    return 'a required topology spread';
  if (terms?.some(({ matchFields }) => matchFields?.length)) return "an affinity to a node's name";
  if (resourceClaims?.length) return 'a dynamic resource claim';
  return schedulerName === 'default-scheduler' ? undefined : `the scheduler ${schedulerName}`;
}

/** What would let an evicted pod's replacement come straight back to the node that is being emptied. */
function wayPastCordon({ metadata, spec }: V1Pod): string | undefined {
  // A binding leaves no record of who set the field, so a record means that the pod was made with it.
  const setsNode = ({ fieldsV1 }: V1ManagedFieldsEntry): boolean =>
    (fieldsV1 as { 'f:spec'?: Record<string, unknown> } | undefined)?.['f:spec']?.['f:nodeName'] !== undefined;
  if (metadata?.managedFields?.some(setsNode)) return 'a fixed nodeName';
  const toleratesCordon = ({ key, effect, operator, value }: V1Toleration): boolean =>
    (!key || key === CORDON_TAINT) && (!effect || effect === 'NoSchedule') && (operator === 'Exists' || !value);
  return spec?.tolerations?.some(toleratesCordon) ? 'a toleration of cordoned nodes' : undefined;
}
