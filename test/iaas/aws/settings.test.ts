import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, describe, expect, it } from 'vitest';
import { createAwsDriver } from '../../../src/iaas/aws/index.js';
import { InputError } from '../../../src/util/errors.js';
import { pluginContext } from '../../support/plugin.js';
import { aws, failureOf, ORIGIN, OURS, signal } from './setup.js';

const NO_KEYS = { accessKeyId: undefined, secretAccessKey: undefined };
const environment = { ...process.env, AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '', AWS_ENDPOINT_URL: '' };
Object.assign(process.env, environment);
afterEach(() => void Object.assign(process.env, environment));

describe('the aws section', () => {
  it.each<[Record<string, unknown>, string]>([
    [{ region: undefined }, 'iaas.ec2.region must be set'],
    [{ region: 'eu-central-1a' }, 'iaas.ec2.region must be set'],
    [{ endpoint: 'localhost:5000' }, 'iaas.ec2.endpoint must be a URL'],
    [{ accessKeyId: 'a' }, 'iaas.ec2.secretAccessKey is missing'],
    [{ sessionToken: 'a' }, 'iaas.ec2.accessKeyId is missing'],
    [{ accessKeyId: 'a', secretAccessKey: 'b', profile: 'c' }, "iaas.ec2.profile can't be used"],
    [{ regoin: 'x' }, 'did you mean "region"'],
  ])('refuses %j', (changes, words) => {
    const make = () => createAwsDriver({ region: 'eu-central-1', ...changes }, pluginContext({ origin: ORIGIN }));
    expect(make).toThrow(InputError);
    expect(make).toThrow(words);
  });

  it('registers its secrets, and calls nothing until it is used', async () => {
    const secrets: string[] = [];
    const { cloud } = await aws({ sessionToken: 'token' }, { addSecret: (secret) => secrets.push(secret) });
    expect(secrets).toEqual([cloud.section.secretAccessKey, 'token']);
    expect(cloud.requests).toEqual([]);
  });

  it('leaves the region, the endpoint and the keys to the environment', async () => {
    const { cloud, driver } = await aws(
      { ...NO_KEYS, region: undefined, endpoint: undefined },
      { env: { AWS_REGION: 'eu-central-1' } },
    );
    Object.assign(process.env, cloud.env);
    cloud.addInstance({ tags: OURS });
    expect(await driver.list(OURS, signal)).toHaveLength(1);
  });

  it('reads the keys of a profile', async () => {
    const { cloud, driver } = await aws({ ...NO_KEYS, profile: 'scaler' });
    const folder = mkdtempSync(join(tmpdir(), 'poolscale-'));
    const { accessKeyId, secretAccessKey } = cloud.section;
    const file = (process.env.AWS_SHARED_CREDENTIALS_FILE = join(folder, 'credentials'));
    writeFileSync(file, `[scaler]\naws_access_key_id=${accessKeyId}\naws_secret_access_key=${secretAccessKey}\n`);
    expect(await driver.list(OURS, signal).finally(() => rmSync(folder, { recursive: true }))).toEqual([]);
  });

  it.each([
    [NO_KEYS, 'AWS_ACCESS_KEY_ID'],
    [{ ...NO_KEYS, profile: 'nobody' }, 'iaas.ec2.profile'],
    [{ accessKeyId: 'UNKNOWN' }, 'iaas.ec2.accessKeyId'],
    [{ region: 'us-east-1' }, 'iaas.ec2.region'],
  ])('names the setting when %j is not let in', async (section, setting) => {
    const { driver } = await aws(section);
    const message = expect.stringContaining(setting);
    expect(await failureOf(driver.list(OURS, signal))).toMatchObject({ kind: 'fatal', message });
  });
});
