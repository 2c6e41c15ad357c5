import type { Listing } from '../../iaas/inventory.js';
import { gate, NO_WAIT } from '../../machines/gate.js';
import { isUnseen } from '../../machines/sighting.js';
import type { Evidence } from '../../model/evidence.js';
import { remember } from '../../util/collections.js';
import { cloudNamed, type Clouds } from '../context.js';
import type { PoolGroup } from './groups.js';
import type { Reading } from './reading.js';
import type { Stored } from './stored.js';

/** The node of a member that was deleted before the ledger had it. */
export interface DeadStranger {
  node: string;
  evidence: Evidence;
}

/** A cloud is asked about an id once for each listing of the group. */
const answers = new WeakMap<Listing, Map<string, Promise<boolean>>>();

/** The pool's nodes that have no machine, that their scheduler reports down, and whose id the group's cloud denies. */
export async function deadStrangers(
  clouds: Clouds,
  stored: Stored,
  { nodes = [], groups, doubt, watch }: Pick<Reading, 'nodes' | 'groups' | 'doubt' | 'watch'>,
  signal: AbortSignal,
): Promise<DeadStranger[]> {
  const named = [...groups.values()].filter((group) => group.named);
  if (named.length === 0 || doubt !== undefined) return [];
  const dead: DeadStranger[] = [];
  for (const { machine, observed } of nodes) {
    if (machine || observed?.state !== 'unready' || isUnseen(observed) || observed.machine !== undefined) continue;
    const identity = observed.identity ?? { name: observed.id };
    const asked = named.flatMap((group) => {
      const id = cloudNamed(clouds, group.iaas).driver.groups?.memberIdOf(identity);
      return id === undefined ? [] : { group, id };
    });
    if (asked.length === 0 || asked.some(({ id }) => stored.machines.some(({ cloudId }) => cloudId === id))) continue;
    const denials = await Promise.all(asked.map(({ group, id }) => isDenied(clouds, group, id, signal)));
    const cloud = denials.every(Boolean) ? 'missing' : undefined;
    const evidence: Evidence = { ground: 'gone', at: new Date(watch.now), node: 'down', cloud, watched: NO_WAIT };
    if (gate(evidence).objection === undefined) dead.push({ node: observed.id, evidence });
  }
  return dead;
}

async function isDenied(clouds: Clouds, group: PoolGroup, id: string, signal: AbortSignal): Promise<boolean> {
  const { iaas, listing } = group;
  if (!listing.group || listing.machines.has(id)) return false;
  const { driver } = cloudNamed(clouds, iaas);
  const byId = remember(answers, listing, () => new Map<string, Promise<boolean>>());
  return remember(byId, id, async () => !(await driver.get(id, signal))).catch(() => false);
}
