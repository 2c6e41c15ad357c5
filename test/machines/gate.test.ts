import { expect, test } from 'vitest';
import { gate } from '../../src/machines/gate.js';
import { transition } from '../../src/machines/states.js';
import type { Evidence, Ground } from '../../src/model/evidence.js';
import type { Machine } from '../../src/model/machine.js';

const at = new Date(0);
const seen = (units: number | undefined, more: object = {}) => ({ lastSeen: { at, units, ...more } });
const watched = { seconds: 60, needed: 60 };
const evidence = (ground: Ground, facts: object) => ({ ground, at, watched, ...seen(0), ...facts }) as Evidence;

test.each<[Ground, object]>([
  ['drained', { node: 'closed' }],
  ['never-joined', { node: 'unseen', lastSeen: undefined }],
  ['duplicate', { node: 'open' }],
  ['dead', { node: 'down', ...seen(3) }],
  ['dead', { node: 'unseen' }],
  ['dead', { node: 'unseen', cloud: 'stopped', doubt: 'many are missing', ...seen(3) }],
  ['forced', { node: 'open', localData: true, ...seen(3) }],
  ['gone', { node: 'unseen', cloud: 'missing', doubt: 'many are missing', ...seen(3) }],
  ['gone', { node: 'open', cloud: 'destroyed' }],
])('a machine may go as %s with %j', (ground, facts) => {
  expect(gate(evidence(ground, facts))).toEqual({});
});

test.each<[Ground, object, string]>([
  ['drained', { node: 'open' }, 'open to new work'],
  ['drained', { node: 'closed', ...seen(1) }, 'holds 1 unit'],
  ['drained', { node: 'closed', ...seen(undefined) }, "can't be read"],
  ['drained', { node: 'closed', localData: true }, 'local data'],
  ['drained', { node: 'unseen' }, 'unseen'],
  ['never-joined', { node: 'open' }, 'alive'],
  ['never-joined', { node: 'unseen', doubt: 'many are missing' }, 'many are missing'],
  ['never-joined', { node: 'unseen', watched: { seconds: 59, needed: 60 } }, 'watched for 59s'],
  ['duplicate', { node: 'open', ...seen(1) }, 'holds 1 unit'],
  ['dead', { node: 'closed' }, 'alive'],
  ['dead', { node: 'down', ...seen(1, { pinned: 'backup' }) }, 'the pinned backup'],
  ['dead', { node: 'down', ...seen(0, { closed: true }) }, 'an operator had closed it'],
  ['dead', { node: 'down', keptBecause: 'is a manager' }, 'is a manager'],
  ['dead', { node: 'down', watched: undefined }, 'not been watched'],
  ['dead', { node: 'unseen', ...seen(2) }, 'may still be running'],
  ['dead', { node: 'unseen', lastSeen: undefined }, 'may still be running'],
  ['dead', { node: 'unseen', doubt: 'many are missing' }, 'many are missing'],
  ['gone', { node: 'open', cloud: 'missing' }, 'alive'],
  ['gone', { node: 'down', cloud: 'stopped' }, 'still has it'],
])('a machine may not go as %s with %j', (ground, facts, objection) => {
  expect(gate(evidence(ground, facts)).objection).toContain(objection);
});

test.each(['destroying', 'forgetting', 'gone'] as const)('no machine becomes %s but through the gate', (state) => {
  const machine = { _id: 'web-1', name: 'web-1', state: 'active', epoch: 1 } as Machine;
  expect(() => transition(machine, state)).toThrow('there is no evidence');
  expect(() => transition(machine, state, { evidence: evidence('dead', { node: 'open' }) })).toThrow('alive');
  expect(transition(machine, state, { evidence: evidence('dead', { node: 'down' }) }).patch.state).toBe(state);
});

test('a machine that is being destroyed does not go back into service', () => {
  const machine = { _id: 'web-1', name: 'web-1', state: 'destroying', epoch: 1 } as Machine;
  expect(() => transition(machine, 'active')).toThrow("web-1 is destroying, so it can't become active");
});
