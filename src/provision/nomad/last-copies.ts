// In a drain Nomad stops an allocation before it starts the replacement, whatever the job says. It goes on while a group has
// more than `count` less `migrate.max_parallel` allocations whose health is known, even known to be bad.
import { best, groupBy } from '../../util/collections.js';
import { groupKey, isLive, isRunning, type NomadNode, type NomadState, type Placed } from './state.js';

export function isHealthy(allocation: Placed): boolean {
  return isRunning(allocation) && allocation.DeploymentStatus?.Healthy === true;
}

/**
 * For each service that drains could take down, the one allocation that must stay, with the reason as a phrase. The choice
 * holds while others move, since their replacements are younger. A node that is not up has nothing that stays.
 */
export function lastCopies(
  { allocations, nodes }: NomadState,
  isRented: (node: NomadNode) => boolean,
): Map<Placed, string> {
  const up = new Map(nodes.filter(({ Status }) => Status === 'ready').map((node) => [node.ID, node]));
  const faultsOf = (copy: Placed): number => {
    const node = up.get(copy.NodeID) as NomadNode;
    const worstFirst = [!isHealthy(copy), !isRunning(copy), node.SchedulingEligibility !== 'eligible', isRented(node)];
    return worstFirst.reduce((rank, fault) => 2 * rank + Number(fault), 0);
  };
  const live = allocations.filter((each) => each.job.Type === 'service' && isLive(each) && up.has(each.NodeID));
  const kept = new Map<Placed, string>();
  for (const copies of groupBy(live, groupKey).values()) {
    const because = whyExposed(copies);
    const last = because && best(copies, (a, b) => faultsOf(a) - faultsOf(b) || byAge(a, b));
    if (last) kept.set(last, because);
  }
  return kept;
}

function byAge(a: Placed, b: Placed): number {
  return a.CreateIndex - b.CreateIndex || a.ID.localeCompare(b.ID);
}

function whyExposed(copies: Placed[]): string | undefined {
  const { Count, Migrate } = (best(copies, (a, b) => b.JobVersion - a.JobVersion) as Placed).group;
  const { MaxParallel = 1 } = Migrate ?? {};
  if (Count <= 1) return "is a service's only copy (a count of 2 moves with no gap)";
  if (Count <= MaxParallel) {
    return `is of a group that would all stop at once (set migrate.max_parallel below ${Count})`;
  }
  const unhealthy = copies.filter((copy) => copy.DeploymentStatus?.Healthy === false).length;
  return Count - unhealthy <= MaxParallel
    ? 'is of a group that Nomad could leave with only unhealthy copies'
    : undefined;
}
