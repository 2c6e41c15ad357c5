import type { Backlog } from '../../demand/queue.js';
import { fleetOn, isNamedAfter, type Names } from '../../demand/runners.js';
import type { Machine } from '../../model/machine.js';
import type { Node } from '../../model/snapshot.js';
import type { MergedNode } from './nodes.js';

const namesOf = ({ node, machine }: MergedNode): Names => [node.id, machine?.name];

/** Shows the planner the jobs that run inside runners. Without them a busy node would look free, and surplus. */
export function markRunners(merged: MergedNode[], backlog: Backlog | undefined, all: Machine[]): MergedNode[] {
  if (!backlog?.fleet) return merged;
  const { fleet, like } = backlog;
  const known = [...merged.flatMap(namesOf), ...all.flatMap(({ name, node }) => [name, node])];
  const stranger = fleet.running.find(({ runner, fits }) => fits && !isNamedAfter(runner, known));
  return merged.map((entry) => {
    const { node, machine } = entry;
    if (!node.units || (node.state !== 'ready' && node.state !== 'cordoned')) return entry;
    const { runners, running } = fleetOn(fleet, namesOf(entry));
    const marks: Partial<Node> = {};
    if (running.length > 0) {
      // A job that has a container of its own is a pinned unit already.
      const seen = node.units.filter(({ pinned, daemon }) => pinned && !daemon).length;
      const jobs = running.slice(seen).map(({ runner }, index) => {
        const id = `${node.id}/job-${index + 1}`;
        return { ...like, id, name: 'a job', pinned: true, pinnedBecause: `is inside runner ${runner}` };
      });
      marks.units = [...node.units.map((unit) => ({ ...unit, rebalance: false })), ...jobs];
    } else if (runners.length === 0 && stranger) {
      marks.keep =
        node.keep ?? `has no runner of its name, and may be where runner "${stranger.runner}" is running a job`;
    }
    // No waiting job will start on it. One that is being restored is about to open.
    if (runners.length > 0 && !runners.some(({ isOpen }) => isOpen) && machine?.state !== 'restoring')
      marks.state = 'cordoned';
    return { ...entry, node: { ...node, ...marks } };
  });
}
