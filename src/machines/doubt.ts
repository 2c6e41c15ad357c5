import { type Machine, mayBeNode } from '../model/machine.js';
import type { ObservedNode } from '../model/observation.js';
import { groupBy } from '../util/collections.js';
import { listSome, plural } from '../util/format.js';

/** An answer is doubted if it leaves out at least this many of a pool's nodes or machines, and more than this share. */
export const MANY = { count: 2, share: 1 / 3 };

/** Why an answer that leaves these out can't be believed, if they are many. */
function doubt(who: string, omitted: Machine[], expected: number, noun: string): string | undefined {
  if (omitted.length < MANY.count || omitted.length <= expected * MANY.share) return undefined;
  const names = listSome(omitted.map(({ name }) => name));
  return `${who} shows nothing of ${omitted.length} of the pool's ${plural(expected, noun)} (${names})`;
}

/** `machines` are one pool's. One that its cloud shows stopped has cause to be absent. */
export function doubtAboutCluster(
  provisioner: string,
  nodes: ObservedNode[],
  machines: Machine[],
  isStopped: (machine: Machine) => boolean,
): string | undefined {
  const shown = new Set(nodes.map((node) => !node.unseen && node.machine));
  const expected = machines.filter((m) => m.joinedAt && mayBeNode(m) && m.provisioner === provisioner);
  const omitted = expected.filter((machine) => !shown.has(machine._id) && !isStopped(machine));
  return doubt(`provisioner ${provisioner}`, omitted, expected.length, 'node');
}

/** Each cloud is judged on its own share of the pool. */
export function doubtAboutClouds(missing: Machine[], machines: Machine[]): string | undefined {
  return [...groupBy(missing.filter(mayBeNode), ({ iaas }) => iaas)]
    .map(([name, omitted]) => {
      const expected = machines.filter((machine) => machine.iaas === name && mayBeNode(machine));
      return doubt(`iaas ${name}`, omitted, expected.length, 'machine');
    })
    .find(Boolean);
}
