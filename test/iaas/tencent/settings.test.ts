import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { REPLIES } from '../../../src/iaas/tencent/replies.js';
import { parseTemplate, readSettings } from '../../../src/iaas/tencent/config.js';
import { parseRule } from '../../../src/model/rule.js';
import { defined } from '../../../src/util/collections.js';
import { InputError } from '../../../src/util/errors.js';
import { codeBlocks } from '../../support/docs.js';
import { pluginContext } from '../../support/plugin.js';
import { failureOf, OURS, signal, tencent } from './setup.js';

const SECTION = { region: 'ap-singapore', secretId: 'id', secretKey: 'key' };
const read = (section: Record<string, unknown>, env = {}) => readSettings(section, pluginContext({ env }));

describe("the Tencent section's settings", () => {
  it.each([
    [
      {
        TENCENTCLOUD_REGION: 'ap-singapore',
        TENCENTCLOUD_SECRET_ID: 'id',
        TENCENTCLOUD_SECRET_KEY: 'key',
        SECRET_KEY: 'x',
      },
    ],
    [{ REGION: 'sg', REGION_NAME: 'ap-singapore', SECRET_ID: 'id', SECRET_KEY: 'key' }],
    [{ REGION: 'ap-singapore', TENCENTCLOUD_SECRET_ID: '', SECRET_ID: 'id', SECRET_KEY: 'key' }],
  ])('come from %j', (env) => {
    expect(read({}, env)).toMatchObject(SECTION);
  });

  it("lie above the environment, and ignore other programs' variables", () => {
    const env = { TENCENTCLOUD_REGION: 'ap-tokyo', TENCENTCLOUD_SESSION_TOKEN: 'x', CLUSTER_ID: 'prod', DRY_RUN: '0' };
    expect(read(SECTION, env)).toEqual({ ...SECTION, dryRun: false, requestTimeout: 30, nameOf: expect.any(Function) });
    expect(read(SECTION, { CLUSTER_ID: 'cls-abcd1234' }).clusterId).toBe('cls-abcd1234');
  });

  it.each([
    [{ region: undefined }, /region must be a region.*TENCENTCLOUD_REGION/],
    [{ secretKey: undefined }, /secretKey.*TENCENTCLOUD_SECRET_KEY/],
    [{ secretKey: 'two words' }, /secretKey must be the value alone[^(]*$/],
    [{ endpoint: '127.0.0.1:4020' }, /endpoint must be a URL/],
    [{ endpoint: 'http://127.0.0.1:4020/v1' }, /endpoint must be a URL without a path/],
    [{ clusterId: 'prod' }, /clusterId must be an id/],
    [{ secretID: 'x' }, /did you mean "secretId"/],
  ])('refuse %j', (changes, message) => {
    expect(() => read({ ...SECTION, ...changes })).toThrow(InputError);
    expect(() => read({ ...SECTION, ...changes })).toThrow(message);
  });

  it('send a session token, and have it and the key blanked', async () => {
    const secrets: string[] = [];
    const { cloud, driver } = await tencent({ sessionToken: 'short-lived' }, { addSecret: (one) => secrets.push(one) });
    expect((await failureOf(driver.list(OURS, signal))).message).toContain('renew iaas.tc.sessionToken');
    cloud.settings.sessionToken = 'short-lived';
    expect(await driver.list(OURS, signal)).toEqual([]);
    expect(secrets).toEqual([cloud.section.secretKey, 'short-lived']);
  });

  it('name the variable that a wrong key came from', async () => {
    const { driver } = await tencent({ secretKey: undefined }, { env: { SECRET_KEY: 'wrong' } });
    expect((await failureOf(driver.list(OURS, signal))).message).toMatch(/and SECRET_KEY$/);
  });

  it('let nothing change under DRY_RUN', async () => {
    const { cloud, create, driver } = await tencent({}, { env: { DRY_RUN: 'true' } });
    const { id } = cloud.addInstance();
    expect((await failureOf(create())).message).toContain('DRY_RUN is true');
    expect((await failureOf(driver.destroy(id, signal))).kind).toBe('fatal');
    expect(cloud.requestsTo(/^(?!Describe)/)).toEqual([]);
  });
});

describe('the Tencent page of the docs', () => {
  it('has a valid config and valid rules', () => {
    const [config, ...rules] = codeBlocks('docs/clouds/tencent.md', 'yaml').map((block) => parse(block));
    for (const section of Object.values<Record<string, unknown>>(config.iaas)) {
      expect(read(defined({ ...section, type: undefined, defaults: undefined })).region).toBe('ap-singapore');
    }
    const templates = rules.flatMap((rule) => parseRule(rule).templates ?? []);
    expect(templates.map((one) => parseTemplate({ ...config.iaas[one.iaas].defaults, ...one }))).toHaveLength(4);
  });

  it('has a policy with exactly the actions that the driver sends', () => {
    const [policy] = codeBlocks('docs/clouds/tencent.md', 'json');
    const allowed = JSON.parse(policy).statement.flatMap(({ action }: { action: string[] }) => action);
    const namesInCam = ['cvm:DescribeSecurityGroups', 'vpc:DescribeSubnetEx'];
    expect(allowed.sort()).toEqual([...Object.keys(REPLIES), ...namesInCam].sort());
  });
});
