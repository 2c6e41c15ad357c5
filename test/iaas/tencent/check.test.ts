import { describe, expect, it } from 'vitest';
import type { Finding } from '../../../src/plugin/plugin.js';
import { CLUSTER, IMAGE } from '../../support/tencent/index.js';
import { signal, TEMPLATE, tencent, tencentGroup } from './setup.js';

const FULL = {
  ...{ ...TEMPLATE, subnets: 'subnet-zone0001', securityGroups: 'sg-nodes001', keyIds: 'skey-ops00001' },
  ...{ userData: '#cloud-config', publicBandwidth: 0 },
};
const faultsOf = (findings: Finding[]) =>
  findings
    .filter(({ status }) => status !== 'ok')
    .map(({ status, subject, message }) => `${status} ${subject}: ${message}`);

describe('checking Tencent', () => {
  it('passes a sound account, template and group, and launches nothing', async () => {
    const { cloud, driver, group } = await tencentGroup({ nodePool: {} }, { clusterId: CLUSTER });
    const findings: Finding[] = [];
    for (const template of [undefined, FULL, { iaas: 'tc', group: group.id }]) {
      findings.push(...(await driver.check(template, signal)));
    }
    expect([findings.length, faultsOf(findings)]).toEqual([14, []]);
    expect(cloud.requestsTo(/^(?!Describe)/)).toMatchObject([{ action: 'RunInstances', input: { DryRun: true } }]);
    expect(cloud.instances.filter(({ name }) => name === 'check')).toEqual([]);
    expect(findings.map(({ message }) => message)).toContain('family S5, 2 CPU, 4 GiB, 0.5 an hour');
  });

  it.each([
    [{ type: 'S0.NONE' }, /^failed type S0.NONE/],
    [{ zone: 'ap-tokyo-1' }, /^failed zone ap-tokyo-1.*ap-singapore-1/],
    [{ image: 'img-missing1' }, /^failed image img-missing1: does not exist/],
    [{ subnets: 'subnet-missing1' }, /^failed subnets subnet-missing1/],
    [{ securityGroups: 'sg-missing1' }, /^failed securityGroups sg-missing1: does not exist/],
    [{ keyIds: 'skey-missing1' }, /^failed keyIds skey-missing1: does not exist/],
    [{ tags: { qcloud: 'x' } }, /^failed template.*reserved/],
    [{ launchTemplate: 'lt-missing1' }, /^failed launch.*LaunchTemplateNotFound/],
    [{ sshKeys: [] }, /^failed template.*unknown key/],
    [{ userData: undefined }, /^warning template: has no userData/],
    [{ publicBandwidth: undefined }, /^warning template.*publicBandwidth/],
  ])('points at what is wrong with %j', async (keys, fault) => {
    const { driver } = await tencent();
    expect(faultsOf(await driver.check({ ...FULL, ...keys }, signal))[0]).toMatch(fault);
  });

  it('sees past the cache, and only warns of a stock-out or a read that the policy forbids', async () => {
    const { cloud, driver } = await tencent();
    await driver.describe(FULL, signal);
    cloud.sellOut();
    cloud.fail('DescribeImages', 'UnauthorizedOperation');
    expect(faultsOf(await driver.check(FULL, signal))).toEqual([
      expect.stringMatching(/^warning type.*sold out/),
      expect.stringMatching(/^warning image.*cvm:DescribeImages/),
      expect.stringMatching(/^warning launch.*SoldOut/),
    ]);
  });

  it('fails an unknown cluster, and a group that is abnormal or has lost its image', async () => {
    const { cloud, driver, newDriver, group } = await tencentGroup({ status: 'SUBNET_ABNORMAL' });
    delete cloud.catalogue.images[IMAGE];
    expect(faultsOf(await newDriver({ clusterId: 'cls-missing1' }).check(undefined, signal))[0]).toMatch(
      /^failed clusterId/,
    );
    expect(faultsOf(await driver.check({ iaas: 'tc', group: group.id }, signal)).slice(0, 2)).toEqual([
      expect.stringMatching(/^failed group.*SUBNET_ABNORMAL/),
      expect.stringMatching(/^failed image of group/),
    ]);
  });
});
