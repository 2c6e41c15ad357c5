import type { Plan } from '../../model/plan.js';
import type { Labels, Node, Snapshot } from '../../model/snapshot.js';
import { plural } from '../../util/format.js';
import { hourlySpend, inOneCurrency, priceOf, rounded } from '../plan/money.js';
import { limitsOf } from '../plan/schedule.js';
import { sizesIn } from './group-records.js';
import { groupKey, type PoolGroup } from './groups.js';

/** The members that a group has been raised for and that no entry stands for. It launches them as soon as it can. */
export function owedMembers(groups: Map<string, PoolGroup>): Node[] {
  return [...groups.values()].flatMap(({ iaas, name, named, listing, recordedSize = 0, machines, records }) => {
    const places = machines.filter(({ state }) => state !== 'forgetting').length;
    const size = Math.max(listing.group?.desired ?? recordedSize, ...sizesIn(records).map((open) => open.size));
    const length = named ? Math.max(0, size - places) : 0;
    return Array.from({ length }, () => ({ id: '', metadata: { iaas, group: name } }));
  });
}

/** The plan, less what would take the pool past `maxNodes` or `maxHourlyCost` once those members have come. */
export function leavingRoomForOwed(plan: Plan, snapshot: Snapshot, groups: Map<string, PoolGroup>): Plan {
  const owed = plan.add.length > 0 ? owedMembers(groups) : [];
  if (owed.length === 0) return plan;
  const { maxNodes } = limitsOf(snapshot);
  const { maxHourlyCost = Infinity } = snapshot.rule;
  const priced = (nodes: Node[]): number => priceOf(inOneCurrency({ ...snapshot, nodes }).nodes);
  const unclaimed = owed.map(({ metadata = {} }) => groupKey(metadata));
  let size = snapshot.nodes.length + owed.length;
  let cost = hourlySpend(inOneCurrency({ ...snapshot, nodes: [...snapshot.nodes, ...owed] }));
  const allows = (metadata: Labels): boolean => {
    // One more of the same group raises nothing: it waits for a member that is owed.
    const index = unclaimed.indexOf(groupKey(metadata));
    if (index !== -1) return unclaimed.splice(index, 1).length > 0;
    const after = rounded(cost + priced([{ id: '', metadata }]));
    if (size >= maxNodes || after > maxHourlyCost) return false;
    [size, cost] = [size + 1, after];
    return true;
  };
  const add = plan.add.filter(({ metadata }) => allows(metadata));
  if (add.length === plan.add.length) return plan;
  const names = [...new Set(owed.map(({ metadata }) => metadata?.group))].join(', ');
  const [code, limit] = size >= maxNodes ? ['max-nodes', 'maxNodes'] : ['max-hourly-cost', 'maxHourlyCost'];
  const message =
    `Group ${names} has yet to launch ${plural(owed.length, 'member')}, so ${limit} allows ${add.length} of ` +
    `${plural(plan.add.length, 'new node')}; raise ${limit}, or lower the group's size with "poolscale group scale".`;
  return { ...plan, add, reasons: [{ code, message }, ...plan.reasons] };
}
