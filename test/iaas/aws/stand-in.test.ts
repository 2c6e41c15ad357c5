import { describe, expect, it } from 'vitest';
import { startAws } from '../../support/aws/index.js';
import { aws, OURS, signal, TEMPLATE } from './setup.js';

describe('the AWS stand-in', () => {
  it('calls its hooks once for each instance and member, and uses the address that it is given', async () => {
    const calls: string[] = [];
    const cloud = await startAws({
      async onCreate({ tags }, userData) {
        calls.push(`create ${tags.Name} ${userData}`);
        return { privateIp: '127.0.0.9' };
      },
      onDelete: async ({ tags }) => void calls.push(`delete ${tags.Name}`),
    });
    try {
      const { driver } = await aws(cloud.section);
      await cloud.addGroup('group', { desired: 1, userData: 'b' });
      const request = { name: 'web-1', pool: 'web', labels: OURS, template: TEMPLATE, userData: 'a' };
      const { id, addresses } = await driver.create(request, signal);
      expect(addresses.private).toBe('127.0.0.9');
      await driver.destroy(id, signal);
    } finally {
      await cloud.close();
    }
    expect(calls).toEqual(['create group b', 'create web-1 a', 'delete web-1', 'delete group']);
  });

  it('replaces a member that is terminated through EC2', async () => {
    const { cloud, driver } = await aws();
    const group = await cloud.addGroup('web', { desired: 1 });
    await driver.destroy(cloud.instances[0].id, signal);
    expect(cloud.membersOf(group)).toEqual([cloud.instances[1]]);
  });
});
