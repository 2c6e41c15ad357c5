import { isLiving, type Machine } from '../../model/machine.js';
import { parseRule } from '../../model/rule.js';
import type { LeavingCause } from '../../model/snapshot.js';
import { InputError } from '../../util/errors.js';
import { command } from '../../util/format.js';
import { type ActionResult, attemptAction, type AttemptOptions } from '../act/action.js';
import type { Decision } from '../act/decision.js';
import { drainOf } from '../act/from-plan.js';
import type { ScalerContext } from '../context.js';
import { movesOf } from '../plan/foresee.js';
import { withScaler } from '../plan/scalers/index.js';
import { planDrain } from '../plan/shrink/evacuation.js';
import type { Reading } from '../read/reading.js';
import type { PoolRecord } from '../read/stored.js';

/** An order that is in good form, and can't be carried out as things stand. */
export class RefusedError extends Error {
  override name = 'RefusedError';
}

type Order = Pick<AttemptOptions, 'adjust'> & {
  choose(reading: Reading, signal: AbortSignal): Decision | Promise<Decision>;
};

/** An order that has been accepted, as an event that may still be running. */
export interface Started {
  id: string;
  result: Promise<ActionResult>;
}

/** Starts an operator's order as an event under the pool's lock. */
export async function start(context: ScalerContext, pool: string, order: Order): Promise<Started> {
  const { id, result } = await context.turns.take(pool, () =>
    attemptAction(context, pool, { ...order, patient: true }),
  );
  if (id === undefined || !result) throw new Error('the order led to no action');
  return { id, result };
}

/** As `start`, and waits for the event's end. */
export async function operate(context: ScalerContext, pool: string, order: Order): Promise<ActionResult> {
  return (await start(context, pool, order)).result;
}

/** For an order on one machine: its back-off does not count, and without a rule of its own the pool's units must still fit. */
export function forOrderOn({ _id: key, provisioner }: Machine): (record: PoolRecord) => PoolRecord {
  return (record) => {
    const rule = record.rule ?? parseRule({ enabled: false, provisioner });
    const machines = record.machines.map((machine) =>
      machine._id === key ? { ...machine, backoff: undefined } : machine,
    );
    return { ...record, machines, rule: withScaler(rule) };
  };
}

/** The decision with the drain of this machine and its proof. `otherwise` is a clause on what else can be done. */
export function withDrain(
  decision: Decision,
  reading: Reading,
  key: string,
  leaving: LeavingCause,
  otherwise = '',
): Decision {
  const refuse = (cause: string, fix = ''): Error =>
    new RefusedError(`${key} can't be drained: ${cause.replace(/\.$/, '')}${fix}${otherwise}`);
  const { node } = reading.nodes?.find(({ machine }) => machine?._id === key) ?? {};
  if (!node || !reading.snapshot) throw refuse(reading.errors.join('; '));
  if (node.state === 'unready') throw refuse(`its node is unready${node.problem ? ` (${node.problem})` : ''}`);
  const proof = planDrain(reading.snapshot, [node.id]);
  if ('blocked' in proof)
    throw refuse(proof.blocked, proof.isFull && `; ${command('machine', 'replace', key)} rents a new one first`);
  const moves = movesOf(proof.transfers);
  return {
    ...decision,
    plan: decision.plan && { ...decision.plan, moves },
    ...drainOf(reading, [node.id], moves, leaving),
  };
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
  if (!machine) throw new RefusedError(`${key} has left the ledger meanwhile`);
  const busy = events.find(
    ({ _id, running, openMoves = [] }) =>
      running &&
      (_id.toHexString() === machine.holder ||
        openMoves.some((move) => [move.fromMachine, move.toMachine].includes(key))),
  );
  if (busy) throw new RefusedError(`event ${busy._id.toHexString()} is at work on ${key}; wait for it, or cancel it`);
  return machine;
}
