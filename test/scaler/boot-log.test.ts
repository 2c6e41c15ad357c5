import { afterEach, expect, test, vi } from 'vitest';
import type { IaasDriver } from '../../src/iaas/driver.js';
import { BOOT_LOG_BYTES } from '../../src/plugin/boot-log.js';
import { IMAGE } from '../support/aws/index.js';
import { newGate } from '../support/wait.js';
import { useWorlds } from '../support/world.js';
import { useCloudWorlds } from './clouds/world.js';

const newWorld = useWorlds();
const { onAws } = useCloudWorlds();
const SECRET = 'the-join-token-of-this-cluster';

afterEach(() => void vi.restoreAllMocks());

async function neverJoining(readConsole: IaasDriver['readConsole'], rule = {}) {
  const world = await newWorld({
    rule: { waitNewNode: 0.1, ...rule },
    config: { secrets: { join: SECRET } },
    iaas: (cloud) => ({ sim: Object.assign(cloud, { readConsole }) }),
  });
  world.cluster.options.bootMs = Infinity;
  async function fail() {
    await world.pass();
    const [{ error, steps }] = await world.history();
    expect(world.cloud.machines.size).toBe(0);
    return { error, told: steps.flatMap(({ message }) => /: ((its )?boot log.*)/.exec(message)?.[1] ?? []) };
  }
  return { world, fail };
}

test("the event has the log's last different lines, and its error the very last", async () => {
  const early = Array.from({ length: 30 }, (_, i) => `line ${i}`);
  const retries = Array<string>(50).fill('E: no mirror\r\nstill trying');
  const routine = [
    '+--[ED25519 256]--+',
    '|        S . + .+O|',
    'util.py[WARNING]: Running module scripts-user failed',
    'Cloud-init v. 22.4.2 finished at noon',
  ];
  const { fail } = await neverJoining(async () => [...early, ...retries, 'gave up', ...routine, ''].join('\n'));
  const { error, told } = await fail();
  const last = ['E: no mirror', 'still trying', 'gave up'];
  expect(told).toEqual([...early.slice(-17), ...last].map((line) => `boot log: ${line}`));
  expect(error).toMatch(
    /did not join within 0.1s, its waitNewNode; its boot log ends: E: no mirror \| still trying \| gave up$/,
  );
});

test('secrets, keys, control characters and a first line that was cut are left out', async () => {
  const lines = [
    SECRET.slice(4),
    `+ join --token ${SECRET.slice(0, 9)}\u001b[1m${SECRET.slice(9)}`,
    `key: ${'Qk9vdA/+'.repeat(8)}`,
    '\u0007\u001b[2Jcleared',
    'long '.repeat(BOOT_LOG_BYTES / 5),
  ];
  const { world, fail } = await neverJoining(async () => lines.join('\n'));
  expect((await fail()).told).toEqual([
    'boot log: + join --token [redacted]',
    'boot log: key: [redacted]',
    'boot log: cleared',
    `boot log: ${'long '.repeat(60).trim()}…`,
  ]);
  expect(world.logs.join()).not.toContain(SECRET.slice(9));
});

test('a read that fails is noted, and changes nothing else', async () => {
  const { fail } = await neverJoining(() => Promise.reject(new Error('no right to')));
  expect(await fail()).toEqual({
    error: expect.stringMatching(/did not join within 0.1s, its waitNewNode$/),
    told: ['its boot log could not be read: no right to'],
  });
});

test('a read that never ends is given up, and the machine destroyed', async () => {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  const gate = newGate();
  const { fail } = await neverJoining(() => gate.pass().then(() => ''));
  const failing = fail();
  await gate.reached;
  const [expire] = timers.mock.calls.filter(([, ms]) => ms === 25_000).at(-1)!;
  expire();
  expect((await failing).told).toEqual(['its boot log could not be read: it took over 25s']);
});

test('of many machines that fail together, three are asked', async () => {
  const readConsole = vi.fn(async () => 'no mirror');
  const { fail } = await neverJoining(readConsole, { minNodes: 5 });
  expect((await fail()).told).toHaveLength(3);
  expect(readConsole).toHaveBeenCalledTimes(3);
});

test("on EC2 it is cloud-init's part of the console, the older output where the latest is refused", async () => {
  const { world, cloud, growTo } = await onAws([{ type: 'm5.large', image: IMAGE }], { waitNewNode: 0.1 });
  world.cluster.options.bootMs = Infinity;
  cloud.settings.console = '[  1.0] kernel says\r\n[ 9.5] cloud-init[612]: E: no mirror\r\nlogin: ';
  cloud.fail('GetConsoleOutput', 'UnsupportedOperation', 1);
  expect((await growTo(1)).errors).toEqual([expect.stringMatching(/its boot log ends: E: no mirror$/)]);
  expect(cloud.requestsTo('GetConsoleOutput').map(({ input }) => input.Latest)).toEqual(['true', 'false']);
  expect(cloud.living()).toEqual([]);
});
