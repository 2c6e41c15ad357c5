import { expect, test } from 'vitest';
import { eventually } from '../../support/wait.js';
import { a, image, open, readNodes, runOnA } from './fixture.js';

const MIB = 2 ** 20;
const { signal } = new AbortController();

export function measuringTests() {
  test('tells a busy container from an idle one, and counts memory without the page cache', async () => {
    const start = (name: string, script: string, ...flags: string[]) =>
      a.docker('run', '--detach', '--network=none', `--name=${name}`, ...flags, image, 'sh', '-c', script);
    const fill = (path: string) => `busybox dd if=/dev/zero of=${path} bs=1M count=40; touch /done; sleep 3600`;
    const [busy, cached, holding, stopped] = await Promise.all([
      start('busy', 'while :; do :; done', '--cpus=0.2'),
      start('cached', fill('/file')),
      start('holding', fill('/dev/shm/file')),
      runOnA('stopped'),
    ]);
    for (const name of ['cached', 'holding'])
      await eventually(name, () => a.docker('exec', name, 'busybox', 'ls', '/done'));
    const provisioner = open();
    const nodes = await readNodes(provisioner);
    await a.docker('kill', 'stopped');

    const { used, problems } = await provisioner.measure!({ nodes, machines: [a.machine], signal });
    expect([problems, used.has(stopped)]).toEqual([[], false]);
    expect(used.get(busy)?.cpu).toBeGreaterThan(0.03);
    expect(used.get(busy)?.cpu).toBeLessThan(0.3);
    expect(used.get(cached)?.cpu).toBeLessThan(0.03);
    expect(used.get(cached)?.memory).toBeLessThan(20 * MIB);
    expect(used.get(holding)?.memory).toBeGreaterThan(40 * MIB);
  });
}
