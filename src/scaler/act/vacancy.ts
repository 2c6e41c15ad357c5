import type { ObservedNode } from '../../provision/provisioner.js';
import { listSome } from '../../util/format.js';
import type { Unit } from '../plan/types.js';

export function namesOf(units: Unit[]): string {
  return listSome(units.map((unit) => unit.name ?? unit.id));
}

/** Why the node can't be emptied by moving the planned units. */
export function obstacleOn(node: ObservedNode | undefined, planned: Set<string>): string | undefined {
  if (!node) return 'its provisioner no longer reports it';
  if (node.state === 'unready' || node.units === null)
    return `its units can't be read${node.problem ? `: ${node.problem}` : ''}`;
  if (node.keep) return `it ${node.keep}`;
  if (node.localData) return 'it holds local data';
  const unplanned = node.units.filter((unit) => !unit.daemon && !planned.has(unit.id));
  return unplanned.length > 0 ? `new work landed on it: ${namesOf(unplanned)}` : undefined;
}
