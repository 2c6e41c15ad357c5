import type { V1PodDisruptionBudget } from '@kubernetes/client-node';
import type { Requirement } from '../../../model/snapshot.js';
import { idOf } from '../api/collection.js';
import type { Pod } from './pod.js';
import { requirementsOf, selects } from './selectors.js';

export interface Budget {
  id: string;
  namespace: string;
  /** Without them it covers no pod. */
  members?: Requirement[];
  /** The pods that it lets nobody evict at present. */
  blocks: Pod['phase'][];
}

export function slimBudget(raw: V1PodDisruptionBudget): Budget {
  const { selector, unhealthyPodEvictionPolicy } = raw.spec ?? {};
  const { disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy = 0 } = raw.status ?? {};
  const sparesUnready = unhealthyPodEvictionPolicy !== 'AlwaysAllow' && currentHealthy < desiredHealthy;
  const guarded: Pod['phase'][] = sparesUnready ? ['ready', 'running'] : ['ready'];
  return {
    id: idOf(raw),
    namespace: raw.metadata?.namespace ?? '',
    members: selector && requirementsOf(selector),
    blocks: disruptionsAllowed > 0 ? [] : guarded,
  };
}

export function covers({ members }: Budget, { profile }: Pod): boolean {
  return members !== undefined && selects(members, profile.labels);
}

/** Why the budgets that cover a pod would refuse its eviction, as a phrase. */
export function budgetPin([budget, second]: Budget[], { phase }: Pod): string | undefined {
  if (budget && second) return `is under two disruption budgets, ${budget.id} and ${second.id}, so it can't be evicted`;
  return budget?.blocks.includes(phase)
    ? `is under the disruption budget ${budget.id}, which allows no eviction`
    : undefined;
}
