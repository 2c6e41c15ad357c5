import type { Listing } from '../../iaas/inventory.js';
import { hasJoined } from '../../machines/sighting.js';
import { amend } from '../../machines/states.js';
import type { Machine, MachineChange, MachinePatch } from '../../model/machine.js';
import { groupBy } from '../../util/collections.js';
import { listSome, plural } from '../../util/format.js';
import type { Uses } from '../context.js';
import type { Reading } from './reading.js';

/** Machines whose IaaS or provisioner has another name in the config now. */
export interface Rename {
  message: string;
  changes: MachineChange[];
}

/**
 * Finds the new name of each IaaS or provisioner that the ledger has and the config lacks: the one that shows any of its
 * machines. Where there is none, `stranded` says so.
 */
export function renamesOf(
  { clouds, provisioners }: Uses<'clouds' | 'provisioners'>,
  { record: { machines }, listings, groups, view }: Pick<Reading, 'record' | 'listings' | 'groups' | 'view'>,
): Pick<Reading, 'renames' | 'stranded'> {
  const renames: Rename[] = [];
  const stranded: string[] = [];
  const follow = (
    kind: 'iaas' | 'provisioner',
    configured: Map<string, unknown>,
    findNew: (lost: Machine[]) => string | undefined,
  ): void => {
    const all = machines.filter((m) => m[kind] !== undefined && !configured.has(m[kind]) && m.state !== 'forgetting');
    for (const [old, lost] of groupBy(all, (machine) => machine[kind])) {
      const name = findNew(lost);
      const which = `${plural(lost.length, 'machine')} (${listSome(lost.map(({ _id }) => _id))})`;
      const patch = ({ metadata }: Machine): MachinePatch =>
        kind === 'iaas' ? { iaas: name, metadata: { ...metadata, iaas: name ?? '' } } : { provisioner: name };
      if (name === undefined) {
        const fix = `put it back, or give each up with "poolscale machine release ID"`;
        stranded.push(`${kind} ${old} is not in the config, and no other shows its ${which}; ${fix}`);
      } else {
        const message = `The config no longer has ${kind} ${old}, and ${name} shows its ${which}, so they move there.`;
        renames.push({ message, changes: lost.map((machine) => amend(machine, patch(machine))) });
      }
    }
  };

  follow('iaas', clouds, (lost) => {
    const lists = [...listings, ...[...groups.values()].map(({ iaas, listing }) => [iaas, listing] as const)];
    // Two accounts can give out one id, but not with one of poolscale's names.
    const has = (listing: Listing): boolean =>
      lost.some(({ cloudId = '', name }) => listing.machines.get(cloudId)?.name === name);
    return lists.find(([, listing]) => has(listing))?.[0];
  });
  follow('provisioner', provisioners, (lost) => {
    const joined = new Set(view?.nodes.filter(hasJoined).map((node) => node.machine));
    // One that has yet to join is no provisioner's node, so there is nothing to lose track of.
    const isNew = lost.every(({ joinedAt }) => !joinedAt) || lost.some(({ _id }) => joined.has(_id));
    return isNew ? view?.provisioner : undefined;
  });
  return { renames, stranded };
}
