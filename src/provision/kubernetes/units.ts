import { ATTACHABLE } from '../../model/matching.js';
import type { Requirement, Unit } from '../../model/snapshot.js';
import { defined, groupBy, remember } from '../../util/collections.js';
import { totals } from '../scheduler/view.js';
import type { ClusterState } from './cluster.js';
import { Membership } from './model/membership.js';
import { type Budget, budgetPin, type Volume } from './model/objects.js';
import { both, selects } from './model/placement.js';
import { isLeaving, type Pod, type Profile } from './model/pod.js';
import type { StorageClass } from './model/storage.js';
import type { PodSet } from './model/ties.js';

type Fields = Omit<Unit, 'id'>;

interface Resolved {
  waiting: Fields;
  running: Fields;
  budgets: Budget[];
}

/** Turns pods into units, with what their volumes, their budgets and other pods mean for them. */
export class Units {
  private readonly volumeOfClaim = new Map<string, Volume>();
  private readonly budgetsIn: Map<string, Budget[]>;
  private readonly membership: Membership;
  private readonly resolved = new WeakMap<Profile, Resolved>();

  constructor(
    private readonly state: ClusterState,
    sets: Map<string, PodSet>,
  ) {
    for (const volume of state.volumes.values())
      if (volume.claim && !volume.released) this.volumeOfClaim.set(volume.claim, volume);
    this.budgetsIn = groupBy(state.budgets.values(), ({ namespace }) => namespace);
    this.membership = new Membership(sets, state.namespaces);
  }

  /** All that an instance rests on. It holds for as long as each of these is the same. */
  static inputsOf(state: ClusterState, sets: Map<string, PodSet>): unknown[] {
    const { volumes, budgets, claims, storageClasses, namespaces, daemonSets } = state;
    const collections = [volumes, budgets, claims, storageClasses, namespaces, daemonSets];
    return [...collections.flatMap((items) => [...items.values()]), ...claims.keys(), ...sets.keys()];
  }

  pending({ id, profile, because }: Pod): Unit {
    return { id, ...this.resolve(profile).waiting, waitsBecause: because };
  }

  /** On a closed node a budget pins nothing: a drain spends the budget itself, and waits for it to recover. */
  running(pod: Pod, nodeIsOpen: boolean): Unit {
    const { id, profile } = pod;
    const { running: unit, budgets } = this.resolve(profile);
    if (isLeaving(pod)) return defined({ id, ...unit, memberOf: this.membership.whileLeaving(unit.memberOf) });
    const pinnedBecause = nodeIsOpen && !isPinnedForGood(unit) && !unit.daemon ? budgetPin(budgets, pod) : undefined;
    return pinnedBecause ? { id, ...pinned(unit, pinnedBecause) } : { id, ...unit };
  }

  /** What a DaemonSet would run on a node. Admission may add to its template, which only a real pod of it shows. */
  daemon(id: string, template: Profile, real: Profile | undefined): Unit {
    const larger = (figure: 'memory' | 'cpu'): number | undefined =>
      Math.max(template.unit[figure] ?? 0, real?.unit[figure] ?? 0) || undefined;
    const size = { memory: larger('memory'), cpu: larger('cpu') };
    return defined({ id, ...this.resolve(template).waiting, ...size });
  }

  private resolve(profile: Profile): Resolved {
    return remember(this.resolved, profile, () => {
      const { namespace, labels, volumeClaims, ephemeralClaims } = profile;
      const own = defined({ ...profile.unit, memberOf: this.membership.of(namespace, labels) });
      if (own.daemon) {
        const daemon = this.asDaemon(own);
        return { waiting: daemon, running: daemon, budgets: [] };
      }
      const lasting = volumeClaims.map((claim) => this.storageOf(claim));
      const { pinned, pinnedBecause, localData, unpinnedBy, ...free } = own;
      const budgets = this.budgetsIn.get(namespace) ?? [];
      return {
        waiting: withStorage(free, [...lasting, ...ephemeralClaims.map((claim) => this.storageOf(claim))]),
        // Its replacement gets new ephemeral volumes, wherever their class makes them.
        running: withStorage(this.withPins(own, profile), [
          ...lasting,
          ...ephemeralClaims.map((claim) => this.classOf(claim) ?? { driver: this.storageOf(claim).driver }),
        ]),
        budgets: budgets.filter(({ members }) => members && selects(members, labels)),
      };
    });
  }

  /** Only its DaemonSet knows its affinity, since a pod's is replaced by one to its node. */
  private asDaemon(unit: Fields): Fields {
    const template = this.state.daemonSets.get(unit.app ?? '')?.unit;
    if (!template) return { ...unit, unlisted: true };
    return defined({
      ...unit,
      selector: template.selector,
      affinity: template.affinity,
      tolerations: template.tolerations,
    });
  }

  private withPins(unit: Fields, { volumeClaims, disposable, sets }: Profile): Fields {
    const claim = disposable ? undefined : volumeClaims.find((each) => this.volumeOfClaim.get(each)?.local ?? true);
    if (claim !== undefined) {
      const because = this.volumeOfClaim.has(claim)
        ? `has the local volume ${claim}`
        : `has the claim ${claim}, whose volume is not known`;
      return { ...pinned(unit, because), localData: true };
    }
    return !isPinnedForGood(unit) && sets.some((set) => this.membership.isUnknown(set))
      ? pinned(unit, 'selects namespaces by their labels, which poolscale has no right to read')
      : unit;
  }

  private storageOf(claim: string): Partial<StorageClass> {
    return this.volumeOfClaim.get(claim) ?? this.classOf(claim) ?? {};
  }

  private classOf(claim: string): StorageClass | undefined {
    return this.state.storageClasses.get(this.state.claims.get(claim) ?? '');
  }
}

/** No setting of a rule frees it. */
export function isPinnedForGood({ pinned, unpinnedBy }: Fields): boolean {
  return Boolean(pinned) && !unpinnedBy;
}

function pinned({ unpinnedBy, ...unit }: Fields, pinnedBecause: string): Fields {
  return { ...unit, pinned: true, pinnedBecause };
}

function withStorage(unit: Fields, volumes: Partial<StorageClass>[]): Fields {
  if (volumes.length === 0) return unit;
  const attached = totals(volumes.flatMap(({ driver }) => (driver ? [[ATTACHABLE + driver, 1]] : [])));
  const affinity = volumes.reduce<Requirement[][] | undefined>((all, each) => both(all, each.affinity), unit.affinity);
  // A volume rules nodes out for its pod, yet they are still domains of the pod's spread.
  const spread =
    affinity === unit.affinity ? unit.spread : unit.spread?.map((each) => ({ ...each, affinity: unit.affinity ?? [] }));
  return defined({
    ...unit,
    affinity,
    spread,
    resources: attached ? { ...unit.resources, ...attached } : unit.resources,
  });
}
