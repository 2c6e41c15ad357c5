import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';
import { FLEET_EVENTS } from './fleet.js';
import { FAULTS } from './scenario.js';
import { FALSE_READINGS, SERVICE_MISHAPS } from './service.js';

const LIMIT_MS = 900_000;

function soak(...flags: (string | number)[]) {
  const args = ['test/sim/run.mjs', 'test/sim/soak.ts', '--json', ...flags.map(String)];
  return new Promise<string[]>((resolve, reject) =>
    execFile(process.execPath, args, { timeout: LIMIT_MS }, (error, stdout, stderr) =>
      stdout ? resolve([stdout, stderr]) : reject(error),
    ),
  ).then(([stdout, stderr]) => ({ ...JSON.parse(stdout), stderr }));
}

test(
  'the daemon keeps its promises through 300 seeds, which meet every fault and lead to every action',
  async () => {
    const { seeds, failures, counts } = await soak('--seeds', 300);
    expect({ seeds, failures }).toEqual({ seeds: 300, failures: [] });
    const causes = ['surplus', 'repair', 'age', 'consolidation', 'outdated', 'interruption', 'operator'];
    const removals = causes.map((cause) => `remove (${cause})`);
    const decisions = ['add', 'adopt', 'forget', 'rebalance', 'restore', 'resume', 'scale', ...removals];
    const ofGroups = ['resizes', 'removals', 'failed launches'].map((what) => `group: ${what}`);
    const reports = ['doubt an answer', 'report a held machine', 'report an open breaker'].map(
      (what) => `passes that ${what}`,
    );
    const ofServices = [...FALSE_READINGS, ...SERVICE_MISHAPS, 'raised', 'lowered'].map((what) => `service: ${what}`);
    const ofFleets = [...FLEET_EVENTS, 'gone before its notice ran out'].map((what) => `fleet: ${what}`);
    const rare = ['reboots', 'half moves settled', 'bills of 2 cents or more'];
    const others = [...ofGroups, ...ofServices, ...ofFleets, ...reports, ...rare];
    expect(
      [...FAULTS, ...others, ...decisions.map((action) => `decided ${action}`)].filter((what) => !counts[what]),
    ).toEqual([]);
  },
  LIMIT_MS,
);

test('a seed gives the same history alone as after others, and another seed gives another', async () => {
  const [alone, afterOthers, other] = [await soak('--replay', 7), await soak('--seeds', 7), await soak('--replay', 8)];
  expect(alone.history.length).toBeGreaterThan(20);
  expect(afterOthers.history).toEqual(alone.history);
  expect(other.history).not.toEqual(alone.history);
});

test.each([
  // The search begins where a failure is known to be near.
  ['gate', 'forgotten', 1],
  ['doubt', 'units', 440],
  ['breaker', 'runaway', 460],
  ['unknown-signal', 'lowered', 45],
  ['lives', 'bill', 1],
  ['passes', 'rest', 1],
  ['write-first', 'twice', 1],
  ['fence', 'fence', 120],
  ['fit', 'fit', 10],
  ['remove-by-id', 'shrunk', 1],
])(
  'without the %s safeguard a seed fails, and fails alike when it is replayed',
  async (safeguard, check, from) => {
    const { failures, history, stderr } = await soak('--without', safeguard, '--from', from, '--seeds', 3000);
    expect(failures).toMatchObject([{ check }]);
    const [{ seed }] = failures;
    expect(stderr).toContain(`npm run soak -- --replay ${seed} --without ${safeguard}`);
    expect(await soak('--replay', seed, '--without', safeguard)).toMatchObject({ failures, history });
  },
  LIMIT_MS,
);
