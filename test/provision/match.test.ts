import { expect, test } from 'vitest';
import { controllerProviderId, tkeProviderId } from '../../src/iaas/tencent/ids.js';
import { hostNameWarnings, machineMatcher } from '../../src/provision/match.js';

const machine = (key: string, name: string, cloudId: string, providerId?: string) => ({
  key,
  name,
  cloudId,
  providerId,
  pool: 'web',
  addresses: {},
  labels: {},
  identities: [],
});
const match = machineMatcher([
  machine('a', 'web-a', '1', 'hcloud://1'),
  machine('b', 'web-b', 'i-2', 'aws:///eu-central-1a/i-2'),
  machine('c', 'twin', 'i-3', 'aws:///eu-central-1a/i-3'),
  machine('d', 'twin', 'i-4', 'aws:///eu-central-1a/i-4'),
  machine('e', 'cvm', 'ins-5', controllerProviderId('ap-singapore-1', 'ins-5')),
  machine('f', 'tke', 'ins-6', tkeProviderId('900001', 'ins-6')),
  machine('g', 'scripted', '7'),
]);

test.each([
  ['its provider id, whatever its name', { name: 'web-b', providerId: 'hcloud://1' }, 'a'],
  ['a provider id without the zone', { name: 'ip-10-0-0-1', providerId: 'aws:////i-2' }, 'b'],
  ["TKE's id for a Tencent instance", { name: '10.0.0.5', providerId: 'qcloud:///900001/ins-5' }, 'e'],
  [
    "the controller's id for a TKE member",
    { name: '10.0.0.6', providerId: 'tencentcloud:///ap-singapore-1/ins-6' },
    'f',
  ],
  ['its name, where the machine has no provider id', { name: 'scripted', providerId: 'linode://7' }, 'g'],
  ["nothing, where only its id's last part is a machine's", { name: 'other', providerId: 'linode://7' }, undefined],
  ['its name, without a provider id', { name: 'WEB-A' }, 'a'],
  ['its name, where the provider id names no cloud', { name: 'web-a', providerId: 'k3s://web-a' }, 'a'],
  ['a name that is the cloud id', { name: 'i-3' }, 'c'],
  ['a host name that starts with the cloud id', { name: 'i-3.eu-central-1.compute.internal' }, 'c'],
  ["nothing, where its name is an address that starts with a machine's id", { name: '7.0.0.1' }, undefined],
  [
    "nothing, where it has a dead machine's name and another id",
    { name: 'web-a', providerId: 'hcloud://9' },
    undefined,
  ],
  ['nothing, where its provider id is of another cloud', { name: 'web-a', providerId: 'gce://p/z/1' }, undefined],
  ['nothing, where two machines have its name', { name: 'twin' }, undefined],
])('a node is matched by %s', (_, node, key) => {
  expect(match(node)?.key).toBe(key);
});

test('the check asks for another host name where a node has only its address to go by', () => {
  const identified = [{ name: 'web-a' }, { name: 'ip-10-0-0-1', providerId: 'aws:///i-2' }];
  expect(hostNameWarnings(identified)).toEqual([]);
  expect(hostNameWarnings([...identified, { name: 'ip-10-0-0-2', providerId: 'k3s://ip-10-0-0-2' }])).toMatchObject([
    { status: 'warning', message: expect.stringMatching(/^ip-10-0-0-2: .*instance id as their host name/) },
  ]);
});
