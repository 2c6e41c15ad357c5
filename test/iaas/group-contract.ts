import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import type { IaasDriver } from '../../src/iaas/driver.js';
import type { GroupDriver } from '../../src/iaas/group.js';
import type { GroupSizes } from '../../src/model/machine.js';
import type { Template } from '../../src/model/rule.js';
import { failureOf, signal } from './contract.js';

type Awaitable<T = unknown> = T | Promise<T>;

/** The group that each test starts with. Its members are running. */
export const GROUP_SIZES: GroupSizes = { min: 1, max: 5, desired: 3 };

/** A driver on a stand-in cloud that has one group, and the ways to make that cloud misbehave. */
export interface GroupHarness {
  driver: IaasDriver;
  group: string;
  /** A well-formed name that no group has. */
  unknownGroup: string;
  /** The cloud's time. */
  now(): number;
  /** From the cloud's own state. */
  sizes(): Awaitable<GroupSizes>;
  /** From the cloud's own state: the members that are not leaving. */
  memberIds(): Awaitable<string[]>;
  /** The sizes in each resize request that reached the cloud, without those that it left out. */
  sizesSent(): Awaitable<Partial<GroupSizes>[]>;
  /** Makes a machine outside the group, and gives its id. */
  addStranger(): Awaitable<string>;
  loseNextResizeReply(): Awaitable;
  loseNextRemoveReply(): Awaitable;
  /** From now on a resize is accepted, and its launches fail for lack of stock. */
  sellOut(): Awaitable;
  /** Starts a change during which no member may be removed. Gives the function that ends it. */
  startUpdating(): Awaitable<() => unknown>;
  /** From now on every read of the group succeeds with a body of the wrong shape. */
  garbleReads(): Awaitable;
  close(): Awaitable;
}

/** What the scaler relies on in every kind of group. */
export function describeGroupContract(name: string, makeHarness: () => Awaitable<GroupHarness>) {
  describe(`${name}, like every group,`, () => {
    let cloud: GroupHarness;
    let groups: GroupDriver;
    const read = () => groups.read(cloud.group, signal);
    const resize = (sizes: Partial<GroupSizes>) => groups.resize(cloud.group, sizes, signal);
    const resizeAndWait = async (sizes: Partial<GroupSizes>) => (await resize(sizes)).wait(() => {}, signal);
    const remove = (id: string) => groups.remove(cloud.group, id, signal);
    const templateOf = (group: string): Template => ({ iaas: 'test', group });

    async function expectSize(desired: number) {
      expect(await cloud.sizes()).toEqual({ ...GROUP_SIZES, desired });
      expect(await cloud.memberIds()).toHaveLength(desired);
    }

    beforeEach(async () => {
      cloud = await makeHarness();
      groups = cloud.driver.groups!;
    });
    afterEach(async () => void (await cloud.close()));

    it('reads its sizes and its own members, each with a name of its own and an address', async () => {
      await cloud.addStranger();
      const { members, updating, ...sizes } = await read();
      expect(sizes).toEqual(GROUP_SIZES);
      expect(updating).toBeUndefined();
      expect(members.map(({ id }) => id).sort()).toEqual([...(await cloud.memberIds())].sort());
      expect(new Set(members.map((member) => member.name)).size).toBe(3);
      for (const { state, addresses } of members) {
        expect([state, addresses.private ?? addresses.public]).toEqual(['running', expect.any(String)]);
      }
    });

    it('tells the size of a member', async () => {
      const offer = await cloud.driver.describe(templateOf(cloud.group), signal);
      expect(offer.memory).toBeGreaterThan(0);
      expect(offer.cpu).toBeGreaterThan(0);
      expect(offer.unavailable).toBeUndefined();
    });

    it('grows, reports progress, and is never read from a cache', async () => {
      await read();
      const progress: string[] = [];
      await (await resize({ desired: 5 })).wait((message) => progress.push(message), signal);
      expect(progress).not.toEqual([]);
      await expectSize(5);
      const { desired, members } = await read();
      expect([desired, ...members.map(({ state }) => state)]).toEqual([5, ...Array(5).fill('running')]);
    });

    it('sends only the sizes given, and takes 0 for a value', async () => {
      const changes = [{ max: 6 }, { desired: 4 }, { min: 0 }, { desired: 0 }];
      for (const sizes of changes) await resizeAndWait(sizes);
      expect(await cloud.sizesSent()).toEqual(changes);
      expect(await cloud.sizes()).toEqual({ min: 0, max: 6, desired: 0 });
      expect(await cloud.memberIds()).toEqual([]);
    });

    it('does not grow twice when a resize is repeated', async () => {
      await resize({ desired: 4 });
      await resizeAndWait({ desired: 4 });
      await expectSize(4);
    });

    it('does not grow twice when the reply to a resize is lost', async () => {
      await cloud.loseNextResizeReply();
      await resizeAndWait({ desired: 4 });
      await expectSize(4);
    });

    it.each<[Partial<GroupSizes>, RegExp]>([
      [{}, /min|max|desired/],
      [{ desired: -1 }, /desired/],
      [{ desired: 2.5 }, /desired/],
      [{ min: 4, max: 2 }, /min.*max|max.*min/],
      [{ min: 6 }, /max/],
      [{ desired: 6 }, /max/],
      [{ desired: 0 }, /min/],
    ])('refuses the sizes %j, naming the one at fault', async (sizes, message) => {
      expect(await failureOf(resize(sizes))).toMatchObject({ kind: 'fatal', message: expect.stringMatching(message) });
      await expectSize(3);
    });

    it('removes the chosen member and lowers its size by one', async () => {
      const [first, chosen, last] = await cloud.memberIds();
      await remove(chosen);
      expect(await cloud.memberIds()).toEqual([first, last]);
      await expectSize(2);
      const { desired, members } = await read();
      expect([desired, members.filter(({ state }) => state !== 'deleting').length]).toEqual([2, 2]);
    });

    it('does not shrink twice when a removal is repeated', async () => {
      const [id] = await cloud.memberIds();
      for (let i = 0; i < 3; i++) await remove(id);
      await expectSize(2);
    });

    it('does not shrink twice when the reply to a removal is lost', async () => {
      const [id, ...others] = await cloud.memberIds();
      await cloud.loseNextRemoveReply();
      await remove(id);
      expect(await cloud.memberIds()).toEqual(others);
      await expectSize(2);
    });

    it('removes no member when that is refused at the last moment', async () => {
      const [id] = await cloud.memberIds();
      const confirm = () => Promise.reject(new Error('it has taken on work'));
      await expect(groups.remove(cloud.group, id, signal, confirm)).rejects.toThrow('it has taken on work');
      await expectSize(3);
    });

    it('leaves alone a machine that is no member', async () => {
      const id = await cloud.addStranger();
      await remove(id);
      await expectSize(3);
      expect(await cloud.driver.get(id, signal)).toMatchObject({ state: 'running' });
    });

    it('removes no member below its minimum', async () => {
      const [first, second, last] = await cloud.memberIds();
      await remove(first);
      await remove(second);
      expect((await failureOf(remove(last))).kind).toBe('fatal');
      await expectSize(1);
    });

    it('gives up on an unknown group, and names it', async () => {
      const { unknownGroup, driver } = cloud;
      const calls = [
        () => groups.read(unknownGroup, signal),
        () => groups.resize(unknownGroup, { desired: 2 }, signal),
        async () => groups.remove(unknownGroup, (await cloud.memberIds())[0], signal),
        () => driver.describe(templateOf(unknownGroup), signal),
      ];
      for (const call of calls) {
        expect(await failureOf(call())).toMatchObject({
          kind: 'fatal',
          message: expect.stringContaining(unknownGroup),
        });
      }
      const findings = await driver.check(templateOf(unknownGroup), signal);
      expect(findings).toContainEqual(expect.objectContaining({ status: 'failed' }));
      await expectSize(3);
    });

    it('reports a launch that failed since a given time, and ends the wait with its reason', async () => {
      // A cloud may keep times in whole seconds.
      const before = new Date(cloud.now() - 1000);
      expect(await groups.launchFailure(cloud.group, before, signal)).toBeUndefined();
      await cloud.sellOut();
      expect((await failureOf(resizeAndWait({ desired: 4 }))).kind).toBe('capacity');
      expect(await groups.launchFailure(cloud.group, before, signal)).toEqual({
        kind: 'capacity',
        message: expect.stringMatching(/\w/),
      });
      expect(await groups.launchFailure(cloud.group, new Date(cloud.now() + 60_000), signal)).toBeUndefined();
    });

    it('says so while it is updating', async () => {
      const finish = await cloud.startUpdating();
      expect((await read()).updating).toMatch(/\w/);
      await finish();
      expect((await read()).updating).toBeUndefined();
    });

    it('takes a reply of the wrong shape for an error, never for no members', async () => {
      const [id] = await cloud.memberIds();
      await cloud.garbleReads();
      expect((await failureOf(read())).kind).not.toBe('gone');
      expect((await failureOf(remove(id))).kind).not.toBe('gone');
      await expectSize(3);
    });

    it("fails with the signal's reason once that aborts", async () => {
      const reason = new Error('stopping');
      const aborted = AbortSignal.abort(reason);
      const [id] = await cloud.memberIds();
      await expect(groups.resize(cloud.group, { desired: 4 }, aborted)).rejects.toBe(reason);
      await expect(groups.remove(cloud.group, id, aborted)).rejects.toBe(reason);
      await expectSize(3);
      await expect((await resize({ desired: 4 })).wait(() => {}, aborted)).rejects.toBe(reason);
    });
  });
}
