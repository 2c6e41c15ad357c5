import { groupBy } from '../util/collections.js';
import type { KnownMachine, NodeRef } from './provisioner.js';

/** A provider id of these kinds only repeats the node's name. */
const NAMES_NO_CLOUD = /^(k3s|rke2|kind|k0s):\/\//;

export interface NodeIdentity {
  providerId?: string;
  /** Its name or host name. */
  name: string;
}

/**
 * Gives the function that finds a node's machine: by provider id, or where either has none that names a cloud, by the
 * machine's name or cloud id. A name that two machines share matches neither, and an address never matches.
 */
export function machineMatcher(machines: KnownMachine[]): (node: NodeIdentity) => KnownMachine | undefined {
  const byProviderId = groupBy(machines, (machine) => machine.providerId && normalised(machine.providerId));
  const byName = groupBy(machines, (machine) => machine.name.toLowerCase());
  const byCloudId = groupBy(machines, (machine) => machine.cloudId);
  const sole = (found: KnownMachine[] | undefined): KnownMachine | undefined =>
    found?.length === 1 ? found[0] : undefined;
  return ({ providerId, name }) => {
    const namesake = sole(byName.get(name.toLowerCase())) ?? sole(byCloudId.get(name));
    if (!providerId || NAMES_NO_CLOUD.test(providerId)) return namesake;
    // A script need not report provider ids, and its machines would otherwise never be seen to join.
    return sole(byProviderId.get(normalised(providerId))) ?? (namesake?.providerId ? undefined : namesake);
  };
}

/** Where nodes go by name: the one that this node has, or would get. Until it joins, its id is its machine's key. */
export function nodeNameOf({ id, machine }: NodeRef): string {
  return id === machine?.key ? machine.name : id;
}

/** The cloud and the id. Controllers differ on how they spell the zone between the two, and on Tencent's name. */
function normalised(providerId: string): string {
  return providerId.replace(/^qcloud:/, 'tencentcloud:').replace(/:\/\/.*\//, '://');
}
