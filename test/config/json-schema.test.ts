import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { codeBlocks } from '../support/docs.js';
import { faultsAgainst } from '../support/json-schema.js';

const faults = (name: string, value: unknown) =>
  faultsAgainst(new URL(`../../dist/schemas/${name}.json`, import.meta.url), value);

test("the schemas accept the docs' configs and rules", () => {
  const blocks = readdirSync('docs', { recursive: true, encoding: 'utf8' }).flatMap((page) =>
    page.endsWith('.md') ? codeBlocks(`docs/${page}`, 'yaml') : [],
  );
  const values = blocks.flatMap((block) => parseAllDocuments(block).map((document) => document.toJS()));
  const configs = values.filter((value) => value?.provisioners ?? (typeof value?.iaas === 'object' || undefined));
  const rules = values.filter((value) => [value].flat()[0]?.pool);
  expect(Math.min(configs.length, rules.length)).toBeGreaterThan(10);
  expect([...configs.flatMap((one) => faults('config', one)), ...rules.flatMap((one) => faults('rule', one))]).toEqual(
    [],
  );
});

test('a config may leave anything to a variable or a default', () => {
  const iaas = { tc: { type: 'tencent', region: '${REGION}', endpoint: '${URL}' } };
  expect(faults('config', { installation: '${NAME}', log: { level: '${LEVEL}' }, iaas })).toEqual([]);
});

test.each([
  ['config', { intervall: '10s' }, ''],
  ['config', { iaas: { a: { type: 'gcp' } } }, '/iaas/a'],
  ['config', { iaas: { a: { type: 'hetzner', region: 'eu-central-1' } } }, '/iaas/a'],
  ['config', { iaas: { a: { type: 'aws', defaults: { sshKeys: ['ops'] } } } }, '/iaas/a/defaults'],
  ['config', { provisioners: { a: { type: 'docker', tls: { ca: 'ca.pem' } } } }, '/provisioners/a/tls'],
  ['config', { provisioners: { a: { type: 'exec', command: ['x'], cordon: 'yes' } } }, '/provisioners/a/cordon'],
  ['rule', { pool: 'web', maxNode: 3 }, ''],
  ['rule', [{ pool: 'web', maxMemoryRatio: 11 }], '/0/maxMemoryRatio'],
  ['rule', { templates: [{ iaas: 'hz', publicIPv4: 'no' }] }, '/templates/0/publicIPv4'],
])('the %s schema refuses %j', (name, value, path) => {
  expect(faults(name, value)[0]).toMatch(new RegExp(`^${path}[ /]`));
});
