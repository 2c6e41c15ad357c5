import type { Machine } from '../../machines/machine.js';
import { cloudNamed, type ScalerContext } from '../context.js';
import { belongsToAnother } from '../read/drift.js';

/** Why the cloud would refuse to destroy the machine, or poolscale may not, as a phrase. It asks afresh. */
export async function whyNotDestroyable(
  context: ScalerContext,
  machine: Machine,
  signal: AbortSignal,
): Promise<string | undefined> {
  const cloud = cloudNamed(context, machine.iaas);
  const { group: name } = machine.metadata;
  if (name !== undefined) {
    const { updating, desired, min, members } = await cloud.readGroup(name, signal);
    const member = members.find(({ id }) => id === machine.cloudId);
    if (!member) return undefined;
    if (updating) return `is in group ${name}, which is updating (${updating})`;
    if (member.protected) return 'is protected from scale-in';
    return desired <= min && member.state !== 'deleting'
      ? `is in group ${name}, which is at its own minimum of ${min}`
      : undefined;
  }
  const current = await cloud.lookUp(machine, signal);
  if (current && belongsToAnother(context, machine, current.labels)) return 'has the label of another installation';
  return current?.protected ? 'is delete-protected' : undefined;
}
