import { isIP } from 'node:net';
import type { KnownMachine, ObservedNode } from '../model/observation.js';
import { warningAbout } from '../plugin/findings.js';
import type { Finding } from '../plugin/plugin.js';
import { groupBy } from '../util/collections.js';
import type { NodeRef } from './provisioner.js';

/** A provider id of these kinds only repeats the node's name. */
const NAMES_NO_CLOUD = /^(k3s|rke2|kind|k0s):\/\//;
/** The host name that EC2 makes from a private address. */
const ADDRESS_NAME = /^ip-(\d+-\d+-\d+-\d+)(\.|$)/i;

export interface NodeIdentity {
  providerId?: string;
  /** Its name or host name. */
  name: string;
  addresses?: string[];
}

/**
 * Gives the function that finds a node's machine: by provider id, or where either has none that names a cloud, by the
 * machine's name or cloud id, which a domain may follow. A name that two machines share matches neither, and an address
 * never matches.
 */
export function machineMatcher(machines: KnownMachine[]): (node: NodeIdentity) => KnownMachine | undefined {
  const byProviderId = groupBy(machines, (machine) => machine.providerId && normalised(machine.providerId));
  const byName = groupBy(machines, (machine) => machine.name.toLowerCase());
  const byCloudId = groupBy(machines, (machine) => machine.cloudId);
  const sole = (found: KnownMachine[] | undefined): KnownMachine | undefined =>
    found?.length === 1 ? found[0] : undefined;
  return ({ providerId, name }) => {
    const [host = name] = isIP(name) ? [] : name.split('.');
    const namesake = sole(byName.get(name.toLowerCase())) ?? sole(byCloudId.get(name) ?? byCloudId.get(host));
    if (!namesCloud(providerId)) return namesake;
    // A script need not report provider ids, and its machines would otherwise never be seen to join.
    return sole(byProviderId.get(normalised(providerId))) ?? (namesake?.providerId ? undefined : namesake);
  };
}

/**
 * Gives the function that finds, among live nodes of no machine, one with a machine's private address. Addresses are used
 * again and in other networks, so that is enough to keep the machine, and not enough to act on the node.
 */
export function lookalikeFinder<Node extends NodeIdentity>(
  strangers: Node[],
): (machine: KnownMachine) => Node | undefined {
  const entries = strangers.flatMap((node) =>
    [addressInName(node.name), ...(node.addresses ?? [])].flatMap((address) => (address ? { address, node } : [])),
  );
  const byAddress = groupBy(entries, ({ address }) => address);
  return ({ addresses, providerId }) =>
    byAddress.get(addresses.private ?? '')?.find(({ node }) => !providerId || !namesCloud(node.providerId))?.node;
}

/** Stands for the node of a machine that has a lookalike. Nothing is known of it, and it keeps the machine. */
export function unmatchedNode(machine: KnownMachine, lookalike: NodeIdentity): ObservedNode {
  const keep = `may be the node ${lookalike.name}, which has its address; give that the host name ${machine.name}`;
  return {
    id: machine.key,
    machine: machine.key,
    state: 'unready',
    unseen: true,
    units: null,
    keep,
    problem: `it ${keep}`,
  };
}

/** For `check`: the nodes that nothing but an address ties to a machine. */
export function hostNameWarnings(nodes: NodeIdentity[]): Finding[] {
  const names = nodes
    .filter(({ name, providerId }) => addressInName(name) && !namesCloud(providerId))
    .map(({ name }) => name);
  const fix = "have a group's members take their instance id as their host name";
  return warningAbout('host names', names, `named after an address, which matches no machine; ${fix}`);
}

/** Where nodes go by name: the one that this node has, or would get. Until it joins, its id is its machine's key. */
export function nodeNameOf({ id, machine }: NodeRef): string {
  return id === machine?.key ? machine.name : id;
}

function namesCloud(providerId: string | undefined): providerId is string {
  return Boolean(providerId) && !NAMES_NO_CLOUD.test(providerId ?? '');
}

function addressInName(name: string): string | undefined {
  return isIP(name) ? name : ADDRESS_NAME.exec(name)?.[1]?.replaceAll('-', '.');
}

/** The cloud and the id. Controllers differ on how they spell the zone between the two, and on Tencent's name. */
function normalised(providerId: string): string {
  return providerId.replace(/^qcloud:/, 'tencentcloud:').replace(/:\/\/.*\//, '://');
}
