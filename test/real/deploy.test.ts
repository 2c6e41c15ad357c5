import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { scratchFolder } from '../support/exec.js';
import { CHART, type Manifest, shipped } from './support/kubernetes.js';

const UNIT = 'deploy/systemd/poolscale.service';

const run = (program: string, ...args: string[]) => spawnSync(program, args, { encoding: 'utf8', env: process.env });

function spoilt(file: string, name: string, from: string, to: string) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, readFileSync(file, 'utf8').replace(from, to));
  return path;
}

test('docker-compose accepts the compose file, which keeps the database to itself', () => {
  const config = (file: string) => run('docker-compose', '--file', file, 'config', '--format', 'json');
  const { status, stdout, stderr } = config('docker-compose.yml');
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  const { services, networks } = JSON.parse(stdout);
  expect(services.mongodb.ports).toBeUndefined();
  expect(Object.keys(services.mongodb.networks).map((name) => networks[name].internal)).toEqual([true]);
  expect(config(spoilt('docker-compose.yml', 'compose.yml', 'restart:', 'restrat:')).stderr).toContain('restrat');
});

test('systemd accepts the unit, and rates its exposure at 2 of 10 or less', () => {
  // An unknown key is only a warning, so silence is required too.
  const verify = (file: string) => run('systemd-analyze', 'verify', '--man=no', file);
  const { status, stderr } = verify(UNIT);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(verify(spoilt(UNIT, 'poolscale.service', 'ProtectHome', 'ProtectHom')).stderr).toContain('ProtectHom');
  expect(run('systemd-analyze', 'security', '--offline=true', '--threshold=20', UNIT).status).toBe(0);
});

const helm = (...args: string[]) => run('env', `HOME=${scratchFolder()}`, 'helm', ...args);

function rendered(values: object = {}) {
  const file = join(scratchFolder(), 'values.json');
  writeFileSync(file, JSON.stringify(values));
  const { stdout, stderr } = helm('template', 'poolscale', CHART, '--namespace=poolscale', '--values', file);
  return { manifests: parseAllDocuments(stdout).map((document): Manifest => document.toJS()), stderr };
}

test("Helm accepts the chart, whose version is the package's", () => {
  const { status, stderr } = helm('lint', '--strict', CHART);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(parse(readFileSync(join(CHART, 'Chart.yaml'), 'utf8'))).toMatchObject({ version, appVersion: version });
});

test('the chart and rbac.yaml grant the same rights, to the same account', () => {
  const grantsIn = (manifests: Manifest[]) =>
    manifests
      .filter(({ apiVersion }) => apiVersion.startsWith('rbac.'))
      .map(({ kind, metadata: { namespace }, rules, subjects }) => ({ kind, namespace, rules, subjects }))
      .sort((a, b) => a.kind.localeCompare(b.kind));
  expect(grantsIn(rendered().manifests)).toEqual(grantsIn(shipped('rbac.yaml')));
  expect(grantsIn(shipped('rbac.yaml'))).toHaveLength(4);
});

test.each([
  [{ rule: [] }, /additional properties 'rule' not allowed/],
  [{ rules: { pool: 'web' } }, /rules.*got object/],
  [{ rules: [{ maxNodes: 3 }] }, /missing property 'pool'/],
  [{ config: { interval: 5 }, existingConfigMap: 'own' }, /both set; keep one/],
  [{ serviceAccount: { create: false } }, /serviceAccount.name is missing/],
])('the chart refuses the values %j', (values, cause) => expect(rendered(values).stderr).toMatch(cause));

test('the chart hands config and rules on as they are written', () => {
  const config = { secrets: { join: '${JOIN}' }, eventRetention: 7_776_000 };
  const userData = '#cloud-config\ntoken: {{secrets.join}}\n---\nrun: a && b >c\n';
  const rules = [{ pool: '*', spareMemory: 8_589_934_592, templates: [{ iaas: 'hz', zone: '0o17', userData }] }];
  const maps = rendered({ config, rules }).manifests.filter(({ kind }) => kind === 'ConfigMap');
  expect(maps.flatMap(({ data }) => Object.values(data as object)).map((text) => parse(text))).toEqual([config, rules]);
});

test('with no rules, and a config and an account of your own, the chart makes the Deployment alone', () => {
  const own = { existingConfigMap: 'own', rbac: { create: false }, serviceAccount: { create: false, name: 'own' } };
  const spec = { serviceAccountName: 'own', volumes: [{ configMap: { name: 'own' } }] };
  expect(rendered(own).manifests).toMatchObject([{ kind: 'Deployment', spec: { template: { spec } } }]);
});
