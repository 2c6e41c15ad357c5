import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/exec.js';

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
