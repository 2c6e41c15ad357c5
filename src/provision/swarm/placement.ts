import type { Requirement, Unit } from '../../model/snapshot.js';
import { defined, groupBy } from '../../util/collections.js';
import { ARCH, keyOf, OS, type Spellings } from './labels.js';
import type { Placement } from './replies.js';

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
