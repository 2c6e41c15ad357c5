import type { Constraint } from '../../../model/matching.js';
import { isTied, type Spread, type Tie, type Unit } from '../../../model/snapshot.js';
import { remember } from '../../../util/collections.js';

/** The nodes that count in a spread: those that have all of `labels` and admit `constraint`. */
export interface Scope {
  key: string;
  labels: string[];
  constraint: Constraint;
  honorsTaints: boolean;
}

/** A unit's rules between units, with those that others' rules put on it. */
export interface Ties {
  sets: string[];
  spread: (Spread & { scope: Scope })[];
  near: Tie[];
  apart: (Tie & { most?: number })[];
  /** The labels that its rules go by. Nodes with equal values of them differ only by rules for single nodes. */
  labels: string[];
  /** A node that is ruled out may be ruled in by the next placement, though no label changes. */
  mayReopenNodes: boolean;
}

/** For each set, the labels by which some unit keeps its members away. */
export type Repulsions = Map<string, Set<string | undefined>>;

export function repulsionsAmong(lists: Iterable<readonly Unit[]>): Repulsions {
  const repulsions: Repulsions = new Map();
  for (const units of lists) {
    for (const { apart } of units)
      if (apart)
        for (const { of, by, most = 1 } of apart) if (most === 1) remember(repulsions, of, () => new Set()).add(by);
  }
  return repulsions;
}

/** The set of the units that keep the members of another away. */
function repellers({ of, by = '' }: Tie): string {
  return `\0${by}\0${of}`;
}

export function tiesOf(unit: Unit, repulsions: () => Repulsions): Ties | undefined {
  if (!isTied(unit)) return undefined;
  const { memberOf = [], spread = [], near = [], apart = [], selector, tolerations } = unit;
  const repelled = memberOf.flatMap((of) =>
    Array.from(repulsions().get(of) ?? [], (by) => ({ of: repellers({ of, by }), by })),
  );
  const labelsOf = (ties: Tie[]): string[] => [...new Set(ties.flatMap(({ by }) => by ?? []))].sort();
  const scopeOf = ({ ignoresAffinity, honorsTaints = false, affinity = unit.affinity }: Spread): Scope => {
    const constraint = {
      ...(!ignoresAffinity && { selector, affinity }),
      tolerations: honorsTaints ? tolerations : [{}],
    };
    const labels = labelsOf(spread);
    return { key: JSON.stringify([labels, constraint, honorsTaints]), labels, constraint, honorsTaints };
  };
  return {
    sets: [...new Set([...memberOf, ...apart.flatMap((tie) => ((tie.most ?? 1) === 1 ? repellers(tie) : []))])],
    spread: spread.map((tie) => ({ ...tie, scope: scopeOf(tie) })),
    near,
    apart: [...apart, ...repelled],
    labels: labelsOf([...spread, ...near, ...apart, ...repelled]),
    mayReopenNodes: [...spread, ...near].some(({ by }) => by === undefined),
  };
}
