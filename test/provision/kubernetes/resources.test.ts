import { expect, test } from 'vitest';
import { amountsOf, effectiveRequests, parseQuantity } from '../../../src/provision/kubernetes/model/resources.js';
import { pod, unitOf } from './support.js';

const asking = (memory: string, more = {}) => ({ name: memory, resources: { requests: { memory } }, ...more });
const SIDECAR = { restartPolicy: 'Always' };

test.each(
  Object.entries({
    ...{ '2': 2, '+1.5': 1.5, '.5': 0.5, '5.': 5, '100m': 0.1, '250u': 0.00025, '3n': 3e-9, '1k': 1000, '129M': 129e6 },
    ...{ '1E': 1e18, '1E3': 1000, '12e-1': 1.2, '1Ki': 1024, '1.5Gi': 1.5 * 2 ** 30, '1Ei': 2 ** 60 },
  }),
)('the quantity %s is %d', (text, value) => expect(parseQuantity(text)).toBe(value));

test.each(['', '1K', '1ki', '1 Gi', 'Gi'])('"%s" is no quantity, rather than zero', (text) =>
  expect(() => parseQuantity(text)).toThrow('as a quantity'),
);

test('amounts are rounded up, but never by an error of arithmetic', () => {
  expect(amountsOf({ cpu: '1.1', memory: '1500m' })).toEqual({ cpu: 1100, memory: 2 });
});

test.each([
  ['containers add up', { containers: [asking('1'), asking('2')] }, 3],
  [
    'the largest init container counts alone',
    { containers: [asking('1')], initContainers: [asking('5'), asking('4')] },
    5,
  ],
  ['a sidecar runs beside the containers', { containers: [asking('4')], initContainers: [asking('2', SIDECAR)] }, 6],
  ['and beside later init containers only', { initContainers: [asking('8'), asking('2', SIDECAR), asking('7')] }, 9],
  ["the pod's own request wins", { containers: [asking('1')], resources: { requests: { memory: '7' } } }, 7],
  ['overhead comes on top', { containers: [asking('1')], initContainers: [asking('5')], overhead: { memory: '2' } }, 7],
])('requests: %s', (_, spec, memory) => expect(effectiveRequests(pod(spec))).toEqual({ memory }));

test('a container that is being shrunk holds its old size', () => {
  const status = { ...asking('9'), name: '1', image: '', imageID: '', ready: true, restartCount: 0 };
  expect(effectiveRequests(pod({ containers: [asking('1')] }, {}, { containerStatuses: [status] }))).toEqual({
    memory: 9,
  });
});

test('a unit has cores, bytes and its other resources', async () => {
  const requests = { cpu: '250m', memory: '1Mi', 'nvidia.com/gpu': '1', 'hugepages-2Mi': '0' };
  expect(await unitOf(pod({ containers: [{ name: 'c', resources: { requests } }] }))).toEqual({
    id: 'ns/p',
    app: 'ns/shop',
    cpu: 0.25,
    memory: 2 ** 20,
    resources: { 'nvidia.com/gpu': 1 },
    rebalance: false,
  });
});
