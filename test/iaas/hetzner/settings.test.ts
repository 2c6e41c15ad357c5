import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { pino } from 'pino';
import { describe, expect, it } from 'vitest';
import { readEnvironment, readSettings } from '../../../src/iaas/hetzner/config.js';
import { InputError } from '../../../src/util/errors.js';
import { pluginContext } from '../../support/plugin.js';
import { hetzner, ORIGIN } from './setup.js';

type Env = Record<string, string>;

const base64 = (text: string) => Buffer.from(text).toString('base64');
const clusterConfig = (config: unknown) => ({ HCLOUD_CLUSTER_CONFIG: base64(JSON.stringify(config)) });
const settings = (section: Env, env: Env = {}) => readSettings(section, pluginContext({ origin: ORIGIN, env }));
const defaults = (env: Env, pool = 'web', folder = '/') =>
  readEnvironment(pluginContext({ env, folder })).defaultsFor(pool);

describe("Hetzner's settings", () => {
  const env = {
    HCLOUD_TOKEN: 'from-env\n',
    HCLOUD_ENDPOINT: 'http://127.0.0.1:1/v1',
    HCLOUD_SERVER_CREATION_TIMEOUT: '7',
  };

  it('come from the config, else the environment, else the defaults', () => {
    const section = { token: 't', endpoint: 'http://127.0.0.1:2/v1' };
    expect(settings({ ...section, creationTimeout: '90s' }, env)).toMatchObject({
      ...section,
      creationTimeout: 90,
    });
    expect(settings({}, env)).toMatchObject({
      token: 'from-env',
      endpoint: env.HCLOUD_ENDPOINT,
      creationTimeout: 420,
      names: { token: 'HCLOUD_TOKEN', endpoint: 'HCLOUD_ENDPOINT' },
    });
    expect(settings({ token: 't' })).toMatchObject({
      endpoint: 'https://api.hetzner.cloud/v1',
      requestTimeout: 30,
    });
  });

  it.each(['', '0', 'soon', '1.5', '-1'])('take a creation timeout of %j for five minutes', (minutes) => {
    expect(settings({ token: 't' }, { HCLOUD_SERVER_CREATION_TIMEOUT: minutes }).creationTimeout).toBe(300);
  });

  it.each<[Env, Env, string]>([
    [{}, { HCLOUD_TOKEN: '' }, 'poolscale.yaml: iaas.hz.token is missing; set it, or HCLOUD_TOKEN'],
    [{ token: 'Bearer abc' }, {}, 'iaas.hz.token must be the API token alone'],
    [{ token: 't', baseUrl: 'http://127.0.0.1:1' }, {}, 'iaas.hz: unknown key "baseUrl"'],
    [{ token: 't', endpoint: 'localhost:1' }, {}, 'iaas.hz.endpoint must be a base URL'],
    [{ token: 't' }, { HCLOUD_ENDPOINT: 'nowhere' }, 'HCLOUD_ENDPOINT must be a base URL'],
  ])('refuse %j with %j', (section, env, message) => {
    expect(() => settings(section, env)).toThrow(InputError);
    expect(() => settings(section, env)).toThrow(message);
  });

  it('register the token as a secret, and cost no request', async () => {
    const secrets: string[] = [];
    const { cloud } = await hetzner({}, { addSecret: (secret) => void secrets.push(secret) });
    expect([secrets, cloud.requests]).toEqual([[cloud.token], []]);
  });
});

describe('the HCLOUD variables', () => {
  it('give nothing when unset', () => {
    expect(defaults({ HCLOUD_NETWORK: '', HCLOUD_PUBLIC_IPV4: '' })).toStrictEqual({});
  });

  it('give every pool a cloud-init and an image', () => {
    const text = '#cloud-config\n'.repeat(9);
    const HCLOUD_CLOUD_INIT = base64(text).replace(/.{76}/g, '$&\n');
    const imagesForArch = { amd64: 'ubuntu-20.04', arm64: 'ubuntu-20.04' };
    expect(defaults({ HCLOUD_CLOUD_INIT })).toStrictEqual({ userData: text, imagesForArch });
    expect(defaults({ HCLOUD_CLOUD_INIT, HCLOUD_IMAGE: 'a=b' }).imagesForArch).toEqual({ amd64: 'a=b', arm64: 'a=b' });
  });

  it.each([
    ['1 t T true TRUE True', true],
    ['0 f F false FALSE False', false],
  ])('read %s as %s', (spellings, value) => {
    for (const text of spellings.split(' ')) {
      const env = { HCLOUD_PUBLIC_IPV4: text, HCLOUD_PUBLIC_IPV6: text };
      expect(defaults(env)).toEqual({ publicIPv4: value, publicIPv6: value });
    }
  });

  it('read a cluster config in place of the older two, with field names in any case and pool names in theirs', () => {
    const web = {
      CloudInit: 'plain',
      LABELS: { Tier: 'web' },
      taints: [{ Key: 'gpu', Effect: 'NoExecute', timeAdded: null }],
    };
    const env = {
      ...clusterConfig({ ImagesForArch: { AMD64: 'debian-12', arm64: '' }, NodeConfigs: { Web: web } }),
      HCLOUD_CLOUD_INIT: 'not base64!',
      HCLOUD_IMAGE: 'ignored',
    };
    expect(defaults(env, 'Web')).toStrictEqual({
      userData: 'plain',
      labels: { Tier: 'web' },
      taints: [{ key: 'gpu', effect: 'NoExecute' }],
      maxUnits: 110,
      imagesForArch: { amd64: 'debian-12' },
    });
    expect(defaults(env, 'web')).toStrictEqual({ imagesForArch: { amd64: 'debian-12' } });
  });

  it('read a cluster config from a file of plain JSON', () => {
    const folder = mkdtempSync(join(tmpdir(), 'poolscale-'));
    try {
      writeFileSync(join(folder, 'pools.json'), '{"nodeConfigs": {"web": {"cloudInit": "from file"}}}');
      expect(defaults({ HCLOUD_CLUSTER_CONFIG_FILE: 'pools.json' }, 'web', folder).userData).toBe('from file');
      writeFileSync(join(folder, 'marked.json'), '\uFEFF{"nodeConfigs": {"web": {"cloudInit": "marked"}}}\r\n');
      expect(defaults({ HCLOUD_CLUSTER_CONFIG_FILE: 'marked.json' }, 'web', folder).userData).toBe('marked');
      expect(() => defaults({ HCLOUD_CLUSTER_CONFIG_FILE: 'none.json' }, 'web', folder)).toThrow(
        "can't be read: ENOENT",
      );
    } finally {
      rmSync(folder, { recursive: true });
    }
  });

  it('may be compressed', () => {
    const userData = '#!/bin/sh\necho é\n';
    expect(defaults({ HCLOUD_CLOUD_INIT: gzipSync(userData).toString('base64') })).toMatchObject({ userData });
  });

  it('may have unknown keys, each of which is a warning', () => {
    const lines: string[] = [];
    const env = clusterConfig({ note: 'hush', nodeConfigs: { web: { cloudInt: 'hush', labels: { a: 'b' } } } });
    const log = pino({}, { write: (line) => lines.push(JSON.parse(line).msg) });
    const read = readEnvironment(pluginContext({ env, log })).defaultsFor('web');
    expect([read.labels, JSON.stringify([read, lines]).includes('hush')]).toEqual([{ a: 'b' }, false]);
    expect(lines).toEqual([
      expect.stringMatching(/^HCLOUD_CLUSTER_CONFIG: passing over the unknown key "note"/),
      expect.stringContaining('"cloudInt"; did you mean "cloudInit"?'),
    ]);
  });

  it.each<[Env, RegExp]>([
    [{ HCLOUD_PUBLIC_IPV6: 'yes' }, /^HCLOUD_PUBLIC_IPV6 must be true or false/],
    [{ HCLOUD_CLOUD_INIT: '#cloud-config hush' }, /^HCLOUD_CLOUD_INIT is not valid base64/],
    [{ HCLOUD_CLUSTER_CONFIG: '{"hush": 1}' }, /^HCLOUD_CLUSTER_CONFIG is not valid base64/],
    [{ HCLOUD_CLUSTER_CONFIG: base64('{"cloudInit": hush}') }, /^HCLOUD_CLUSTER_CONFIG is not valid JSON/],
    [{ HCLOUD_CLOUD_INIT: Buffer.from('hush é', 'latin1').toString('base64') }, /^HCLOUD_CLOUD_INIT holds neither/],
    [{ HCLOUD_CLOUD_INIT: gzipSync('hush').subarray(0, -6).toString('base64') }, /^HCLOUD_CLOUD_INIT holds neither/],
    [{ HCLOUD_CLOUD_INIT: gzipSync('hush'.repeat(300_000)).toString('base64') }, /^HCLOUD_CLOUD_INIT holds neither/],
  ])('refuse %j without quoting a secret', (env, message) => {
    expect(() => defaults(env)).toThrow(InputError);
    expect(() => defaults(env)).toThrow(message);
    expect(() => defaults(env)).not.toThrow('hush');
  });

  it("make a whole server, with a pool's settings above the cluster's", async () => {
    const web = {
      cloudInit: 'join',
      imagesForArch: { amd64: 'ubuntu-24.04' },
      serverLabels: { team: 'shop' },
      firewalls: ['web'],
      subnetIPRange: '127.64.1.0/24',
      placementGroup: 'spread',
    };
    const shared = { imagesForArch: { amd64: 'debian-12' }, defaultSubnetIPRange: '127.64.0.0/24' };
    const env = {
      ...clusterConfig({ ...shared, nodeConfigs: { web, db: { cloudInit: 'join' } } }),
      HCLOUD_SSH_KEY: 'ops',
      HCLOUD_NETWORK: '31',
      HCLOUD_FIREWALL: 'nodes',
    };
    const { cloud, driver, create } = await hetzner({}, { env });
    for (const pool of ['web', 'db']) {
      const { userData, ...template } = driver.defaultsFor(pool);
      await create({ ...template, image: undefined }, { name: pool, pool, userData });
    }
    expect(cloud.servers).toMatchObject([
      { imageId: 13, firewalls: [41, 42], networks: [{ range: '127.64.1.0/24' }], labels: { team: 'shop' } },
      { imageId: 11, firewalls: [41], networks: [{ range: '127.64.0.0/24' }], sshKeys: [21], userData: 'join' },
    ]);
    expect(cloud.catalogue.placement_groups[0].servers).toEqual([101]);
  });

  it('need an entry in the cluster config only for a pool without user data', async () => {
    const { create } = await hetzner({}, { env: clusterConfig({ nodeConfigs: { db: {} } }) });
    await expect(create()).rejects.toThrow('no nodeConfigs entry for pool web');
    expect((await create({}, { userData: 'join' })).state).toBe('running');
  });
});
