import { gate } from './gate.js';
import type { Machine } from './machine.js';

/** States that an event is taking the machine through. Should its holder die, the next one carries on. */
export const PASSING_STATES = [
  'creating',
  'booting',
  'draining',
  'restoring',
  'destroying',
  'forgetting',
  'duplicate',
] as const;
/** States of a machine that is no longer poolscale's. Its entry stays a while, to know it if it turns up in a list. */
const FINAL_STATES = ['dropped', 'gone', 'released'] as const;

export type PassingState = (typeof PASSING_STATES)[number];
/** `active` has joined. `unjoined` has not and is left alone: an orphan, or one that was kept for inspection. */
export type MachineState = PassingState | 'active' | 'unjoined' | (typeof FINAL_STATES)[number];

/** Each state, and those that may follow it. */
export const NEXT_STATES: Record<MachineState, MachineState[]> = {
  creating: ['booting', 'dropped'],
  booting: ['active', 'unjoined', 'draining', 'destroying', 'forgetting', 'released'],
  active: ['draining', 'restoring', 'destroying', 'forgetting', 'gone', 'released'],
  unjoined: ['active', 'booting', 'draining', 'restoring', 'destroying', 'forgetting', 'gone', 'released'],
  draining: ['draining', 'restoring', 'destroying', 'forgetting'],
  restoring: ['active', 'draining', 'destroying', 'forgetting'],
  // Never back into service: a request to destroy it may be on its way.
  destroying: ['destroying', 'forgetting', 'released'],
  forgetting: ['forgetting', 'gone', 'unjoined', 'released'],
  duplicate: ['unjoined', 'draining', 'destroying', 'forgetting', 'released'],
  dropped: ['booting', 'unjoined', 'duplicate'],
  gone: ['unjoined', 'duplicate'],
  released: ['unjoined'],
};

/** Fields to set. An `undefined` one is taken off. */
export type MachinePatch = Partial<Omit<Machine, '_id' | 'epoch' | 'state'>>;

/** A change that applies only while the machine is as it was read. */
export interface MachineChange {
  key: string;
  epoch: number;
  patch: MachinePatch & { state?: MachineState };
}

/** A change that leaves the state as it is. */
export function amend({ _id: key, epoch }: Machine, patch: MachinePatch): MachineChange {
  return { key, epoch, patch };
}

/** The one way to change a state. Where that gives the machine up, `patch.evidence` must pass the gate. */
export function transition(machine: Machine, state: MachineState, patch: MachinePatch = {}): MachineChange {
  if (!NEXT_STATES[machine.state].includes(state))
    throw new Error(`${machine.name} is ${machine.state}, so it can't become ${state}`);
  if (state === 'destroying' || state === 'forgetting' || state === 'gone') {
    const objection = patch.evidence ? gate(patch.evidence).objection : 'there is no evidence against it';
    if (objection !== undefined) throw new Error(objection);
  }
  return { key: machine._id, epoch: machine.epoch, patch: { ...patch, state } };
}

export function isPassing({ state }: Pick<Machine, 'state'>): boolean {
  return (PASSING_STATES as readonly string[]).includes(state);
}

export function isLiving({ state }: Pick<Machine, 'state'>): boolean {
  return !(FINAL_STATES as readonly string[]).includes(state);
}

/** Whether the machine may have a node that counts. */
export function mayBeNode(machine: Machine): boolean {
  return isLiving(machine) && !['destroying', 'forgetting', 'duplicate'].includes(machine.state);
}
