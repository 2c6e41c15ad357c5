import type { Labels, Unit } from '../../model/snapshot.js';
import { groupBy, remember } from '../../util/collections.js';
import type { ClusterState } from './cluster.js';
import { type Budget, budgetPin, covers } from './model/budget.js';
import type { KubeNode } from './model/node.js';
import type { ApartGroup } from './model/placement.js';
import type { Pod, Profile } from './model/pod.js';
import { both, selects } from './model/selectors.js';
import type { Volume } from './model/volume.js';

interface Resolved {
  unit: Omit<Unit, 'id'>;
  budgets: Budget[];
}

/** Turns pods into units, with what their volumes, their budgets and other pods mean for them. */
export class Units {
  private readonly volumeOfClaim = new Map<string, Volume>();
  private readonly budgetsIn: Map<string, Budget[]>;
  private readonly apartIn = new Map<string, Map<string, ApartGroup>>();
  private readonly resolved = new Map<Profile, Resolved>();
  /** Local volumes that no pod on a node speaks for. */
  private readonly idleVolumes: Volume[];

  constructor({ pods, volumes, budgets }: ClusterState) {
    const mounted = new Set<string>();
    for (const { node, profile } of pods.values()) {
      for (const group of profile.apart)
        remember(this.apartIn, profile.namespace, () => new Map<string, ApartGroup>()).set(group.claim, group);
      if (node) for (const claim of [...profile.volumeClaims, ...profile.ephemeralClaims]) mounted.add(claim);
    }
    const all = [...volumes.values()];
    for (const volume of all) if (volume.claim && !volume.released) this.volumeOfClaim.set(volume.claim, volume);
    this.idleVolumes = all.filter(({ local, claim, released }) => local && claim && (released || !mounted.has(claim)));
    this.budgetsIn = groupBy(budgets.values(), ({ namespace }) => namespace);
  }

  pending(pod: Pod): Unit {
    const { pinned, pinnedBecause, localData, ...unit } = this.resolve(pod).unit;
    return { id: pod.id, ...unit };
  }

  /** On a closed node a budget pins nothing: a drain spends the budget itself, and waits for it to recover. */
  running(pod: Pod, nodeIsOpen: boolean): Unit {
    const { unit, budgets } = this.resolve(pod);
    const pinnedBecause = nodeIsOpen && !unit.pinned && !unit.daemon ? budgetPin(budgets, pod) : undefined;
    return pinnedBecause ? { id: pod.id, ...unit, pinned: true, pinnedBecause } : { id: pod.id, ...unit };
  }

  /** Whether the node has a volume that no pod is using, such as that of a StatefulSet that is scaled down. */
  holdsIdleData({ name, observed }: KubeNode): boolean {
    if (this.idleVolumes.length === 0) return false;
    const labels: Labels = { ...observed.labels, 'metadata.name': name };
    return this.idleVolumes.some(({ affinity }) => affinity?.some((all) => selects(all, labels)));
  }

  private resolve(pod: Pod): Resolved {
    const { profile } = pod;
    return remember(this.resolved, profile, () => {
      const unit = { ...profile.unit };
      // Anti-affinity works both ways, so it binds a pod that is selected and has no such rule itself.
      for (const { claim, members } of this.apartIn.get(profile.namespace)?.values() ?? [])
        if (selects(members, profile.labels)) unit.claims = { ...unit.claims, [claim]: 1 };
      if (!unit.daemon) for (const claim of profile.volumeClaims) this.tieToVolume(unit, claim, profile.disposable);
      return { unit, budgets: this.budgetsIn.get(profile.namespace)?.filter((budget) => covers(budget, pod)) ?? [] };
    });
  }

  private tieToVolume(unit: Resolved['unit'], claim: string, disposable: boolean): void {
    const volume = this.volumeOfClaim.get(claim);
    if (volume?.affinity) unit.affinity = both(unit.affinity, volume.affinity);
    if (disposable || (volume && !volume.local)) return;
    const pinnedBecause = volume
      ? `has the local volume ${claim}`
      : `has the claim ${claim}, whose volume is not known`;
    Object.assign(unit, { pinned: true, pinnedBecause, localData: true });
  }
}
