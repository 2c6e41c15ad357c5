import type { Machine } from '../../model/machine.js';
import type { Bulletin } from '../../provision/provisioner.js';
import { messageOf } from '../../util/errors.js';
import type { Uses } from '../context.js';
import type { Reading } from '../read/reading.js';

/** Tells a cluster what a visit has made of its pool. `ordered` are the machines that the visit itself has ordered. */
export function announce(
  context: Uses<'provisioners' | 'redactor' | 'log'>,
  reading: Reading,
  ordered: Machine[],
): void {
  const provisioner = context.provisioners.get(reading.provisioner ?? '');
  try {
    provisioner?.announce?.(bulletinOf(context, reading, ordered));
  } catch (error) {
    context.log.warn({ pool: reading.record.pool }, `could not tell the cluster of the plan: ${messageOf(error)}`);
  }
  // A reading may be kept for long, and this holds on to all of the planner's work.
  reading.outlook = undefined;
}

function bulletinOf({ redactor }: Uses<'redactor'>, reading: Reading, ordered: Machine[]): Bulletin {
  const { record, plan, nodes = [] } = reading;
  const outlook = reading.outlook?.();
  const booting = nodes.flatMap(({ node, machine }) =>
    machine?.state === 'creating' || machine?.state === 'booting'
      ? { machine, units: outlook?.awaited.get(node.id) ?? [] }
      : [],
  );
  const rented = [...ordered.map((machine) => ({ machine, units: machine.rentedFor ?? [] })), ...booting];
  const surplus = new Set(record.paused ? [] : outlook?.surplus);
  const removed = new Set(plan?.remove);
  const settled = nodes.map(({ node }) => node).filter(({ id, state }) => state !== 'draining' && !removed.has(id));
  return {
    pool: record.pool,
    rented: rented.map(({ machine: { name, metadata }, units }) => ({ name, metadata, units })),
    denied: (outlook?.denied ?? []).map(({ reason: { code, message }, units }) => {
      return { code, message: redactor.redact(message), units };
    }),
    surplus: new Map(settled.map(({ id }) => [id, surplus.has(id)])),
  };
}
