import { nodeLock, type OpenMove } from '../../events/types.js';
import { evidenceOf, gate, NO_WAIT } from '../../machines/gate.js';
import { hasJoined, isUnseen } from '../../machines/sighting.js';
import { isBeingDeleted, isStuck, type Machine, mayBeNode } from '../../model/machine.js';
import type { ObservedNode } from '../../model/observation.js';
import type { Capacity, Node, NodeState } from '../../model/snapshot.js';
import type { PoolObservation } from '../../provision/provisioner.js';
import { defined } from '../../util/collections.js';
import { describeBackoff, isWaiting } from '../backoff.js';
import type { Catalogue } from './catalogue.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';
import { identityOf } from './templates.js';
import { timerStart } from './watch.js';

/** A notice is acted on at once from so long before its machine ends. One that is this long overdue was false. */
export const NOTICE_MARGIN_MS = 180_000;

export const NEVER_A_NODE = 'has never been a node';
export const NOT_LISTED = 'is alive, yet its cloud does not list it';

/** A provisioner's answer, and when it was asked. */
export interface PoolView extends PoolObservation {
  provisioner: string;
  /** The view shows all that happened before this time. */
  asOf: number;
}

/** What has been read of a pool whose cluster has answered. */
export interface NodeSources extends Pick<Reading, 'record' | 'watch' | 'doubt'> {
  view: PoolView;
  catalogue: Catalogue;
  /** Keys of the machines that their cloud leaves out. */
  missing: Set<string>;
  isStopped(machine: Machine): boolean;
}

export interface MergedNode {
  node: Node;
  machine?: Machine;
  observed?: ObservedNode;
}

/** One node for each machine in the ledger, and for each observed node that is no machine of poolscale's. */
export function mergeNodes(sources: NodeSources): MergedNode[] {
  const { view } = sources;
  const { machines } = sources.record;
  const keys = new Set(machines.map((machine) => machine._id));
  const observedOf = new Map<string, ObservedNode>();
  const foreign: ObservedNode[] = [];
  for (const observed of view.nodes) {
    const key = observed.machine;
    if (key !== undefined && keys.has(key) && !observedOf.has(key)) observedOf.set(key, observed);
    else foreign.push(observed);
  }
  // A scheduler goes on listing a destroyed machine's node for a while.
  const dead = new Set(machines.filter((machine) => !mayBeNode(machine)).map((machine) => machine.node));
  const merged: MergedNode[] = foreign
    .filter((observed) => !dead.has(observed.id))
    .map((observed) => ({ node: withoutMachine(observed), observed }));
  const ids = new Set(view.nodes.map((observed) => observed.id));
  for (const machine of machines.filter(({ state }) => state !== 'forgetting')) {
    const observed = observedOf.get(machine._id);
    const id =
      observed?.id ?? [machine.node, machine._id].find((name) => name && !ids.has(name)) ?? `${machine._id} (machine)`;
    ids.add(id);
    merged.push({ node: machineNode(id, machine, observed, sources), machine, observed });
  }
  return merged;
}

function withoutMachine({ machine, closed, identity, stopping, ...node }: ObservedNode): Node {
  return node;
}

/** What a machine's node is expected to offer, by its template and its cloud. Its labels are those that the plan counted on. */
export function promisedOf(machine: Machine, { catalogue, view, record }: NodeSources): Capacity {
  const { offer = {}, marksKey = '' } = catalogue.machines.get(machine._id) ?? {};
  const { pricePerHour, maxPricePerMonth, currency, billing, ...promised } = offer;
  const learnt = record.state.learnt?.marks?.[marksKey]?.labels;
  return { ...promised, labels: { ...view.newNodeLabels, ...promised.labels, ...machine.labels, ...learnt } };
}

function machineNode(id: string, machine: Machine, observed: ObservedNode | undefined, sources: NodeSources): Node {
  const { watch, catalogue } = sources;
  const { backoff } = machine;
  const { offer = {}, template } = catalogue.machines.get(machine._id) ?? {};
  const { pricePerHour, maxPricePerMonth, currency, billing } = offer;
  const promised = promisedOf(machine, sources);
  const state = stateOf(machine, observed, sources);
  const since = state === 'unready' ? (machine.unreadySince ?? new Date(watch.now)) : machine.stateSince;
  const keep =
    observed?.keep ??
    whyKept(machine, observed, sources) ??
    (state === 'unready' ? whyNotDead(machine, observed, sources) : undefined);
  // A wait after a failed repair is no cause to think it any less dead.
  const isDead = state === 'unready' && keep === undefined;
  const isResting = machine.state === 'active' && isWaiting(backoff, watch.now);
  return defined({
    memory: promised.memory,
    cpu: promised.cpu,
    ...defined(contentsIn(state, machine, observed, promised)),
    id,
    name: observed ? observed.name : id === machine.name ? undefined : machine.name,
    state,
    stateSince: since.toISOString(),
    createdAt: machine.createdAt.toISOString(),
    leaving: machine.state === 'draining' || isBeingDeleted(machine) ? machine.leaving : undefined,
    template,
    outdated: isOutdated(machine, sources) || undefined,
    replace: machine.state === 'active' && !isResting ? orderFor(machine, watch.now) : undefined,
    replaces: machine.replaces,
    succeeds: machine.succeeds,
    metadata: machine.metadata,
    pricePerHour,
    maxPricePerMonth,
    currency,
    billing,
    unseen: (state === 'unready' && machine.joinedAt && isUnseen(observed) && !sources.isStopped(machine)) || undefined,
    deadSince: isDead ? timerStart(watch, machine.deadSince).toISOString() : undefined,
    useless: machine.useless,
    keep: keep ?? (isResting ? `is ${describeBackoff(backoff, watch.now)}` : undefined),
    localData: (observed?.units && state !== 'unready' ? observed.localData : machine.localData) || undefined,
  });
}

function isOutdated({ _id, buildHash, writtenHash, createdAt }: Machine, { catalogue, record }: NodeSources): boolean {
  const { template = -1, build } = catalogue.machines.get(_id) ?? {};
  if (buildHash === undefined || record.templates.length === 0 || build === buildHash) return false;
  // Then another process made it, with other defaults. The two would replace each other's machines for ever.
  const isAsWritten = writtenHash !== undefined && writtenHash === identityOf(record.templates[template])?.writtenHash;
  return !(isAsWritten && +createdAt > performance.timeOrigin);
}

function orderFor({ replace }: Machine, now: number): Node['replace'] {
  const left = Number(replace?.endsAt) - now;
  if (!replace || left < -NOTICE_MARGIN_MS) return undefined;
  return defined({ cause: replace.cause, because: replace.because, urgent: left <= NOTICE_MARGIN_MS || undefined });
}

function contentsIn(
  state: NodeState,
  machine: Machine,
  observed: ObservedNode | undefined,
  promised: Capacity,
): Partial<Node> {
  const seen = observed && withoutMachine(observed);
  switch (state) {
    case 'booting':
      // A half-started node has start-up taints and no labels, so what it will offer is what counts.
      return { ...promised, units: seen?.units ?? [] };
    case 'ready': {
      // It gets its labels only when it is admitted.
      const isNew = machine.state === 'creating' || machine.state === 'booting';
      return { ...seen, labels: isNew ? { ...promised.labels, ...seen?.labels } : seen?.labels };
    }
    case 'draining':
      // What a dead node held has gone elsewhere or is waiting, and must not be counted again.
      if (machine.leaving === 'repair') return { ...seen, units: [] };
      return seen ?? { units: mayBeNode(machine) ? null : [] };
    case 'unready':
      return seen ?? { units: null, problem: 'its provisioner does not report it' };
    case 'cordoned':
      return seen ?? { units: isBeingDeleted(machine) ? [] : null };
  }
}

function stateOf(machine: Machine, observed: ObservedNode | undefined, sources: NodeSources): NodeState {
  const { view, record, watch } = sources;
  switch (machine.state) {
    case 'creating':
    case 'booting':
    case 'restoring':
      return observed?.state === 'ready' ? 'ready' : 'booting';
    case 'unjoined':
      if (hasJoined(observed)) return observed.state;
      return !machine.keep && watch.now - machine.createdAt.getTime() < record.waitNewNodeMs ? 'booting' : 'unready';
    case 'active': {
      // The view may be older than the join or the restore.
      const lagging = machine.stateSince.getTime() > view.asOf && observed?.state !== 'ready';
      if (machine.cordoned?.alone && observed?.state === 'ready') return 'cordoned';
      return lagging ? (machine.cordoned ? 'cordoned' : 'booting') : (observed?.state ?? 'unready');
    }
    default:
      // As `draining` it would hold back every repair and removal until an operator or its cloud had seen to it.
      return isStuck(machine) || isBeingDeleted(machine) ? 'cordoned' : 'draining';
  }
}

function whyKept(
  machine: Machine,
  observed: ObservedNode | undefined,
  { view, missing }: NodeSources,
): string | undefined {
  if (machine.protected) return 'is delete-protected';
  if (isBeingDeleted(machine)) return 'is being deleted by its cloud';
  if (machine.keptBecause && !observed?.units) return `${machine.keptBecause}, as last seen`;
  if ((machine.provisioner ?? view.provisioner) !== view.provisioner)
    return `belongs to provisioner ${machine.provisioner}`;
  if (machine.state === 'unjoined' && !machine.joinedAt && !hasJoined(observed)) return NEVER_A_NODE;
  // Two machines of one name leave a node that is known only by its name tied to neither.
  if (!observed && view.nodes.some((node) => node.id === machine.node && !node.machine && hasJoined(node)))
    return `may be the node ${machine.node}, which is running`;
  if (['creating', 'booting', 'restoring'].includes(machine.state)) return `is still ${machine.state}`;
  return missing.has(machine._id) && hasJoined(observed) ? NOT_LISTED : undefined;
}

/** What the gate would have against repairing an unready node, however long it stayed so. */
function whyNotDead(machine: Machine, observed: ObservedNode | undefined, sources: NodeSources): string | undefined {
  const { doubt, watch } = sources;
  const cloud = sources.isStopped(machine) ? 'stopped' : undefined;
  const facts = { ground: 'dead', at: new Date(watch.now), cloud, doubt, watched: NO_WAIT } as const;
  const { objection } = gate(evidenceOf(machine, observed, facts));
  return objection && `is held, as ${objection}`;
}

/** Marks what other events are working on, so that a new plan keeps out of their way. */
export function markWorkInFlight(merged: MergedNode[], { pool, events }: PoolRecord): MergedNode[] {
  if (events.length === 0) return merged;
  const locks = new Set(events.flatMap((event) => event.locks ?? []));
  const moves = new Map<string, OpenMove>(
    events.flatMap((event) => event.openMoves ?? []).map((move) => [move.unit, move]),
  );
  const involved = new Set([...moves.values()].flatMap((move) => [move.from, move.to]));
  return merged.map((entry) => {
    const { node } = entry;
    if (!involved.has(node.id) && !locks.has(nodeLock(pool, entry.machine?._id ?? node.id))) return entry;
    const units = node.units?.map((unit) => {
      const move = moves.get(unit.id);
      if (move?.from !== node.id || unit.daemon) return unit;
      return node.state === 'draining'
        ? { ...unit, movingTo: move.to }
        : { ...unit, rebalance: false, movesToNewNode: true };
    });
    const keep = node.state === 'draining' ? node.keep : (node.keep ?? 'is in use by a running event');
    return { ...entry, node: { ...node, units: units ?? node.units, keep } };
  });
}
