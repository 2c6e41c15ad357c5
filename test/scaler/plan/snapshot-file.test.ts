import { expect, it } from 'vitest';
import { parseSnapshots } from '../../../src/model/snapshot-file.js';
import { InputError } from '../../../src/util/errors.js';
import { GIB } from './builders.js';

const pool = (fields: object) => [{ pool: 'web', rule: {}, nodes: [], ...fields }];
const withNode = (fields: object) => pool({ nodes: [{ id: 'n1', ...fields }] });
const withUnit = (fields: object) => withNode({ units: [{ id: 'u1', ...fields }] });

it('reads sizes as text, keeps unknown units unknown, and leaves the rule as it is', () => {
  const nodes = [
    { id: 'n1', memory: '8Gi', units: [{ id: 'u1', memory: '512Mi' }] },
    { id: 'n2', units: null },
    { id: 'n3' },
  ];
  expect(parseSnapshots(pool({ rule: 'bad', nodes, now: '2027-01-04T09:00:00+01:00' }), 'pools.json')).toEqual(
    pool({
      rule: 'bad',
      now: '2027-01-04T09:00:00+01:00',
      nodes: [
        { id: 'n1', memory: 8 * GIB, units: [{ id: 'u1', memory: GIB / 2 }] },
        { id: 'n2', units: null },
        { id: 'n3' },
      ],
    }),
  );
});

it('lets two pools use the same ids', () => {
  expect(parseSnapshots([...withUnit({}), ...withUnit({})], 'pools.json')).toHaveLength(2);
});

it.each([
  [{ pool: 'web' }, 'must be a list with one entry a pool'],
  [[null], '[0] must be a map'],
  [[{ pool: 'web', nodes: [] }], '[0].rule is missing'],
  [[{ pool: 'web', rule: {} }], '[0].nodes is missing'],
  [pool({ now: 'yesterday' }), '[0].now must be a time with its zone'],
  [pool({ surplusSince: '2027-01-04T09:00:00' }), '[0].surplusSince must be a time with its zone'],
  [pool({ pending: {} }), '[0].pending must be a list of units'],
  [pool({ nodes: [{ id: 'n1' }, { id: 'n1' }] }), '[0].nodes[1].id "n1" is used earlier'],
  [
    pool({ nodes: [{ id: 'n1', units: [{ id: 'u' }] }], pending: [{ id: 'u' }] }),
    '[0].pending[0].id "u" is used earlier in [0].nodes[0].units',
  ],
  [withNode({ state: 'up' }), '[0].nodes[0].state must be one of: ready, booting'],
  [withNode({ memory: -1 }), '[0].nodes[0].memory must be a size'],
  [withNode({ unit: [] }), 'unknown key "unit"; did you mean "units"?'],
  [withNode({ units: 3 }), '[0].nodes[0].units must be a list of units'],
  [withNode({ units: [{}] }), '[0].nodes[0].units[0].id is missing'],
  [withNode({ units: [[]] }), '[0].nodes[0].units[0] must be a map'],
  [withUnit({ id: '' }), 'units[0].id must not be empty'],
  [withUnit({ memory: -1 }), 'units[0].memory must be a size'],
  [withUnit({ cpu: -1 }), 'units[0].cpu must be at least 0'],
  [withUnit({ claims: { port: 0 } }), 'units[0].claims.port must be above 0'],
  [withUnit({ selector: ['a'] }), 'units[0].selector must be a map'],
  [withUnit({ pinned: 'yes' }), 'units[0].pinned must be true or false'],
  [withUnit({ memroy: 1 }), 'units[0]: unknown key "memroy"; did you mean "memory"?'],
])('names the file, the field and the fix for %j', (json, message) => {
  const parse = () => parseSnapshots(json, 'pools.json');
  expect(parse).toThrow(InputError);
  expect(parse).toThrow(/^pools\.json: /);
  expect(parse).toThrow(message);
});
