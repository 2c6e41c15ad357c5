import { readFileSync } from 'node:fs';
import { hostname, networkInterfaces } from 'node:os';
import type { KnownMachine } from '../../model/observation.js';
import { type Container, SHORT_ID_LENGTH } from './container.js';

let ownId: string | undefined;

/** Whether this process runs in that container. */
export function isOwnContainer({ Id }: Container): boolean {
  ownId ??= containerIdIn(readMounts()) ?? '';
  return Id === ownId || Id.slice(0, SHORT_ID_LENGTH) === hostname();
}

/** Whether this process runs on that machine, outside a container or on its host's network. */
export function isOwnMachine({ name, addresses }: KnownMachine): boolean {
  const own = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  const isTheirs = (address: string): boolean => address === addresses.private || address === addresses.public;
  return name === hostname() || own.some(({ internal, address }) => !internal && isTheirs(address));
}

/** Docker mounts /etc/hostname from a folder that is named after the container. */
export function containerIdIn(mountinfo: string): string | undefined {
  return /\/([0-9a-f]{64})\/hostname \/etc\/hostname /.exec(mountinfo)?.[1];
}

function readMounts(): string {
  try {
    return readFileSync('/proc/self/mountinfo', 'utf8');
  } catch {
    return '';
  }
}
