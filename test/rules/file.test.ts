import { afterAll, expect, test } from 'vitest';
import { parseRule } from '../../src/model/rule.js';
import { readRuleFile } from '../../src/rules/file.js';
import { newWorkspace } from '../support/cli.js';

const workspace = newWorkspace();
afterAll(() => workspace.remove());
const read = async (content: unknown, options = {}) =>
  (await readRuleFile(workspace.write('rules.txt', content), options)).map(({ written }) => written);

const TWO = [
  { pool: 'web', maxContainerCount: 3 },
  { pool: '*', maxMemoryRatio: 0.9 },
];
const EXPORTED = [
  {
    _id: 'shop',
    maxcontainercount: 8,
    scaledownratio: Math.fround(1.333),
    maxmemoryratio: 0,
    enabled: false,
    preventrebalance: true,
  },
  {
    _id: '',
    maxcontainercount: 0,
    scaledownratio: 0,
    maxmemoryratio: Math.fround(0.85),
    enabled: true,
    preventrebalance: false,
  },
];
const IMPORTED = [
  { pool: 'shop', maxContainerCount: 8, scaleDownRatio: 1.333, enabled: false, preventRebalance: true },
  { pool: '*', maxMemoryRatio: 0.85, enabled: true, preventRebalance: false },
];

test.each([
  ['a YAML list', TWO],
  ['YAML documents', 'pool: web\nmaxContainerCount: 3\n---\npool: "*"\nmaxMemoryRatio: 0.9\n'],
  ['JSON indented with tabs', JSON.stringify(TWO, null, '\t')],
  ['JSON lines', TWO.map((rule) => JSON.stringify(rule)).join('\n')],
])('reads rules from %s', async (_, content) => {
  expect(await read(content)).toEqual(TWO);
});

test.each([
  ['lines', EXPORTED.map((rule) => JSON.stringify(rule)).join('\n')],
  ['lines saved on Windows', `\uFEFF${EXPORTED.map((rule) => `${JSON.stringify(rule)}\r\n\r\n`).join('')}`],
  ['--pretty', EXPORTED.map((rule) => JSON.stringify(rule, null, '\t')).join('\n')],
  ['--jsonArray', JSON.stringify(EXPORTED)],
  ['wrapped numbers', JSON.stringify(EXPORTED).replace(':8,', ':{"$numberLong":"8"},')],
  [
    "the API's list",
    JSON.stringify(EXPORTED).replaceAll('"_id"', '"Error":"","MetadataFilter"').replaceAll('enabled', 'Enabled'),
  ],
])("imports tsuru's rules from %s, with ratios as they were typed", async (_, content) => {
  expect(await read(content)).toEqual(IMPORTED);
});

test("a tsuru rule that inherited its ratio needs the flag, which leaves other rules' ratios alone", async () => {
  const content = JSON.stringify([...EXPORTED, { ...EXPORTED[1], _id: 'heir', maxmemoryratio: 0 }]);
  await expect(read(content)).rejects.toThrow(/rule 3: .*pool heir.*--max-memory-ratio/);
  expect((await read(content, { maxMemoryRatio: 0.7 })).map(({ maxMemoryRatio }) => maxMemoryRatio)).toEqual([
    undefined,
    0.85,
    0.7,
  ]);
});

test.each([
  ['', 'holds no rule'],
  [{ maxContainerCount: 3 }, 'pool is missing'],
  [{ pool: 'a' }, 'maxContainerCount or maxMemoryRatio is needed'],
  [[TWO[0], TWO[0]], 'rule 2 (pool web): pool web has a rule earlier in the file'],
  [{ ...TWO[0], maxnodes: 3 }, 'unknown key "maxnodes"; did you mean "maxNodes"?'],
  [{ ...TWO[0], minNodes: 30 }, 'minNodes is 30, above maxNodes 20'],
  [{ ...TWO[0], scaleDownRatio: 1 }, 'scaleDownRatio must be above 1'],
  [{ ...TWO[1], maxMemoryRatio: 90 }, 'maxMemoryRatio must be at most 10'],
  [{ ...TWO[0], maxRemoveAtOnce: '120%' }, 'maxRemoveAtOnce must be a whole number from 1, or a share up to 100%'],
  [{ ...TWO[0], templates: [{ type: 'cx23' }] }, 'templates[0].iaas is missing'],
  [{ ...TWO[0], templates: [{ iaas: 'hz', pricePerHour: -1 }] }, 'templates[0].pricePerHour must be at least 0'],
  [
    { ...TWO[0], schedules: [{ from: '08:00', to: '18:00', timezone: 'Mars/Base' }] },
    'schedules[0].timezone must be an IANA',
  ],
  [{ ...TWO[0], pool: { $ne: 1 } }, 'pool must be text'],
  ['pool: *\nmaxContainerCount: 3', 'put * in quotes'],
  [`${JSON.stringify(EXPORTED[0])}\n{"_id":"cut`, 'line 2: is not valid JSON'],
])('refuses %j', async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

test('a rule with every field parses to one that parses to itself, and expands no variable', () => {
  const rule = parseRule({
    ...TWO[0],
    provisioner: 'hosts',
    spareMemory: '1Gi',
    defaultUnitMemory: '128Mi',
    waitNewNode: '2m',
    templates: [{ iaas: 'hz', image: 42, memory: '4Gi', userData: '${HOME}', labels: { tier: 1 }, sshKeys: ['ops'] }],
    headroom: '20%',
    schedules: [{ days: ['mon'], from: '08:00', to: '18:00', timezone: 'Europe/Berlin', minNodes: 2 }],
    maxHourlyCost: 1,
    maxNodeAge: '30d',
    repairAfter: 'off',
    forecast: true,
  });
  expect(parseRule(rule)).toEqual(rule);
  expect(rule.templates).toEqual([
    { iaas: 'hz', image: '42', memory: 2 ** 32, userData: '${HOME}', labels: { tier: '1' }, sshKeys: ['ops'] },
  ]);
});

test('numbers in quotes are stored as numbers', async () => {
  expect(await read("pool: '7'\nmaxMemoryRatio: '0.85'\nminNodes: '2'\n")).toEqual([
    { pool: '7', maxMemoryRatio: 0.85, minNodes: 2 },
  ]);
});
