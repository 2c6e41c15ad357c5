import { defined } from '../util/collections.js';
import type { Evidence, Sighting } from './evidence.js';
import type { Labels, LeavingCause, Price } from './snapshot.js';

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
  /** Stays the same while its template is edited. */
  templateId?: string;
  /** Of all that its template said when it was rented. */
  templateHash?: string;
  /** As `templateHash`, without the config's defaults. */
  writtenHash?: string;
  /** Its template's `buildHash` then, or when that was first known. It is outdated once that differs. */
  buildHash?: string;
  /** It was rented to try a template again: for all work, or for the units that the template had failed. */
  trial?: 'template' | 'units';
  /** Its node was closed when it joined, and has not been seen open. */
  neverOpened?: true;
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
  /** From when it is on its pool's bill. */
  billedFrom?: Date;
  /** How much of `waitNewNode` has been watched. */
  awaitedSeconds?: number;
  /** For a member that is awaited: the size that its group is raised to. */
  groupTarget?: number;
  /** For a member: set before each call that removes it and lowers its group's size. */
  removal?: { sentAt: Date; accepted?: true };
  cloudId?: string;
  providerId?: string;
  addresses: Addresses;
  /** It is `destroying`, and its cloud has accepted that and is taking its time. */
  deleting?: true;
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
  /** The node that it was rented to take the place of. */
  succeeds?: string;
  replace?: ReplaceOrder;
  /** An operator closed it through poolscale. Where its cluster has no cordon, this `alone` keeps work off it. */
  cordoned?: { by: string; at: Date; alone?: true };
  /** Digests of the tokens with which it may give notice of its own interruption. */
  noticeKeys?: string[];
  /** The last that was known, since a withdrawn type has none in the catalogue. */
  price?: Price;
  /** What an hour cost before that, oldest first. */
  earlierPrices?: { until: Date; pricePerHour: number }[];
  /** After a failed drain, destroy or restore. */
  backoff?: Backoff;
  expireAt?: Date;
}

const MOST_CLOCK_LAG_MS = 600_000;

/** Why a machine is to be replaced, apart from what its rule says. */
export interface ReplaceOrder {
  cause: 'interruption' | 'operator';
  /** A phrase that follows its name. */
  because: string;
  /** When its cloud ends it. */
  endsAt?: Date;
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

/** The ledger's times for a machine that its cloud is first heard to have. */
export function madeFacts({ createdAt }: CloudMachine, now: number): Pick<Machine, 'madeBy' | 'billedFrom'> {
  // This process's clock may be a little behind, as just after a suspend.
  const made = Number(createdAt) < now + MOST_CLOCK_LAG_MS ? Number(createdAt) : now;
  return { madeBy: new Date(Math.max(now, made)), billedFrom: new Date(made) };
}

export interface Addresses {
  private?: string;
  public?: string;
}

/** A machine as its cloud reports it. */
export interface CloudMachine {
  id: string;
  name: string;
  /** A `stopped` machine still exists. One that the cloud has finished deleting is not reported at all. */
  state: 'starting' | 'running' | 'stopped' | 'deleting';
  addresses: Addresses;
  labels: Labels;
  type?: string;
  zone?: string;
  /** How a scheduler names it, such as `hcloud://42`. */
  providerId?: string;
  createdAt?: Date;
  /** The cloud would refuse to destroy it. */
  protected?: boolean;
}

export interface GroupSizes {
  min: number;
  max: number;
  desired: number;
}

/** States that an event is taking the machine through. Should its holder die, the next one carries on. */
export const PASSING_STATES = [
  'creating',
  'booting',
  'draining',
  'restoring',
  'destroying',
  'forgetting',
  'duplicate',
] as const;

/** States of a machine that is no longer poolscale's. Its entry stays a while, to know it if it turns up in a list. */
const FINAL_STATES = ['dropped', 'gone', 'released'] as const;

export type PassingState = (typeof PASSING_STATES)[number];

/** `active` has joined. `unjoined` has not and is left alone: an orphan, or one that was kept for inspection. */
export type MachineState = PassingState | 'active' | 'unjoined' | (typeof FINAL_STATES)[number];

/** Fields to set. An `undefined` one is taken off. */
export type MachinePatch = Partial<Omit<Machine, '_id' | 'epoch' | 'state'>>;

/** A change that applies only while the machine is as it was read. */
export interface MachineChange {
  key: string;
  epoch: number;
  patch: MachinePatch & { state?: MachineState };
}

export function isPassing({ state }: Pick<Machine, 'state'>): boolean {
  return (PASSING_STATES as readonly string[]).includes(state);
}

export function isLiving({ state }: Pick<Machine, 'state'>): boolean {
  return !(FINAL_STATES as readonly string[]).includes(state);
}

/** Whether the machine may have a node that counts. One whose work keeps it from being destroyed does. */
export function mayBeNode(machine: Machine): boolean {
  if (machine.state === 'destroying') return Boolean(machine.stuck && machine.lastSeen?.units);
  return isLiving(machine) && !['forgetting', 'duplicate'].includes(machine.state);
}

export function isBeingDeleted({ state, deleting }: Machine): boolean {
  return state === 'destroying' && deleting === true;
}

/** After this many failures a destroy is not expected to succeed without an operator. */
const MOST_FAILED_DESTROYS = 3;

/** It is `destroying` and gets no further. */
export function isStuck({ state, stuck, backoff }: Machine): boolean {
  return stuck ?? (state === 'destroying' && (backoff?.failures ?? 0) >= MOST_FAILED_DESTROYS);
}
