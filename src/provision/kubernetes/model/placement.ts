import type {
  V1LabelSelector,
  V1ManagedFieldsEntry,
  V1NodeSelector,
  V1Pod,
  V1PodSpec,
  V1Toleration,
} from '@kubernetes/client-node';
import { admits } from '../../../model/matching.js';
import type { Labels, Requirement, Toleration, Unit } from '../../../model/snapshot.js';
import { defined } from '../../../util/collections.js';
import { isSidecar } from './resources.js';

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

const CORDON_TAINT = 'node.kubernetes.io/unschedulable';
/** Taints that only repeat a node's state. Every pod tolerates two of them for a while. */
export const STATE_TAINTS = new Set([CORDON_TAINT, 'node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable']);

export function placementOf({ spec }: V1Pod): Pick<Unit, 'selector' | 'affinity' | 'tolerations' | 'claims'> {
  const claims = spec ? hostPortsOf(spec) : [];
  const tolerations = spec?.tolerations?.filter(({ key }) => !STATE_TAINTS.has(key ?? '')).map(tolerationOf);
  return {
    selector: spec?.nodeSelector,
    affinity: alternativesOf(spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    tolerations: tolerations?.length ? tolerations : undefined,
    claims: claims.length > 0 ? Object.fromEntries(claims.map((claim) => [claim, 1])) : undefined,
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

/** A constraint that the planner knows nothing of, so that it can't prove that the pod fits elsewhere. */
export function unmodelledIn({ spec }: V1Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  if (terms?.some(({ matchFields }) => matchFields?.length)) return "an affinity to a node's name";
  return spec?.resourceClaims?.length ? 'a dynamic resource claim' : undefined;
}

/** What may let an evicted pod's replacement come straight back to the node that is being emptied. */
export function wayPastCordon({ metadata, spec }: V1Pod): string | undefined {
  const { schedulerName = 'default-scheduler' } = spec ?? {};
  if (schedulerName !== 'default-scheduler') return `the scheduler ${schedulerName}`;
  // A binding leaves no record of who set the field, so a record means that the pod was made with it.
  const setsNode = ({ fieldsV1 }: V1ManagedFieldsEntry): boolean =>
    (fieldsV1 as { 'f:spec'?: Record<string, unknown> } | undefined)?.['f:spec']?.['f:nodeName'] !== undefined;
  if (metadata?.managedFields?.some(setsNode)) return 'a fixed nodeName';
  const toleratesCordon = ({ key, effect, operator, value }: V1Toleration): boolean =>
    (!key || key === CORDON_TAINT) && (!effect || effect === 'NoSchedule') && (operator === 'Exists' || !value);
  return spec?.tolerations?.some(toleratesCordon) ? 'a toleration of cordoned nodes' : undefined;
}
