import { afterAll, expect, test } from 'vitest';
import { loadConfig } from '../../src/app/config/load.js';
import { Secrets } from '../../src/iaas/secrets.js';
import { parseRule } from '../../src/model/rule.js';
import { parseSnapshots } from '../../src/model/snapshot-file.js';
import { readRuleFile } from '../../src/rules/file.js';
import { parseDocuments, parseJson } from '../../src/util/input/documents.js';
import { Redactor } from '../../src/util/redactor.js';
import { newWorkspace } from '../support/cli.js';

const { write, folder, remove } = newWorkspace();
afterAll(remove);

const windows = (text: string) => text.replaceAll('\n', '\r\n');
test.each<[string, (text: string) => Buffer]>([
  ['UTF-8 with a byte order mark', (text) => Buffer.from(`\uFEFF${windows(text)}`)],
  ["PowerShell's UTF-16", (text) => Buffer.from(`\uFEFF${windows(text)}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['Windows-1252', (text) => Buffer.from(windows(text), 'latin1')],
])('reads a config, a rule and a secret in %s', async (_, save) => {
  const config = await loadConfig(write('c.yaml', save('secrets:\n  a: grüße\n  b: { file: b.txt }\n')), {});
  write('b.txt', save('schlüssel\n'));
  const secrets = new Secrets(config.secrets, folder, new Redactor());
  expect([await secrets.read('a'), await secrets.read('b')]).toEqual(['grüße', 'schlüssel']);
  const text =
    'pool: bücher\nmaxContainerCount: 2\ntemplates:\n  - iaas: a\n    userData: |\n      #!/bin/sh\n      join\n';
  const [{ rule }] = await readRuleFile(write('r.yaml', save(text)));
  expect([rule.pool, rule.templates![0].userData]).toEqual(['bücher', '#!/bin/sh\njoin\n']);
});

test.each([
  ['```yaml\na: 1\n```\n', /line 1.*remove the ``` lines/],
  ['// mine\n{\n  "a": 1\n}\n', /line 1.*begin a comment with #/],
  ['a:\u00A01\nb: 2\n', /line 1.*no-break/],
  ['a: 1\nb: { token: ${TOKEN} }\n', /line 2.*put a value with \$\{…} in quotes/],
  ['userData: {{secrets.join}}\n', /line 1.*starts with \{\{ in quotes/],
  ['pool: *\n', /line 1.*put \* in quotes/],
  ['password: !abc\n', /line 1.*put it in quotes/],
  ['file: "C:\\Users\\me"\n', /line 1.*single quotes/],
])('names the cause of the fault in the YAML %j', (text, message) => {
  expect(() => parseDocuments(text, 'file')).toThrow(message);
});

test.each([
  [`[\n${'1,\n'.repeat(20)}NaN,\n${'1,\n'.repeat(20)}1]`, 22],
  [`[\n${'1,\n'.repeat(20)}]`, 22],
  ['[\n1,\nNaN]', 3],
  ['{\n"a": 1,\n}', 3],
])('names the line of the fault in the JSON %#', (text, line) => {
  expect(() => parseJson(text, 'file')).toThrow(`at line ${line} `);
});

test('reads a number in quotes as that number, at any depth, and leaves text that is meant as text', () => {
  const ruleWith = (as: (value: number) => unknown) => ({
    ...{ pool: '7', maxMemoryRatio: as(0.9), minNodes: as(2), maxRemoveAtOnce: as(3) },
    schedules: [{ from: '08:00', to: '09:00', minNodes: as(4) }],
    templates: [{ iaas: 'hz', pricePerHour: as(0.01), labels: { rack: '12' } }],
  });
  expect(parseRule(ruleWith(String))).toEqual(parseRule(ruleWith(Number)));
});

test.each([
  ['two', 'minNodes must be a number (got "two")'],
  ['', 'minNodes must be a number'],
  ['-1', 'minNodes must be at least 0'],
  ['1.5', 'minNodes must be a whole number'],
])('refuses %j in quotes as a count', (minNodes, message) => {
  expect(() => parseRule({ minNodes })).toThrow(message);
});

test.each(['2027-01-04 09:00:00+00:00', '2027-01-04T10:00:00+0100'])('reads %s in a snapshot', (now) => {
  const [pool] = parseSnapshots([{ pool: 'web', rule: {}, nodes: [], now }], 'file');
  expect(Date.parse(pool.now!)).toBe(Date.UTC(2027, 0, 4, 9));
});
