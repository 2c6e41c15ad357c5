import { type Miss, missOf, type Success } from '../../machines/breaker.js';
import { holdsWork } from '../../machines/sighting.js';
import type { Machine } from '../../model/machine.js';
import { whyRefuses } from '../../model/matching.js';
import type { Rule } from '../../model/rule.js';
import type { Reason, Unit } from '../../model/snapshot.js';
import { lazy } from '../../util/collections.js';
import { formatDuration } from '../../util/format.js';
import { hasRoomFor } from '../plan/index.js';
import type { Refusal } from '../pool-store.js';
import { type MergedNode, type NodeSources, promisedOf } from './nodes.js';

export const NEVER_OPENED = 'was closed when it joined, and has stayed so';
const MOST_REFUSALS = 5000;
/** Of the waiting units that a new node was not rented for, how many are tried on it. */
const MOST_TRIED = 20;

/** How the pool's new nodes have done by the work that they were rented for. */
export interface Findings {
  /** With each new node that can't take waiting work yet as still `booting`. */
  nodes: MergedNode[];
  /** The machines whose time to take work is up, each with its miss if it is one. */
  judged: Map<Machine, Miss | undefined>;
  successes: Success[];
  refusals: Refusal[];
  notices: Reason[];
}

/**
 * A node can be ready minutes before its devices are, or before a start-up taint is lifted. So for `waitNewNode` after
 * it joins it is counted on as it was promised, and only then judged.
 */
export function judgeNewNodes(
  all: MergedNode[],
  sources: NodeSources,
  rule: Rule,
  waiting: Map<string, Unit>,
): Findings {
  const { waitNewNodeMs, state } = sources.record;
  const { now } = sources.watch;
  const present = new Set(all.map(({ node }) => node.id));
  const refusedBy = new Map(
    (state.refusals ?? [])
      .filter(({ unit }) => waiting.has(unit))
      .map(({ unit, nodes }) => [unit, nodes.filter((id) => present.has(id))]),
  );
  const findings: Omit<Findings, 'nodes' | 'refusals'> = { judged: new Map(), successes: [], notices: [] };
  const others = lazy(() => [...waiting.values()].filter((unit) => !unit.daemon).slice(0, MOST_TRIED));

  const nodes = all.map((merged): MergedNode => {
    const { node, machine } = merged;
    // A pass can see the node ready before the ledger has its join.
    const isJoining = node.state === 'ready' && (machine?.state === 'creating' || machine?.state === 'booting');
    const joinedAt = isJoining ? now : machine?.state === 'active' ? machine.joinedAt?.getTime() : undefined;
    if (!machine || joinedAt === undefined) return merged;
    const { rentedFor = [] } = machine;
    const awaiting = rentedFor.flatMap((id) => waiting.get(id) ?? []);
    // Which of a workload's units a node gets is the scheduler's choice.
    const apps = new Set(awaiting.flatMap(({ app }) => app ?? []));
    const tookAlike = apps.size > 0 && node.units?.some(({ app = '', daemon }) => !daemon && apps.has(app));
    const tookNone = awaiting.length > 0 && awaiting.length === rentedFor.length && !tookAlike;
    const isSettling = Math.abs(now - joinedAt) < waitNewNodeMs;
    const helped = holdsWork(node) && !tookNone && !machine.useless;
    if (!isJoining) findings.successes.push({ machine, helped, lasted: !isSettling && node.state === 'ready' });
    const isDown = node.state === 'unready' && !node.unseen && !sources.missing.has(machine._id);
    if (isSettling && isDown && !holdsWork(node)) {
      const miss = missOf(machine, 'went down just after it joined', now);
      findings.judged.set(machine, { ...miss, units: [], unfit: 'down' });
      return machine.trial ? { ...merged, node: { ...node, useless: true } } : merged;
    }
    if (!isSettling && machine.rentedFor === undefined) return merged;

    // Work that is made anew while it waits changes its ids.
    const meant =
      awaiting.length > 0 ? awaiting : others().filter((unit) => !whyRefuses(promisedOf(machine, sources), unit));
    const isShut = machine.neverOpened && node.state === 'cordoned';
    const refusal = node.state === 'ready' ? meant.map((unit) => whyRefuses(node, unit)).find(Boolean) : undefined;
    const lack = isShut ? NEVER_OPENED : refusal;
    if (isSettling) {
      if (!lack) return merged;
      const left = formatDuration((joinedAt + waitNewNodeMs - now) / 1000);
      const message = `Node ${node.name ?? node.id} ${lack}, so waiting work can't go there; it is counted on for ${left} more.`;
      findings.notices.push({ code: 'settling', message });
      const { labels, taints, resources } = promisedOf(machine, sources);
      const keep = node.keep ?? 'is still settling';
      return { ...merged, node: { ...node, state: 'booting', labels, taints, resources, keep, problem: `it ${lack}` } };
    }

    const refused = awaiting.filter((unit) => whyRefuses(node, unit) ?? hasRoomFor(node, unit, rule));
    if (node.state === 'ready')
      for (const { id } of refused) refusedBy.set(id, [...new Set([...(refusedBy.get(id) ?? []), node.id])]);
    const isIdle = !holdsWork(node) && !node.unseen && (isShut || node.state !== 'cordoned');
    const isMiss = isIdle ? awaiting.length > 0 || lack !== undefined : tookNone && refused.length > 0;
    const cause =
      lack ?? (node.state === 'unready' ? 'went down' : 'was given none of the work that it was rented for');
    const miss: Miss = {
      ...missOf(machine, cause, now),
      ...(!isIdle && { excused: true }),
      ...(isShut && { unfit: 'closed' }),
    };
    findings.judged.set(machine, isMiss ? miss : undefined);
    return isMiss ? { ...merged, node: { ...node, useless: true } } : merged;
  });

  const refusals = [...refusedBy].filter(([, by]) => by.length > 0).map(([unit, by]) => ({ unit, nodes: by }));
  return { ...findings, nodes, refusals: refusals.slice(0, MOST_REFUSALS) };
}
