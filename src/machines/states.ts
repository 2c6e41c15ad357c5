import type { Machine, MachineChange, MachinePatch, MachineState } from '../model/machine.js';
import { gate } from './gate.js';

/** Each state, and those that may follow it. */
const NEXT_STATES: Record<MachineState, MachineState[]> = {
  creating: ['booting', 'dropped'],
  booting: ['active', 'unjoined', 'draining', 'destroying', 'forgetting', 'released'],
  active: ['draining', 'restoring', 'destroying', 'forgetting', 'gone', 'released'],
  unjoined: ['active', 'booting', 'draining', 'restoring', 'destroying', 'forgetting', 'gone', 'released'],
  draining: ['draining', 'active', 'restoring', 'destroying', 'forgetting'],
  restoring: ['active', 'draining', 'destroying', 'forgetting'],
  // Never back into service: a request to destroy it may be on its way.
  destroying: ['destroying', 'forgetting', 'released'],
  forgetting: ['forgetting', 'gone', 'unjoined', 'released'],
  duplicate: ['unjoined', 'draining', 'destroying', 'forgetting', 'released'],
  dropped: ['booting', 'unjoined', 'duplicate'],
  gone: ['unjoined', 'duplicate'],
  released: ['unjoined'],
};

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
