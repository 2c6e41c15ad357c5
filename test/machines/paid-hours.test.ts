import { expect, test } from 'vitest';
import { paidUntil } from '../../src/machines/paid-hours.js';
import type { Machine } from '../../src/model/machine.js';

const at = (minutes: number) => new Date(minutes * 60_000);

test.each([
  ['is paid for one hour', 0, 1, 10, 61],
  ['is paid for each hour that it began', 0, 1, 70, 121],
  ['that was made hours after it was decided on is paid for at most an hour past its end', 0, 180, 200, 260],
])('a machine that is billed by the hour %s', (_, decided, made, ended, until) => {
  const times = { createdAt: at(decided), madeBy: at(made), stateSince: at(ended) };
  const machine = { state: 'gone', price: { pricePerHour: 1, billing: 'hour' }, ...times } as Machine;
  expect(new Date(paidUntil(machine, undefined))).toEqual(at(until));
});
