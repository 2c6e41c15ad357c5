import type { Evidence, Ground } from '../model/evidence.js';
import type { CloudMachine, Machine } from '../model/machine.js';
import type { ObservedNode } from '../model/observation.js';
import { defined } from '../util/collections.js';
import { formatDuration, plural } from '../util/format.js';
import { hasJoined, isClosed, isUnseen, sight } from './sighting.js';

/** For a ground that holds at once. */
export const NO_WAIT = { seconds: 0, needed: 0 };

type Check = (evidence: Evidence) => string | false | undefined;

const isAlive = ({ node }: Evidence): boolean => node === 'open' || node === 'closed';

const notAlive: Check = (evidence) => isAlive(evidence) && 'its node is alive';
const notOpen: Check = ({ node }) => node === 'open' && 'its node is open to new work';
const notKept: Check = ({ keptBecause }) => keptBecause && `it ${keptBecause}`;
const notClosedByOperator: Check = ({ lastSeen }) => lastSeen?.closed && 'an operator had closed it';
const notInCloud: Check = ({ cloud }) => cloud !== 'missing' && 'its cloud still has it';
const believed: Check = ({ doubt }) => doubt;

const noJobOrData: Check = (evidence) => {
  const { localData, lastSeen } = evidence;
  const loss = localData ? 'local data' : lastSeen?.pinned && `the pinned ${lastSeen.pinned}`;
  return loss && (isAlive(evidence) ? `it holds ${loss}` : `it held ${loss} when it was last seen`);
};

const empty: Check = ({ lastSeen }) => {
  if (lastSeen?.units === undefined) return "its units can't be read";
  return lastSeen.units > 0 && `it holds ${plural(lastSeen.units, 'unit')}`;
};

/** Absence proves nothing, unless the node was empty or was never there. A machine that is off runs nothing. */
const noUnseenWork: Check = ({ ground, node, cloud, doubt, lastSeen }) => {
  if (node !== 'unseen' || cloud === 'stopped') return false;
  const units = lastSeen?.units ?? (ground === 'dead' ? undefined : 0);
  if (units === 0) return doubt;
  const held = units === undefined ? 'work' : plural(units, 'unit');
  return `its node can't be seen, and may still be running the ${held} that it held`;
};

/** A node that was drained may have gone out of sight since. It can't be drained while it is. */
const seenEmpty: Check = (evidence) => {
  if (isAlive(evidence)) return empty(evidence);
  if (evidence.ground === 'drained' && !evidence.condemnedAt) return `its node is ${evidence.node}`;
  return noUnseenWork(evidence);
};

const watchedLongEnough: Check = ({ watched }) => {
  if (!watched) return 'it has not been watched';
  const { seconds, needed } = watched;
  return seconds < needed && `it has been watched for ${formatDuration(seconds)} of ${formatDuration(needed)}`;
};

export const CHECKS: Record<Ground, Check[]> = {
  drained: [noJobOrData, notKept, seenEmpty, notOpen],
  'never-joined': [notAlive, noJobOrData, notKept, noUnseenWork, watchedLongEnough],
  duplicate: [noJobOrData, seenEmpty],
  dead: [notAlive, noJobOrData, notKept, notClosedByOperator, noUnseenWork, watchedLongEnough],
  forced: [],
  gone: [notInCloud, notAlive, watchedLongEnough],
  'left-group': [believed],
};

/** Every destroy and every forget passes here. Without an objection the machine may go. */
export function gate(evidence: Evidence): { objection?: string } {
  // Once the cloud has destroyed the machine, there is nothing left to save.
  const checks = evidence.cloud === 'destroyed' ? [] : CHECKS[evidence.ground];
  const objection = checks.map((check) => check(evidence)).find(Boolean);
  return objection ? { objection } : {};
}

/** The evidence of one read of the machine's node, laid over what is remembered of it. */
export function evidenceOf(
  machine: Machine,
  node: ObservedNode | undefined,
  facts: Pick<Evidence, 'ground' | 'at' | 'cloud' | 'doubt' | 'watched'>,
  /** Where its provisioner has no cordon, the ledger's state is all that closes a node. */
  cordons = true,
): Evidence {
  const remembered = sight(machine, node, +facts.at);
  const stopping = node?.stopping && `is still shutting down ${node.stopping}`;
  const keptBecause = node?.keep ?? stopping ?? (node?.units ? undefined : machine.keptBecause);
  const alive = isClosed(node) || !cordons ? 'closed' : 'open';
  const state = isUnseen(node) ? 'unseen' : hasJoined(node) ? alive : 'down';
  const condemnedAt = machine.state === 'destroying' ? machine.stateSince : undefined;
  return defined({ ...facts, node: state, ...remembered, keptBecause, condemnedAt });
}

/** How a look-up by id reads as evidence. */
export function cloudStatus(found: CloudMachine | undefined): Evidence['cloud'] {
  if (!found) return 'missing';
  return found.state === 'stopped' ? 'stopped' : 'running';
}

const GROUNDS: Record<Ground, string> = {
  drained: 'drained and seen empty',
  'never-joined': 'never joined',
  duplicate: 'a duplicate that holds nothing',
  dead: 'dead',
  forced: 'forced by an operator',
  gone: 'gone from its cloud',
  'left-group': 'no longer in its group',
};

/** One line for people. */
export function describeEvidence({ ground, node, cloud, watched, lastSeen }: Evidence): string {
  const facts = [
    `node ${node}`,
    cloud && `cloud: ${cloud}`,
    watched?.needed && `watched for ${formatDuration(watched.seconds)} of ${formatDuration(watched.needed)}`,
    lastSeen?.units !== undefined && `${plural(lastSeen.units, 'unit')} at ${lastSeen.at.toISOString()}`,
  ];
  return `${GROUNDS[ground]} (${facts.filter(Boolean).join('; ')})`;
}
