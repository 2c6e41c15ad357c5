import { hostname, networkInterfaces } from 'node:os';
import type { Node } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { hostVolumesOf, lastingDataOf, localDataOf } from './local-data.js';
import type { NomadNode } from './replies.js';
import { ALL_POOLS, hasEnded, hostOf, type NomadState, type Placed, shownName } from './state.js';

const KEEP = 'poolscale.keep';

type Keeper = (node: NomadNode, allocations: Placed[]) => Pick<Node, 'keep' | 'localData'>;

/** Gives the function that tells what keeps a node, besides its units. */
export function keeper(state: NomadState, ownAllocation: string | undefined): Keeper {
  const interfaces = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  const ownAddresses = interfaces.filter(({ internal }) => !internal).map(({ address }) => address);
  const dormant = dormantData(state);
  const whyKept = (node: NomadNode, allocations: Placed[]): string | undefined => {
    const addresses = [hostOf(node.HTTPAddr), node.Attributes['unique.network.ip-address']];
    const isAt = (address: string): boolean => addresses.includes(address);
    const hasOwnName = node.Attributes['unique.hostname'] === hostname();
    if (hasOwnName || ownAddresses.some(isAt) || allocations.some(({ ID }) => ID === ownAllocation)) {
      return 'runs poolscale itself';
    }
    const isDeadServer = node.Status !== 'ready' && state.recentServers.some(isAt);
    if (isDeadServer || state.servers.some(isAt)) return 'is a Nomad server';
    if (node.Status === 'disconnected') return 'is disconnected, and its jobs allow it time to return';
    return node.Meta[KEEP] === 'true' ? `has the meta ${KEEP}=true` : dormant.get(node);
  };
  return (node, allocations) => {
    const hasDynamicVolume = Object.values(node.HostVolumes).some(({ ID }) => ID);
    const localData = hasDynamicVolume || allocations.some(leftData) || undefined;
    return defined({ keep: whyKept(node, allocations), localData });
  };
}

/** A sticky disk waits for the allocation's successor. */
function leftData(allocation: Placed): boolean {
  const dataOf = allocation.NextAllocation ? lastingDataOf : localDataOf;
  return hasEnded(allocation) && dataOf(allocation) !== undefined;
}

/** Nomad soon forgets where a stopped service ran, so its data may be on any node that had its volume by then. */
function dormantData({ jobs, nodes }: NomadState): Map<NomadNode, string> {
  const reasons = new Map<NomadNode, string>();
  for (const job of jobs.values()) {
    const stopped = job.TaskGroups.filter(({ Count }) => job.Stop || Count === 0);
    for (const volume of stopped.flatMap((group) => hostVolumesOf({ job, group }))) {
      for (const node of nodes) {
        const couldRunIt = [ALL_POOLS, node.NodePool].includes(job.NodePool) && node.CreateIndex < job.JobModifyIndex;
        if (!couldRunIt || !Object.hasOwn(node.HostVolumes, volume)) continue;
        reasons.set(node, `may hold the data of the stopped job ${shownName(job, job.ID)} in host volume ${volume}`);
      }
    }
  }
  return reasons;
}
