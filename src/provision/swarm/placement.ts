import type { Labels, Requirement, Unit } from '../../model/snapshot.js';
import { defined, groupBy, remember } from '../../util/collections.js';
import { sharedLabel } from '../scheduler/view.js';
import type { Placement, SwarmNode } from './replies.js';

// In a snapshot a node label goes under its own key. Whatever else a constraint can test goes under the constraint's.

const ROLE = 'node.role';
const OS = 'node.platform.os';
const ARCH = 'node.platform.arch';
const FIXED = ['node.id', 'node.hostname', ROLE, OS, ARCH];

/** Whether a key stands for something that a node reports of itself, as opposed to a label that a manager sets. */
export function isAttribute(key: string): boolean {
  return /^(node|engine\.labels)\./.test(key);
}

export function settableOf(labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !isAttribute(key)));
}

export function labelsOf({ ID, Spec, Description, ManagerStatus }: SwarmNode): Labels {
  const engineLabels = Object.entries(Description?.Engine?.Labels ?? {});
  return defined({
    ...settableOf(Spec.Labels ?? {}),
    ...Object.fromEntries(engineLabels.map(([key, value]) => [`engine.labels.${key}`, value])),
    'node.id': ID,
    'node.hostname': Description?.Hostname,
    // The spec has the role that it is meant to get.
    [ROLE]: ManagerStatus ? 'manager' : 'worker',
    [OS]: Description?.Platform?.OS,
    [ARCH]: Description?.Platform?.Architecture,
  }) as Labels;
}

/** The key in `labelsOf` that the left side of a constraint tests, if there is one. Only a label's own key has a case. */
function keyOf(subject: string): string | undefined {
  if (FIXED.includes(subject.toLowerCase())) return subject.toLowerCase();
  const [, scope = '', key = ''] = /^(node|engine)\.labels\.(.+)$/i.exec(subject) ?? [];
  if (scope.toLowerCase() === 'engine') return `engine.labels.${key}`;
  return key && !isAttribute(key) ? key : undefined;
}

/** The ways in which a value is written under a key. */
export type Spellings = (key: string, value: string) => string[];

/** Swarm compares values without regard to case and the planner does not, so a test must list each spelling in use. */
export function spellingsIn(labelSets: Labels[]): Spellings {
  const known = new Map<string, Set<string>>();
  const folded = (key: string, value: string): string => `${key}=${value.toLowerCase()}`;
  for (const [key, value] of labelSets.flatMap((labels) => Object.entries(labels))) {
    remember(known, folded(key, value), () => new Set()).add(value);
  }
  return (key, value) => [...(known.get(folded(key, value)) ?? [])].sort();
}

/** A new node is a worker, and is taken to have the platform that all of the pool's nodes have. */
export function newNodeLabels(poolLabel: string, pool: string, nodes: { labels?: Labels }[]): Labels {
  const platform = { [OS]: sharedLabel(nodes, OS) ?? 'linux', [ARCH]: sharedLabel(nodes, ARCH) };
  return defined({ [poolLabel]: pool, [ROLE]: 'worker', ...platform }) as Labels;
}

/** Images have Go's names for an architecture, and nodes the kernel's. */
const SAME_ARCHITECTURE = [
  ['amd64', 'x86_64'],
  ['arm64', 'aarch64'],
];

export interface Whereabouts {
  fit: Pick<Unit, 'selector' | 'affinity'>;
  /** The pool that a constraint asks for. */
  pool?: string;
  /** The first constraint that `fit` leaves out. */
  unmodelled?: string;
}

/** Where a task may run, in the planner's terms. */
export function whereabouts(placement: Placement, spellings: Spellings, poolLabel: string): Whereabouts {
  const selector = new Map<string, string>();
  const requirements: Requirement[] = [];
  let pool: string | undefined;
  let unmodelled: string | undefined;
  for (const constraint of placement.Constraints ?? []) {
    const [, subject = '', operator, value = ''] = /^\s*(.*?)\s*(==|!=)\s*(.*?)\s*$/s.exec(constraint) ?? [];
    const key = keyOf(subject);
    if (key === undefined) {
      unmodelled ??= constraint;
      continue;
    }
    const inUse = spellings(key, value);
    const values = [...new Set([value, ...inUse])];
    if (operator === '==' && key === poolLabel) pool ??= inUse.includes(value) ? value : (inUse[0] ?? value);
    if (operator === '==' && values.length === 1 && !selector.has(key)) selector.set(key, value);
    else requirements.push({ key, operator: operator === '==' ? 'In' : 'NotIn', values });
  }
  const affinity = platformChoices(placement).map((choice) => [...requirements, ...choice]);
  const fit = defined({
    selector: selector.size > 0 ? Object.fromEntries(selector) : undefined,
    affinity: affinity.every((all) => all.length > 0) ? affinity : undefined,
  });
  return { fit, pool, unmodelled };
}

/** Nearly every image lists its platforms, so a machine whose architecture is not yet known gets the benefit of the doubt. */
function platformChoices({ Platforms }: Placement): Requirement[][] {
  if (!Platforms?.length) return [[]];
  return [...groupBy(Platforms, (platform) => platform.OS)].flatMap(([os, platforms]) => {
    const system: Requirement[] = os ? [{ key: OS, operator: 'In', values: [os] }] : [];
    const names = platforms.map(({ Architecture = '' }) => Architecture);
    if (names.includes('')) return [system];
    const values = names.flatMap((name) => SAME_ARCHITECTURE.find((same) => same.includes(name)) ?? name);
    return [
      [...system, { key: ARCH, operator: 'In', values: [...new Set(values)] }],
      [...system, { key: ARCH, operator: 'DoesNotExist' }],
    ];
  });
}
