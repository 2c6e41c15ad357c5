import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { awaitPrivateNetwork, download, installPackages, PRELUDE } from '../../src/app/init/boot-script.js';

/** Runs a step with no program but grep, and with a minute to each wait. test/real/boot.test.ts has real ones. */
function run(step: string, programs: string) {
  const stubs = `GREP=$(command -v grep); PATH=/nowhere; now=0
    grep() { "$GREP" "$@"; }; date() { echo $now; }; sleep() { now=$((now + 60)); }; ${programs}`;
  const script = [stubs, PRELUDE, step, 'echo "went on $interface $address"'].join('\n');
  const { status, stdout } = spawnSync('bash', ['-c', script], { encoding: 'utf8' });
  return { status, lines: stdout.trim().split('\n') };
}

/** `ip` on a machine with these routes to the server. */
const routed = (routes: string[], chosen: string) =>
  `ip() { if [ $1 = -o ]; then echo '${chosen} uid 0'; else printf '%s\\n' ${routes.map((one) => `'${one}'`).join(' ')}; fi; }`;
const PUBLIC_ONLY = routed(['default via 192.0.2.1'], '10.0.0.2 via 192.0.2.1 dev eth0 src 192.0.2.9');
const SECOND_INTERFACE = routed(
  ['default via 192.0.2.1', '10.0.0.0/8 via 10.0.0.1'],
  '10.0.0.2 dev enp7s0 src 10.9.7.9',
);
const IN_VPC = routed(['default via 10.0.16.1'], '10.0.0.2 via 10.0.16.1 dev ens5 src 10.0.16.9');

test.each([
  ['download get.k3s.io', download('https://get.k3s.io', 'file'), 'curl() { return 22; }'],
  ['install packages', installPackages('nomad'), 'apt-get() { return 100; }'],
  ['find a private network with 10.0.0.2', awaitPrivateNetwork('10.0.0.2'), PUBLIC_ONLY],
  ['find a private network with 10.0.0.2', awaitPrivateNetwork('10.0.0.2', 'exec'), PUBLIC_ONLY],
])('after four minutes of trying to %s, the script fails and says so', (goal, step, programs) => {
  const trying = Array<string>(4).fill(`poolscale: still trying to ${goal}`);
  expect(run(step, programs)).toEqual({ status: 1, lines: [...trying, `poolscale: gave up trying to ${goal}`] });
});

test('a source that fails to update does not keep the packages of the others out', () => {
  expect(run(installPackages('nomad'), 'apt-get() { [ $2 != update ]; }')).toEqual({ status: 0, lines: ['went on'] });
});

// The script's grep is GNU's.
test.runIf(process.platform === 'linux').each([
  ['hetzner', SECOND_INTERFACE, 'enp7s0 10.9.7.9'],
  ['exec', SECOND_INTERFACE, 'enp7s0 10.9.7.9'],
  ['exec', IN_VPC, 'ens5 10.0.16.9'],
  ['aws', IN_VPC, 'ens5 10.0.16.9'],
  ['tencent', IN_VPC, 'ens5 10.0.16.9'],
])("on %s, a machine outside the server's subnet finds its own address", (cloud, ip, found) => {
  expect(run(awaitPrivateNetwork('10.0.0.2', cloud), ip)).toEqual({ status: 0, lines: [`went on ${found}`] });
});
