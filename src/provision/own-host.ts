import { readFileSync } from 'node:fs';
import { hostname, networkInterfaces } from 'node:os';
import { attempt } from '../util/errors.js';
import { shortId } from './docker/container.js';

export const RUNS_POOLSCALE = 'runs poolscale itself';

let ownId: string | undefined;

/** Whether this process runs in that container. */
export function isOwnContainer(id: string): boolean {
  ownId ??= attempt(() => containerIdIn(readFileSync('/proc/self/mountinfo', 'utf8'))) ?? '';
  return id === ownId || shortId(id) === hostname();
}

/** Gives the test of whether this process runs on a host, outside a container or on the host's network. */
export function ownHostTest(
  ownName = hostname(),
): (name: string | undefined, addresses: (string | undefined)[]) => boolean {
  const own = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  return (name, addresses) =>
    name === ownName || own.some(({ internal, address }) => !internal && addresses.includes(address));
}

/** Docker mounts /etc/hostname from a folder that is named after the container. */
export function containerIdIn(mountinfo: string): string | undefined {
  return /\/([0-9a-f]{64})\/hostname \/etc\/hostname /.exec(mountinfo)?.[1];
}
