import type { Plan } from '../../model/plan.js';
import { type GroupBounds, groupKey, type Labels, type Node, type Snapshot } from '../../model/snapshot.js';
import { plural } from '../../util/format.js';
import { hourlySpend, inOneCurrency, priceOf, rounded } from './money.js';
import { limitsOf } from './schedule.js';
import { reason } from './wording.js';

export const GROUP_BOUNDS = 'group-bounds';

/** The plan, less what the clouds' own groups leave no room for. */
export function withinGroups(plan: Plan, snapshot: Snapshot): Plan {
  return snapshot.groups?.length ? leavingRoomForUnlaunched(withinBounds(plan, snapshot), snapshot) : plan;
}

export function unlaunchedMembers(groups: readonly GroupBounds[] = []): Node[] {
  return groups.flatMap(({ iaas, group, unlaunched = 0 }) =>
    Array.from({ length: unlaunched }, () => ({ id: '', metadata: { iaas, group } })),
  );
}

function withinBounds(plan: Plan, { nodes, groups = [] }: Snapshot): Plan {
  const leeway = new Map(
    groups.map(({ gain = Infinity, lose = Infinity, ...which }) => [groupKey(which), { gain, lose }]),
  );
  const allows = (metadata: Labels | undefined, way: 'gain' | 'lose'): boolean => {
    const left = leeway.get(groupKey(metadata ?? {}));
    return !left || left[way]-- > 0;
  };
  const metadataOf = new Map(nodes.map((node) => [node.id, node.metadata]));
  const add = plan.add.filter(({ metadata }) => allows(metadata, 'gain'));
  const remove = plan.remove.filter((id) => allows(metadataOf.get(id), 'lose'));
  const cut = plan.add.length - add.length + plan.remove.length - remove.length;
  if (cut === 0) return plan;
  const moves = plan.remove.length > 0 ? plan.moves.filter(({ from }) => remove.includes(from)) : plan.moves;
  const message = `The cloud's own group is at one of its bounds, so the plan goes without ${plural(cut, 'node')}`;
  const bounded = reason(GROUP_BOUNDS, message, { fix: '"poolscale group scale" changes its bounds' });
  return { ...plan, add, remove, moves, reasons: [...plan.reasons, bounded] };
}

/** The plan, less what would take the pool past `maxNodes` or `maxHourlyCost` once the unlaunched members have come. */
function leavingRoomForUnlaunched(plan: Plan, snapshot: Snapshot): Plan {
  const unlaunched = plan.add.length > 0 ? unlaunchedMembers(snapshot.groups) : [];
  if (unlaunched.length === 0) return plan;
  const { maxNodes } = limitsOf(snapshot);
  const { maxHourlyCost = Infinity } = snapshot.rule;
  const priced = (nodes: Node[]): number => priceOf(inOneCurrency({ ...snapshot, nodes }).nodes);
  const unclaimed = unlaunched.map(({ metadata = {} }) => groupKey(metadata));
  let size = snapshot.nodes.length + unlaunched.length;
  let cost = hourlySpend(inOneCurrency({ ...snapshot, nodes: [...snapshot.nodes, ...unlaunched] }));
  const allows = (metadata: Labels): boolean => {
    // One more of the same group raises nothing: it waits for a member that is yet to be launched.
    const index = unclaimed.indexOf(groupKey(metadata));
    if (index !== -1) return unclaimed.splice(index, 1).length > 0;
    const after = rounded(cost + priced([{ id: '', metadata }]));
    if (size >= maxNodes || after > maxHourlyCost) return false;
    [size, cost] = [size + 1, after];
    return true;
  };
  const add = plan.add.filter(({ metadata }) => allows(metadata));
  if (add.length === plan.add.length) return plan;
  const names = [...new Set(unlaunched.map(({ metadata }) => metadata?.group))].join(', ');
  const [code, limit] = size >= maxNodes ? ['max-nodes', 'maxNodes'] : ['max-hourly-cost', 'maxHourlyCost'];
  const message =
    `Group ${names} has yet to launch ${plural(unlaunched.length, 'member')}, so ${limit} allows ${add.length} of ` +
    plural(plan.add.length, 'new node');
  const fix = `raise ${limit}, or lower the group's size with "poolscale group scale"`;
  return { ...plan, add, reasons: [reason(code, message, { fix }), ...plan.reasons] };
}
