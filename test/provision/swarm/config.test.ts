import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseRule } from '../../../src/model/rule.js';
import { readConfig } from '../../../src/provision/swarm/config.js';
import { InputError } from '../../../src/util/errors.js';
import { pluginContext } from '../../support/plugin.js';
import { temporaryFolder } from '../docker/support.js';
import { codeBlock, makeCertificates } from '../docker/walk-through.js';

const folder = temporaryFolder();
writeFileSync(join(folder, 'key'), '-----BEGIN OPENSSH PRIVATE KEY-----');
makeCertificates(folder);
const read = (section: Record<string, unknown>) => readConfig(section, pluginContext({ folder }));
const address = 'unix:///run/manager.sock';
const overSsh = { address: 'ssh://manager', ssh: { key: 'key' } };

test.each([
  ['clusters/swarm.md', 'Config'],
  ['clusters/swarm.md', 'Measured use'],
  ['start/swarm-on-hetzner.md', '2. Write the config'],
])('the config in %s is valid', (page, heading) => {
  const { type, ...section } = parse(codeBlock(page, heading)).provisioners.swarm;
  expect([type, read(section).poolLabel]).toEqual(['swarm', 'pool']);
});

test("the walk-through's rule is valid, and its user-data joins the swarm", () => {
  const { templates } = parseRule(parse(codeBlock('start/swarm-on-hetzner.md', '3. Write the rule')));
  expect(parse(templates?.[0]?.userData ?? '').runcmd[0]).toContain('swarm join --token {{secrets.join}}');
});

test.each<[Record<string, unknown>, string]>([
  [{}, 'section.test.address'],
  [{ address: '/var/run/docker.sock' }, 'address must be unix:///PATH'],
  [{ address: 'tcp://manager:2375' }, 'address needs the tls setting, or insecure: true'],
  [{ address, poolLable: 'x' }, 'did you mean "poolLabel"?'],
  [{ address, poolLabel: 'pool=web' }, "poolLabel must be a node label's key"],
  [{ address, poolLabel: 'node.labels.pool' }, 'such as pool for node.labels.pool'],
  [{ address, hostKey: 'x' }, 'hostKey needs an ssh:// address'],
  [{ address, workers: {} }, 'workers needs tls or ssh, or insecure: true'],
  [{ address, workers: { ssh: { key: 'absent' } } }, 'section.test.workers.ssh.key names'],
  [{ address, workers: { insecure: true }, prometheus: 'http://prom' }, "prometheus can't be combined with workers"],
  [{ address, prometheus: 'prom:9090' }, 'prometheus must be a URL'],
  [overSsh, 'set hostKey or ssh.knownHosts'],
  [{ ...overSsh, hostKey: 'x' }, 'hostKey must be the line'],
])('%j is refused with the field and the fix', (section, message) => {
  expect(() => read(section)).toThrow(InputError);
  expect(() => read(section)).toThrow(message);
});
