import { setMaxListeners } from 'node:events';
import { inspect } from 'node:util';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import type { CreateRequest, IaasDriver } from '../../src/iaas/driver.js';
import type { Template } from '../../src/model/rule.js';
import { IaasError } from '../../src/plugin/errors.js';
import type { Clock } from '../../src/util/clock.js';

type Awaitable<T = unknown> = T | Promise<T>;

/** A driver on an empty stand-in cloud, and the ways to make that cloud misbehave. */
export interface DriverHarness {
  driver: IaasDriver;
  /** One that the cloud can build. */
  template: Template;
  /** The most machines that the driver gets in one reply. */
  pageSize: number;
  /** Makes a machine behind the driver's back. */
  addMachine(name: string, labels: Record<string, string>): Awaitable;
  /** From the cloud's own state: the machines that exist and are not being deleted. */
  machineNames(): Awaitable<string[]>;
  loseNextCreateReply(): Awaitable;
  /** Throttles the next requests, whatever they are. */
  throttle(requests: number): Awaitable;
  sellOut(): Awaitable;
  exhaustQuota(): Awaitable;
  /** From now on every read of machines succeeds with a body of the wrong shape. */
  garbleReads(): Awaitable;
  /** A second driver, the secret that the cloud rejects, and the setting that holds it. */
  withWrongCredentials(): Awaitable<{ driver: IaasDriver; secret: string; setting: string }>;
  close(): Awaitable;
}

export const signal = new AbortController().signal;
setMaxListeners(0, signal);

export const OURS = { 'poolscale-installation': 'test', 'poolscale-pool': 'web' };

/** A clock on which a sleep of any length passes in a moment. */
export function quickClock() {
  let ahead = 0;
  const sleeps: number[] = [];
  const clock: Clock = {
    now: () => Date.now() + ahead,
    async sleep(ms, signal) {
      await new Promise((resolve) => setTimeout(resolve, 1));
      signal?.throwIfAborted();
      sleeps.push(ms);
      ahead += ms;
    },
  };
  return { ...clock, sleeps, advance: (ms: number) => void (ahead += ms) };
}

export async function failureOf(call: Promise<unknown>): Promise<IaasError> {
  const error = await call.then(
    (value) => ({ resolvedWith: value }),
    (reason: unknown) => reason,
  );
  expect(error).toBeInstanceOf(IaasError);
  return error as IaasError;
}

/** What the scaler relies on in every driver. */
export function describeDriverContract(name: string, makeHarness: () => Awaitable<DriverHarness>) {
  describe(`the ${name} driver, like every driver,`, () => {
    let cloud: DriverHarness;
    let driver: IaasDriver;
    const request = (name: string): CreateRequest => ({
      name,
      pool: 'web',
      template: cloud.template,
      labels: OURS,
      userData: '#cloud-config\n',
    });
    const listedNames = async (labels: Record<string, string> = OURS) =>
      (await driver.list(labels, signal)).map((machine) => machine.name).sort();

    beforeEach(async () => {
      cloud = await makeHarness();
      driver = cloud.driver;
    });
    afterEach(async () => void (await cloud.close()));

    it('creates a machine with its name, its labels and an address', async () => {
      const machine = await driver.create(request('web-1'), signal);
      expect(machine).toMatchObject({ id: expect.any(String), name: 'web-1', labels: OURS });
      expect(machine.addresses.private ?? machine.addresses.public).toEqual(expect.any(String));
      expect(await cloud.machineNames()).toEqual(['web-1']);
    });

    it('creates several machines at once', async () => {
      const names = ['web-1', 'web-2', 'web-3'];
      const machines = await Promise.all(names.map((name) => driver.create(request(name), signal)));
      expect(machines.map((machine) => machine.name)).toEqual(names);
      expect(new Set(machines.map((machine) => machine.id)).size).toBe(3);
    });

    it('lists every page', async () => {
      const names = Array.from({ length: cloud.pageSize * 2 + 1 }, (_, i) => `web-${i}`);
      for (const name of names) await cloud.addMachine(name, OURS);
      expect(await listedNames()).toEqual(names.sort());
    });

    it('lists only machines that have all the labels, and never from a cache', async () => {
      await cloud.addMachine('other-pool', { ...OURS, 'poolscale-pool': 'db' });
      await cloud.addMachine('other-installation', { ...OURS, 'poolscale-installation': 'test2' });
      await cloud.addMachine('unlabelled', {});
      expect(await listedNames()).toEqual([]);
      await cloud.addMachine('ours', { ...OURS, extra: 'label' });
      expect(await listedNames()).toEqual(['ours']);
      expect(await listedNames({ 'poolscale-installation': 'test' })).toEqual(['other-pool', 'ours']);
    });

    it('finds a machine by its whole name and its labels', async () => {
      const { id } = await driver.create(request('web-10'), signal);
      expect(await driver.find('web-10', OURS, signal)).toMatchObject([{ id }]);
      expect(await driver.find('web-1', OURS, signal)).toEqual([]);
      expect(await driver.find('web-10', { ...OURS, 'poolscale-installation': 'other' }, signal)).toEqual([]);
    });

    it('gets a machine by its id', async () => {
      await cloud.addMachine('web-0', OURS);
      const { id } = await driver.create(request('web-1'), signal);
      expect(await driver.get(id, signal)).toMatchObject({ id, name: 'web-1', labels: OURS });
    });

    it('destroys the one machine, twice without harm, and then reports it gone', async () => {
      await cloud.addMachine('web-0', OURS);
      const { id } = await driver.create(request('web-1'), signal);
      await driver.destroy(id, signal);
      await driver.destroy(id, signal);
      for (let left; (left = await driver.get(id, signal));) expect(left.state).toBe('deleting');
      await driver.destroy(id, signal);
      expect(await cloud.machineNames()).toEqual(['web-0']);
      expect(await listedNames()).toEqual(['web-0']);
    });

    it('makes a machine once when the reply is lost, and finds it by name', async () => {
      await cloud.loseNextCreateReply();
      expect((await failureOf(driver.create(request('web-1'), signal))).kind).toBe('retry');
      const found = await driver.find('web-1', OURS, signal);
      expect(found).toHaveLength(1);
      if (driver.repeatableCreate) expect((await driver.create(request('web-1'), signal)).id).toBe(found[0].id);
      expect(await cloud.machineNames()).toEqual(['web-1']);
    });

    it('waits out throttling', async () => {
      await cloud.addMachine('web-1', OURS);
      await cloud.throttle(2);
      expect(await listedNames()).toEqual(['web-1']);
    });

    it('asks before each try to destroy a machine, and stops when that is refused', async () => {
      const { id } = await driver.create(request('web-1'), signal);
      const answers = [() => cloud.throttle(1), () => Promise.reject(new Error('it has taken on work'))];
      const confirm = async () => void (await answers.shift()?.());
      await expect(driver.destroy(id, signal, confirm)).rejects.toThrow('it has taken on work');
      expect(await driver.get(id, signal)).toMatchObject({ state: expect.stringMatching(/starting|running/) });
    });

    it('takes lasting throttling for neither a missing machine nor a stock-out', async () => {
      const { id } = await driver.create(request('web-1'), signal);
      await cloud.throttle(Infinity);
      expect((await failureOf(driver.list(OURS, signal))).kind).toBe('retry');
      expect((await failureOf(driver.get(id, signal))).kind).toBe('retry');
      expect((await failureOf(driver.destroy(id, signal))).kind).toBe('retry');
      expect((await failureOf(driver.create(request('web-2'), signal))).kind).toBe('retry');
    });

    it.each([
      ['no stock', 'capacity', 'sellOut'],
      ['a spent quota', 'quota', 'exhaustQuota'],
    ] as const)('reports %s as %s and makes nothing', async (_, kind, fault) => {
      await cloud[fault]();
      expect((await failureOf(driver.create(request('web-1'), signal))).kind).toBe(kind);
      expect(await cloud.machineNames()).toEqual([]);
    });

    it('gives up on wrong credentials, naming the setting and not the secret', async () => {
      const { driver: stranger, secret, setting } = await cloud.withWrongCredentials();
      for (const call of [() => stranger.list(OURS, signal), () => stranger.create(request('web-1'), signal)]) {
        const error = await failureOf(call());
        expect(error).toMatchObject({ kind: 'fatal', message: expect.stringContaining(setting) });
        expect(inspect(error, { depth: null, showHidden: true })).not.toContain(secret);
      }
      expect(await stranger.check(undefined, signal)).toContainEqual(expect.objectContaining({ status: 'failed' }));
      expect(await cloud.machineNames()).toEqual([]);
    });

    it('takes a reply of the wrong shape for an error, never for no machines', async () => {
      const { id } = await driver.create(request('web-1'), signal);
      await cloud.garbleReads();
      expect((await failureOf(driver.list(OURS, signal))).kind).not.toBe('gone');
      expect((await failureOf(driver.find('web-1', OURS, signal))).kind).not.toBe('gone');
      expect((await failureOf(driver.get(id, signal))).kind).not.toBe('gone');
    });

    it("fails with the signal's reason once that aborts", async () => {
      const reason = new Error('stopping');
      await expect(driver.create(request('web-1'), AbortSignal.abort(reason))).rejects.toBe(reason);
      await expect(driver.list(OURS, AbortSignal.abort(reason))).rejects.toBe(reason);
      expect(await cloud.machineNames()).toEqual([]);
    });
  });
}
