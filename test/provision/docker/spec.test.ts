import { expect, test } from 'vitest';
import { specOf } from '../../../src/provision/docker/move/copy.js';
import { container, IMAGE_ID } from './support.js';

const image = { id: IMAGE_ID, reference: 'shop:1' };

test("a copy on the host's network does not take the old host's name", () => {
  const original = container({ host: { NetworkMode: 'host' }, config: { Hostname: 'web-a' }, networks: { host: {} } });
  expect(specOf(original, image).body.Hostname).toBeUndefined();
});

test('a network that was given by its id is found by name, and its addresses are left to the target', () => {
  const networks = { front: { IPAddress: '172.18.0.2', MacAddress: '02:42:ac:12:00:02', NetworkID: 'f00d' } };
  const { body } = specOf(container({ host: { NetworkMode: 'f00d' }, networks }), image);
  expect(body.HostConfig?.NetworkMode).toBe('front');
  expect(body.NetworkingConfig).toEqual({ EndpointsConfig: { front: {} } });
});

test('a read-only bind becomes a mount that needs its source, and other binds stay', () => {
  const original = container({ host: { Binds: ['/etc/shop:/conf:ro', 'cache:/cache:ro', '/tmp/a:/a'] } });
  expect(specOf(original, image).body.HostConfig).toMatchObject({
    Binds: ['cache:/cache:ro', '/tmp/a:/a'],
    Mounts: [{ Type: 'bind', Source: '/etc/shop', Target: '/conf', ReadOnly: true }],
  });
});

test('a copy that is made from a bare id keeps its app', () => {
  expect(specOf(container(), { id: IMAGE_ID, reference: IMAGE_ID }).body.Labels?.['poolscale.app']).toBe('shop');
  expect(specOf(container(), image).body.Labels?.['poolscale.app']).toBeUndefined();
});
