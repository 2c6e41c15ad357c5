import type { Addresses, CloudMachine } from '../iaas/driver.js';
import type { KnownMachine } from '../provision/provisioner.js';
import type { Labels, LeavingCause, Price } from '../scaler/plan/types.js';
import { defined } from '../util/collections.js';
import type { Evidence } from './gate.js';
import type { Sighting } from './sighting.js';
import type { MachineState } from './states.js';

export interface Backoff {
  failures: number;
  until: Date;
  error: string;
}

/** A document of the `machines` collection. */
export interface Machine {
  /** The name, unless another machine has it. */
  _id: string;
  name: string;
  pool: string;
  iaas: string;
  installation: string;
  provisioner?: string;
  origin: 'created' | 'adopted' | 'orphan' | 'group';
  state: MachineState;
  stateSince: Date;
  /** Rises with each change of state or holder; every such change is conditional on it. */
  epoch: number;
  /** The id of the event that is acting on it. */
  holder?: string;
  createdAt: Date;
  metadata: Labels;
  /** The index of its template in the rule, as that was. */
  template?: number;
  /** Of all that its template said when it was rented. */
  templateHash?: string;
  /** It was rented to try a template again: for all work, or for the units that the template had failed. */
  trial?: 'template' | 'units';
  /** Its node took none of the work that it was rented for. */
  useless?: true;
  /** Its template's labels for the node. */
  labels: Labels;
  /** Set before each create call: from then on the machine may exist. */
  requestedAt?: Date;
  /** A create got no answer, so it may yet land, and the cloud may bill it even if the entry is dropped. */
  unanswered?: true;
  /** When the cloud was first heard to have it. Its first billed hour began no later. */
  madeBy?: Date;
  /** How much of `waitNewNode` has been watched. */
  awaitedSeconds?: number;
  /** For a member that is awaited: the size that its group is raised to. */
  groupTarget?: number;
  /** For a member: set before each call that removes it and lowers its group's size. */
  removal?: { sentAt: Date; accepted?: true };
  cloudId?: string;
  providerId?: string;
  addresses: Addresses;
  /** The cloud has shown it in a read, so its absence from a later one is no lag. */
  seen?: boolean;
  protected?: boolean;
  identities: string[];
  /** Its node's id. */
  node?: string;
  joinedAt?: Date;
  unreadySince?: Date;
  /** Since when only `repairAfter` has stood between it and its repair. */
  deadSince?: Date;
  /** Since when a cloud that has only a list has left it out. */
  missingSince?: Date;
  lastSeen?: Sighting;
  /** Its node held local data when it was last read. */
  localData?: boolean;
  /** Why its node was not to be removed, when it was last read. */
  keptBecause?: string;
  /** Set on the cloud's machine for a load balancer. */
  trafficLabels?: Labels;
  leaving?: LeavingCause;
  /** What let it be condemned or forgotten. */
  evidence?: Evidence;
  /** The cordon of its latest drain was answered, so none can land late. */
  cordonAnswered?: true;
  /** To be destroyed with whatever it holds. */
  forced?: boolean;
  /** It is `destroying`, and took on something that no drain can move, or its group is at its minimum. */
  stuck?: boolean;
  /** It was put back into service, and until this time a late cordon or drain may close its node again. */
  watchedUntil?: Date;
  /** Not to be destroyed should it fail to join. */
  keep?: boolean;
  /** The pending units that it was rented for. */
  rentedFor?: string[];
  /** The dearer nodes that it was rented to replace. */
  replaces?: string[];
  /** The last that was known, since a withdrawn type has none in the catalogue. */
  price?: Price;
  /** After a failed drain, destroy or restore. */
  backoff?: Backoff;
  expireAt?: Date;
}

export function toKnownMachine(machine: Machine): KnownMachine {
  const { _id: key, name, pool, cloudId, providerId, addresses, labels, identities } = machine;
  return { key, name, pool, cloudId, providerId, addresses, labels, identities };
}

/** The ledger's fields that the cloud is the source of. */
export function cloudFacts(
  found: CloudMachine,
  metadata: Labels,
): Pick<Machine, 'cloudId' | 'providerId' | 'addresses' | 'protected' | 'metadata'> {
  return {
    cloudId: found.id,
    providerId: found.providerId,
    addresses: defined(found.addresses),
    // Some clouds tell this only in a look-up by id.
    ...(found.protected === undefined ? {} : { protected: found.protected }),
    metadata: { ...(defined({ type: found.type, zone: found.zone }) as Labels), ...metadata },
  };
}
