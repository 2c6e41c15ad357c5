import { expect, test } from 'vitest';
import { type DrainProgress, untilDrained, type WaitingUnit } from '../../../src/provision/scheduler/drain.js';

const unit = (name: string) => ({ owner: 'shop', name, because: 'no room' });

/** Plays the readings in order, and the last one for ever. Gives how often the drain was advanced. */
async function play(readings: (DrainProgress | Error)[], waitingBefore: WaitingUnit[] = []) {
  let [now, advances] = [0, 0];
  await untilDrained({
    waitingBefore,
    awaitsRunning: true,
    async look() {
      const reading = readings.length > 1 ? readings.shift()! : readings[0]!;
      if (reading instanceof Error) throw reading;
      return reading;
    },
    advance: async () => void advances++,
    clock: { now: () => now, sleep: async (ms) => void (now += ms) },
    signal: new AbortController().signal,
  });
  return advances;
}

test('a replacement that waits for a moment only holds further evictions back', async () => {
  const waiting = [[], [unit('new')], []].map((units) => ({ done: false, waiting: units }));
  expect(await play([...waiting, { done: true, waiting: [] }])).toBe(2);
});

test('a replacement that goes on waiting fails the drain, though the node is empty', async () => {
  await expect(play([{ done: true, waiting: [unit('old'), unit('new')] }], [unit('old')])).rejects.toThrow(
    'new is left waiting for a node: no room',
  );
});

test('as many waiting units as before are no fault of the drain', async () => {
  expect(await play([{ done: true, waiting: [unit('new')] }], [unit('old')])).toBe(0);
});

test('one failed read is borne, and several in a row are not', async () => {
  expect(await play([new Error('reset'), { done: true, waiting: [] }])).toBe(0);
  await expect(play([new Error('reset')])).rejects.toThrow("can't follow the drain: reset");
});

test('a replacement that runs for a moment and then fails, fails the drain', async () => {
  const [starting, running] = [false, true].map((done) => ({ done, waiting: [] }));
  await expect(play([starting, running, { done: false, waiting: [unit('new')] }])).rejects.toThrow('new is left');
});
