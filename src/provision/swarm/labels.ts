import type { Labels } from '../../model/snapshot.js';
import { defined, remember } from '../../util/collections.js';
import type { SwarmNode } from './replies.js';

// In a snapshot a node label goes under its own key. Whatever else a constraint can test goes under the constraint's.

const ROLE = 'node.role';
export const OS = 'node.platform.os';
export const ARCH = 'node.platform.arch';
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
export function keyOf(subject: string): string | undefined {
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
  const shared = (key: string): string | undefined => {
    const [value, other] = new Set(nodes.flatMap(({ labels }) => labels?.[key] ?? []));
    return other === undefined ? value : undefined;
  };
  return defined({ [poolLabel]: pool, [ROLE]: 'worker', [OS]: shared(OS) ?? 'linux', [ARCH]: shared(ARCH) }) as Labels;
}
