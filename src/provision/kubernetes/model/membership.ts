import type { Labels, Requirement } from '../../../model/snapshot.js';
import { best, remember, Tally } from '../../../util/collections.js';
import { selects } from './placement.js';
import type { PodSet, PodTest } from './ties.js';

/** The API server gives it to every namespace. */
const NAME_LABEL = 'kubernetes.io/metadata.name';

/** Finds the sets that a pod is in. Each set is filed under one label that it requires, so a pod is tried on only a few. */
export class Membership {
  private readonly byLabel = new Map<string, PodSet[]>();
  private readonly unfiled: PodSet[] = [];
  private readonly lists = new Map<string, string[]>();

  /** `namespaces` is empty where they may not be read. */
  constructor(
    private readonly sets: ReadonlyMap<string, PodSet>,
    private readonly namespaces: ReadonlyMap<string, Labels>,
  ) {
    const requiredBy = ({ tests }: PodSet): Requirement[] =>
      tests.flatMap(({ labels }) => labels).filter(({ operator }) => operator === 'In');
    const uses = new Tally([...sets.values()].flatMap(requiredBy).map(labelsOf).map(String));
    const usesOf = (requirement: Requirement): number => uses.of(String(labelsOf(requirement)));
    for (const set of sets.values()) {
      const rarest = best(requiredBy(set), (a, b) => usesOf(a) - usesOf(b));
      if (rarest) for (const label of labelsOf(rarest)) remember(this.byLabel, label, () => []).push(set);
      else if (set.tests.length > 0) this.unfiled.push(set);
    }
  }

  /** Pods of the same sets share one list. */
  of(namespace: string, labels: Labels): string[] | undefined {
    if (this.sets.size === 0) return undefined;
    const filed = Object.entries(labels).flatMap(([key, value]) => this.byLabel.get(`${key}=${value}`) ?? []);
    const ids = [...filed, ...this.unfiled]
      .filter(({ tests }) => tests.every((test) => this.covers(test, namespace) && selects(test.labels, labels)))
      .map(({ id }) => id)
      .sort();
    return ids.length > 0 ? remember(this.lists, ids.join('\n'), () => ids) : undefined;
  }

  /** Those of the sets in which a pod still counts while it shuts down. A spread skips it, and no affinity can rest on it. */
  whileLeaving(ids: string[] | undefined): string[] | undefined {
    return ids?.filter((id) => this.sets.get(id)?.kind === 'apart');
  }

  /** Whether its members can't be told, for want of the namespaces' labels. */
  isUnknown({ tests }: PodSet): boolean {
    return (
      this.namespaces.size === 0 && tests.some((test) => test.namespaceLabels?.some(({ key }) => key !== NAME_LABEL))
    );
  }

  private covers({ namespaces, namespaceLabels }: PodTest, namespace: string): boolean {
    if (namespaces.includes(namespace)) return true;
    return (
      namespaceLabels !== undefined &&
      selects(namespaceLabels, this.namespaces.get(namespace) ?? { [NAME_LABEL]: namespace })
    );
  }
}

function labelsOf({ key, values = [] }: Requirement): string[] {
  return [...new Set(values)].map((value) => `${key}=${value}`);
}
