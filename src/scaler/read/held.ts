import { isStuck, type Machine } from '../../model/machine.js';
import type { Node } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { formatMoney } from '../../util/format.js';
import { converted } from '../plan/money.js';
import type { HeldMachine } from '../reports.js';
import { NEVER_OPENED } from './new-nodes.js';
import { NEVER_A_NODE, NOT_LISTED } from './nodes.js';
import type { Reading } from './reading.js';

export function heldMachines(reading: Reading): HeldMachine[] {
  return (reading.nodes ?? []).flatMap(({ node, machine }) => {
    const why = machine && whyHeld(reading, machine, node);
    if (!why) return [];
    const { _id } = machine;
    const { pricePerHour, currency } = converted(node, reading.snapshot?.exchange);
    const flag = [NEVER_A_NODE, NEVER_OPENED].includes(why) ? '' : ' --force';
    const isBeyondReach = why === NOT_LISTED || (isStuck(machine) && !machine.stuck);
    const command = isBeyondReach ? `poolscale machine release ${_id}` : `poolscale machine remove ${_id}${flag}`;
    return defined({ machine: _id, why, pricePerHour, currency, command });
  });
}

function whyHeld({ record, plan, doubt }: Reading, machine: Machine, node: Node): string | undefined {
  if (isStuck(machine)) return `can't be destroyed yet: ${machine.backoff?.error ?? 'it has taken on work'}`;
  if (machine.state === 'booting' && machine.backoff && doubt) return `may or may not have joined, as ${doubt}`;
  if (node.keep === NOT_LISTED) return NOT_LISTED;
  if (machine.neverOpened && node.useless && node.state === 'cordoned') return NEVER_OPENED;
  if (node.state !== 'unready') return undefined;
  if (node.deadSince === undefined) return node.keep;
  if (record.rule?.repairAfter === 'off') return 'is unready, and repairAfter is off';
  if (node.keep !== undefined && !machine.backoff) return node.keep;
  return plan?.reasons.some(({ code }) => code === 'mass-failure') ? 'is unready, like much of its pool' : undefined;
}

export function describeHeld({ machine, why, pricePerHour, currency, command }: HeldMachine): string {
  const cost =
    pricePerHour === undefined ? 'Its price is unknown' : `It costs ${formatMoney(pricePerHour, currency)} an hour`;
  return `${machine} ${why}. ${cost}; if it can't be brought back, "${command}" settles it.`;
}
