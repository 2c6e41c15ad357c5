import type { Listing } from '../../iaas/inventory.js';
import { INSTALLATION_LABEL, isManager, POOL_LABEL, poolLabel } from '../../model/labels.js';
import { cloudFacts, type CloudMachine, isPassing, type Machine } from '../../model/machine.js';
import { groupKey, type Labels } from '../../model/snapshot.js';
import { groupBy, remember } from '../../util/collections.js';
import { cloudNamed, type Clouds, type Uses } from '../context.js';
import type { PoolGroup } from './groups.js';
import type { Reading } from './reading.js';
import type { PoolRecord, Stored } from './stored.js';

/** The pool of an orphan that has lost its pool's label. */
const NO_POOL = 'unassigned';
/** A cloud that does not know this many is not asked about the rest until its next listing. */
const MOST_DENIALS = 3;

/** A machine that the ledger doesn't know, with this installation's label or in a group that the rule names. */
export interface Stray {
  iaas: string;
  group?: string;
  found: CloudMachine;
}

/** Where the clouds and the ledger disagree about a pool. */
export interface Mismatches {
  strays: Stray[];
  /** In the ledger and not in the listing. Only the gate can tell that they are gone. */
  missing: Machine[];
  /** They have the label of another installation. */
  taken: Machine[];
}

type ListingSources = Pick<Reading, 'listings' | 'groups'>;

const known = new WeakMap<Stored, Map<Listing, Map<string, CloudMachine[]>>>();

/** A listing's strays by pool label, worked out once for all the pools of a pass. */
export function straysByLabel(stored: Stored, iaas: string, listing: Listing): Map<string, CloudMachine[]> {
  const byListing = remember(known, stored, () => new Map<Listing, Map<string, CloudMachine[]>>());
  return remember(byListing, listing, () => findStrays(stored.machines, iaas, listing));
}

function findStrays(machines: Machine[], iaas: string, listing: Listing): Map<string, CloudMachine[]> {
  const own = machines.filter((machine) => machine.iaas === iaas);
  // Two entries of the config can be one account. A name of poolscale's making is unique, so it tells that apart.
  const elsewhere = new Set(machines.filter((m) => m.iaas !== iaas).map((m) => `${m.name}/${m.cloudId ?? ''}`));
  const ids = new Set(own.map((machine) => machine.cloudId));
  const awaited = new Set(own.filter((machine) => machine.state === 'creating').map((machine) => machine.name));
  const isKnown = ({ id, name }: CloudMachine): boolean =>
    ids.has(id) || awaited.has(name) || elsewhere.has(`${name}/${id}`) || elsewhere.has(`${name}/`);
  const strays = [...listing.machines.values()].filter(
    (found) => found.state !== 'deleting' && !isKnown(found) && !isManager(found),
  );
  return groupBy(strays, (found) => found.labels[POOL_LABEL] || NO_POOL);
}

/** The pools that a listing has strays of. */
export function strayPools(stored: Stored, iaas: string, listing: Listing | undefined): string[] {
  const labels = listing ? [...straysByLabel(stored, iaas, listing).keys()] : [];
  if (labels.length === 0) return [];
  const pools = new Map(stored.pools.map((pool) => [poolLabel(pool), pool]));
  return labels.map((label) => pools.get(label) ?? label);
}

export function mismatchesOf(clouds: Clouds, stored: Stored, record: PoolRecord, sources: ListingSources): Mismatches {
  const { listings, groups } = sources;
  const strays = new Map<string, Stray>();
  for (const group of groups.values()) {
    for (const found of newMembers(stored, group))
      strays.set(`${found.name}/${found.id}`, { iaas: group.iaas, group: group.name, found });
  }
  const isMember = (iaas: string, id: string): boolean =>
    [...groups.values()].some((group) => group.iaas === iaas && group.listing.machines.has(id));
  for (const [iaas, listing] of listings) {
    for (const found of straysByLabel(stored, iaas, listing).get(poolLabel(record.pool)) ?? []) {
      if (!strays.has(`${found.name}/${found.id}`) && !isMember(iaas, found.id))
        strays.set(`${found.name}/${found.id}`, { iaas, found });
    }
  }
  const taken = record.machines.filter((machine) => {
    const found = listingOf(machine, sources)?.machines.get(machine.cloudId ?? '');
    return found && !isPassing(machine) && belongsToAnother(clouds, machine, found.labels);
  });
  return { strays: [...strays.values()], missing: missingFrom(record, sources), taken };
}

function missingFrom(record: PoolRecord, sources: ListingSources): Machine[] {
  return record.machines.filter((machine) => {
    const listing = listingOf(machine, sources);
    if (!listing || listing.error || !['active', 'unjoined', 'destroying'].includes(machine.state)) return false;
    const listable = machine.seen ? machine.stateSince.getTime() : machine.createdAt.getTime() + record.waitNewNodeMs;
    return listing.startedAt > listable && !listing.machines.has(machine.cloudId ?? '');
  });
}

/** Asks by id about machines that a listing leaves out, and puts back those found. They may just lack its label. */
export async function lookForMissing(
  clouds: Clouds,
  record: PoolRecord,
  sources: ListingSources,
  signal: AbortSignal,
): Promise<void> {
  const missing = missingFrom(record, sources).filter(({ metadata }) => metadata.group === undefined);
  let denials = 0;
  for (const machine of missing.sort((a, b) => Number(b.origin === 'adopted') - Number(a.origin === 'adopted'))) {
    const cloud = cloudNamed(clouds, machine.iaas);
    const isAsked = listingOf(machine, sources)?.denied.has(machine.cloudId ?? '');
    const found = !isAsked && (await cloud.lookUp(machine, signal).catch(() => undefined));
    if (!found && ++denials === MOST_DENIALS) return;
  }
}

/** As its cloud was last listed. */
export function isStopped(clouds: Clouds, { iaas, metadata, cloudId = '' }: Machine): boolean {
  return clouds.get(iaas)?.inventoryOf(metadata.group).peek()?.machines.get(cloudId)?.state === 'stopped';
}

/** Whether another installation wrote the entry, in a ledger that was once shared, or has relabelled the machine. */
export function belongsToAnother(clouds: Clouds, machine: Machine, labels: Labels): boolean {
  const { driver, ownLabels, formerNames } = cloudNamed(clouds, machine.iaas);
  const label = labels[INSTALLATION_LABEL];
  // A driver that can't relabel leaves an adopted machine the label that it had, which the entry then records.
  if (!driver.setLabels && machine.origin === 'adopted' && label === machine.installation) return false;
  if (![...ownLabels, ...formerNames].includes(machine.installation)) return true;
  return machine.metadata.group === undefined && ![undefined, machine.installation, ...ownLabels].includes(label);
}

/** While an event awaits members of the group, those that appear are its to take. */
function newMembers(stored: Stored, { iaas, name, named, listing }: PoolGroup): CloudMachine[] {
  const own = stored.machines.filter((machine) => machine.iaas === iaas);
  if (!named || own.some(({ state, metadata }) => state === 'creating' && metadata.group === name)) return [];
  const ids = new Set(own.map((machine) => machine.cloudId));
  return [...listing.machines.values()].filter(({ id, state }) => state !== 'deleting' && !ids.has(id));
}

export function listingOf({ iaas, metadata }: Machine, { listings, groups }: ListingSources): Listing | undefined {
  const key = groupKey(metadata);
  return key === undefined ? listings.get(iaas) : groups.get(key)?.listing;
}

/** The ledger entry for a machine that poolscale did not make, or has no record of making. */
export function adoptedEntry(
  context: Uses<'clock' | 'installation'>,
  pool: string,
  { iaas, found, group }: Stray,
  origin: Machine['origin'] = group === undefined ? 'orphan' : 'group',
): Machine {
  const now = new Date(context.clock.now());
  return {
    _id: found.name || `${iaas}:${found.id}`,
    name: found.name || found.id,
    pool,
    iaas,
    installation: context.installation,
    origin,
    state: 'unjoined',
    stateSince: now,
    epoch: 0,
    createdAt: found.createdAt ?? now,
    labels: {},
    identities: [],
    seen: true,
    madeBy: found.createdAt,
    billedFrom: origin === 'adopted' ? now : (found.createdAt ?? now),
    ...cloudFacts(found, group === undefined ? { iaas } : { iaas, group }),
  };
}
