import { isStuck, type Machine } from '../../model/machine.js';
import type { Node, Reason } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { formatMoney, shellWord } from '../../util/format.js';
import { converted } from '../plan/money.js';
import { reason } from '../plan/wording.js';
import type { HeldMachine } from '../reports.js';
import { NEVER_OPENED } from './new-nodes.js';
import { NEVER_A_NODE, NOT_LISTED } from './nodes.js';
import type { Reading } from './reading.js';

const UNDESTROYED = "can't be destroyed yet";
const SETTLES = { release: 'gives it up', remove: 'destroys it', force: 'destroys it with all that it holds' };

export function heldMachines(reading: Reading): HeldMachine[] {
  return (reading.nodes ?? []).flatMap(({ node, machine }) => {
    const why = machine && whyHeld(reading, machine, node);
    if (!why) return [];
    const { _id } = machine;
    const { pricePerHour, currency } = converted(node, reading.snapshot?.exchange);
    const isBeyondReach = why === NOT_LISTED || (isStuck(machine) && !machine.stuck);
    const settledBy = isBeyondReach ? 'release' : [NEVER_A_NODE, NEVER_OPENED].includes(why) ? 'remove' : 'force';
    const command = `poolscale machine ${isBeyondReach ? 'release' : 'remove'} ${shellWord(_id)}${settledBy === 'force' ? ' --force' : ''}`;
    return defined<HeldMachine>({
      machine: _id,
      why,
      problem: node.problem,
      pricePerHour,
      currency,
      command,
      settledBy,
    });
  });
}

function whyHeld({ record, plan, doubt }: Reading, machine: Machine, node: Node): string | undefined {
  if (isStuck(machine)) return `${UNDESTROYED}: ${machine.backoff?.error ?? 'it has taken on work'}`;
  if (machine.state === 'booting' && machine.backoff && doubt) return `may or may not have joined, as ${doubt}`;
  if (node.keep === NOT_LISTED) return NOT_LISTED;
  if (machine.neverOpened && node.useless && node.state === 'cordoned') return NEVER_OPENED;
  if (node.state !== 'unready') return undefined;
  if (node.deadSince === undefined) return node.keep;
  if (record.rule?.repairAfter === 'off') return 'is unready, and repairAfter is off';
  if (node.keep !== undefined && !machine.backoff) return node.keep;
  return plan?.reasons.some(({ code }) => code === 'mass-failure') ? 'is unready, like much of its pool' : undefined;
}

/** `more` machines are held besides. `limitFix` lifts a limit that they use up. */
export function heldReason(
  { machine, why, problem, pricePerHour, currency, command, settledBy }: HeldMachine,
  more = 0,
  limitFix?: string,
): Reason {
  const cost =
    pricePerHour === undefined ? 'Its price is unknown' : `It costs ${formatMoney(pricePerHour, currency)} an hour`;
  const others = more > 0 ? `, and ${more} more ${more > 1 ? 'are' : 'is'} held` : '';
  const isAway = settledBy === 'force' && !why.startsWith(UNDESTROYED);
  const fix = `${isAway ? 'bring it back' : 'mend that'}, or if that can't be done, "${command}" ${SETTLES[settledBy]}${limitFix ? `. Until then it uses up a limit, so the pool can't grow. ${limitFix}` : ''}`;
  return reason(
    'machines-held',
    `Machine ${machine} ${why}.${problem ? ` Its node is unready: ${problem}.` : ''} ${cost}${others}`,
    { fix },
  );
}
