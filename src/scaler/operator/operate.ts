import { isLiving, type Machine } from '../../model/machine.js';
import { InputError } from '../../util/errors.js';
import { type ActionResult, attemptAction, type AttemptOptions } from '../act/action.js';
import type { Decision } from '../act/decision.js';
import type { ScalerContext } from '../context.js';
import type { Reading } from '../read/reading.js';
import type { PoolRecord } from '../read/stored.js';

type Order = Pick<AttemptOptions, 'adjust'> & {
  choose(reading: Reading, signal: AbortSignal): Decision | Promise<Decision>;
};

/** Carries out an operator's order as an event under the pool's lock, and waits for its end. */
export async function operate(context: ScalerContext, pool: string, order: Order): Promise<ActionResult> {
  const { result } = await context.turns.take(pool, () => attemptAction(context, pool, { ...order, patient: true }));
  if (!result) throw new Error('the order led to no action');
  return result;
}

/** The living machine with this key, name, cloud id or node id. */
export async function machineNamed(context: ScalerContext, id: string): Promise<Machine> {
  const machines = (await context.ledger.list()).filter(isLiving);
  const exact = machines.filter((machine) => machine._id === id);
  const [machine, other] = exact.length > 0 ? exact : machines.filter((m) => [m.name, m.cloudId, m.node].includes(id));
  if (!machine)
    throw new InputError(`the ledger has no machine ${id}; "poolscale machine list" shows those that it has`);
  if (other) throw new InputError(`${id} could be ${machine._id} or ${other._id}; give one of those`);
  return machine;
}

/** The machine as it stands under the lock, provided that no running event is at work on it. */
export function idleMachine({ machines, events }: PoolRecord, key: string): Machine {
  const machine = machines.find(({ _id }) => _id === key);
  if (!machine) throw new Error(`${key} has left the ledger meanwhile`);
  const busy = events.find(
    ({ _id, running, openMoves = [] }) =>
      running &&
      (_id.toHexString() === machine.holder ||
        openMoves.some((move) => [move.fromMachine, move.toMachine].includes(key))),
  );
  if (busy) throw new Error(`event ${busy._id.toHexString()} is at work on ${key}; wait for it, or cancel it`);
  return machine;
}
