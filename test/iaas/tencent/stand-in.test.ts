import { describe, expect, it } from 'vitest';
import { connect } from '../../../src/iaas/tencent/api.js';
import { readSettings } from '../../../src/iaas/tencent/config.js';
import { pluginContext } from '../../support/plugin.js';
import { signal, tencent, tencentGroup } from './setup.js';

async function rawCvm() {
  const { cloud } = await tencent({}, {}, { now: () => 0 });
  const client = await connect('cvm', readSettings(cloud.section, pluginContext()));
  return { cloud, list: (input = {}) => client.request('DescribeInstances', input, { signal }) };
}

describe('the Tencent stand-in', () => {
  const zone = { Name: 'zone', Values: ['a'] };

  it.each([
    ['101 to a page', { Limit: 101 }, 'InvalidParameterValue'],
    ['101 ids', { InstanceIds: Array(101).fill('ins-abcd1234') }, 'InvalidParameterValue'],
    ['11 filters', { Filters: Array(11).fill(zone) }, 'InvalidParameterValue'],
    ['6 values', { Filters: [{ ...zone, Values: [...'abcdef'] }] }, 'InvalidParameterValue'],
    ['ids with filters', { InstanceIds: [], Filters: [zone] }, 'InvalidParameterConflict'],
    ['an unknown parameter', { MaxResults: 5 }, 'UnknownParameter'],
  ])('refuses %s', async (_, input, code) => {
    await expect((await rawCvm()).list(input)).rejects.toMatchObject({ code });
  });

  it('gives 20 to a page by default, and 40 pages a second', async () => {
    const { cloud, list } = await rawCvm();
    for (let i = 0; i < 21; i++) cloud.addInstance();
    for (let i = 0; i < 40; i++) expect(await list()).toMatchObject({ TotalCount: 21, InstanceSet: { length: 20 } });
    await expect(list()).rejects.toMatchObject({ code: 'RequestLimitExceeded' });
  });

  it('calls its hooks for instances and members, and takes an address from onCreate', async () => {
    const calls: string[] = [];
    const { create, driver, remove } = await tencentGroup(
      { desired: 1, userData: 'member' },
      {},
      {},
      {
        onCreate: async (_, userData) => (calls.push(`+${userData}`), { privateIp: '127.0.0.1' }),
        onDelete: async ({ userData }) => void calls.push(`-${userData}`),
      },
    );
    const { id, addresses } = await create({}, { userData: 'plain' });
    await driver.destroy(id, signal);
    await remove();
    expect([addresses.private, calls]).toEqual(['127.0.0.1', ['+member', '+plain', '-plain', '-member']]);
  });
});
