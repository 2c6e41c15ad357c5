import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import type { Container } from '../../../src/provision/docker/container.js';

export const NOW = Date.parse('2027-01-04T09:00:00Z');
export const IMAGE_ID = `sha256:${'5e'.repeat(32)}`;

/** A folder that goes after the file's tests. */
export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'docker-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  return folder;
}

export interface ContainerParts {
  name?: string;
  status?: string;
  created?: number;
  labels?: Record<string, string>;
  config?: object;
  host?: object;
  mounts?: object[];
  networks?: object;
}

/** What an engine reports of a running, movable container, unless told otherwise. */
export function container({ name = 'shop', status = 'running', created = NOW, ...parts }: ContainerParts = {}) {
  return {
    Id: Buffer.from(name).toString('hex').padEnd(64, '0'),
    Name: `/${name}`,
    Created: new Date(created).toISOString(),
    Image: IMAGE_ID,
    State: { Status: status, Running: ['running', 'paused', 'restarting'].includes(status), Error: '' },
    Config: { Image: 'shop:1', Labels: { 'poolscale.movable': 'true', ...parts.labels }, ...parts.config },
    HostConfig: { NetworkMode: 'default', ...parts.host },
    Mounts: parts.mounts ?? [],
    NetworkSettings: { Ports: {}, Networks: parts.networks ?? { bridge: {} } },
  } as unknown as Container;
}
