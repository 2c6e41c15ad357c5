import { expect, test } from 'vitest';
import type { Container } from '../../../src/provision/docker/container.js';
import { oldReleases } from '../../../src/provision/docker/releases.js';
import { container, type ContainerParts, NOW } from './support.js';

const HOUR = 3_600_000;
const compose = (hash: string, service = 'web') => ({
  'com.docker.compose.project': 'site',
  'com.docker.compose.service': service,
  'com.docker.compose.config-hash': hash,
});
/** Deployed an hour ago, and moved an hour from now. */
const moved = (labels: object, parts: ContainerParts = {}) =>
  container({
    created: NOW + HOUR,
    labels: { ...labels, 'poolscale.moved-from': 'x', 'poolscale.deployed-at': new Date(NOW - HOUR).toISOString() },
    ...parts,
  });
const said = (onA: Container, onB: Container) =>
  oldReleases(
    Object.entries({ a: onA, b: onB }).map(([id, one]) => ({
      id,
      inventory: { containers: [one], networkDrivers: new Map(), now: NOW },
    })),
  ).map(({ message }) => message);

test.each<[string, Container, Container]>([
  ['a new Compose config', container({ name: 'site-web-2', labels: compose('2') }), moved(compose('1'))],
  ['a new image under the same name', { ...container(), Image: 'sha256:new' }, moved({})],
])('a moved container is named after a deploy of %s, though it was moved since', (_, fresh, old) => {
  expect(said(fresh, old)).toEqual([expect.stringMatching(/new release on a.*: shop on b; remove it/)]);
});

test.each<[string, Container, Container]>([
  ['the release is the same', container({ labels: compose('1') }), moved(compose('1'))],
  ['the service is another', container({ labels: compose('2', 'api') }), moved(compose('1'))],
  ['it is stopped', container({ labels: compose('2') }), moved(compose('1'), { status: 'exited' })],
  ['it was never moved', container({ labels: compose('2') }), container({ labels: compose('1'), created: NOW - HOUR })],
  ['it is the newer', container({ labels: compose('0'), created: NOW - 2 * HOUR }), moved(compose('1'))],
  [
    'the other is a one-off job',
    container({ labels: { ...compose('2'), 'com.docker.compose.oneoff': 'True' } }),
    moved(compose('1')),
  ],
])('nothing is said if %s', (_, other, one) => {
  expect(said(other, one)).toEqual([]);
});
