import { expect, test } from 'vitest';
import { eventually } from '../../support/wait.js';
import { a, acting, b, expectOnlyOn, GATED, image, MOVABLE, moveOf, open, runOnA } from './fixture.js';

/** Begins a move whose holder stalls: once its copy has started, or with its stop call already allowed. */
async function stall(id: string, at: 'copy' | 'stop', whenCopied?: () => Promise<unknown>) {
  let resume: (() => void) | undefined;
  const pause = () => new Promise<void>((resolve) => (resume = resolve));
  const fence = () => (at === 'stop' && !resume ? pause() : Promise.reject(new Error('the lease is lost')));
  const outcome = open().move!(moveOf(id), acting({ fence, whenCopied: at === 'copy' ? pause : whenCopied }));
  await Promise.race([outcome, eventually('the holder to stall', () => resume)]);
  return async function wake() {
    resume?.();
    await outcome.catch(() => {});
  };
}

const settle = (id: string, action = acting()) => open().settleMove!(moveOf(id), action);
const makeReady = () => b.docker('exec', 'shop', 'touch', '/ready');

export function interruptedMoveTests() {
  test('one that was not begun, or is done, is left alone', async () => {
    const id = await runOnA('shop');
    await settle(id);
    await expectOnlyOn(a);
    await open().move!(moveOf(id), acting());
    await settle(id);
    await expectOnlyOn(b);
  });

  test.each(['copy', 'stop'] as const)('a healthy copy takes over from a holder that stalled at the %s', async (at) => {
    const id = await runOnA('shop');
    const wake = await stall(id, at);
    await settle(id);
    await expectOnlyOn(b);
    await wake();
    await expectOnlyOn(b);
  });

  test('an unhealthy copy is removed, and a late stop call does not reach the original', async () => {
    const id = await runOnA('shop', ...GATED, '--stop-timeout', '0');
    const { StartedAt } = (await a.inspect(id)).State;
    const wake = await stall(id, 'stop', makeReady);
    await b.docker('exec', 'shop', 'touch', '/sick');
    await eventually('ill health', async () => (await b.inspect('shop')).State.Health?.Status === 'unhealthy');

    await settle(id);
    await expectOnlyOn(a);
    await wake();

    await expectOnlyOn(a);
    expect((await a.inspect(id)).State.StartedAt).toBe(StartedAt);
  });

  test('a holder that wakes while its successor is finishing leaves the copy alone', async () => {
    const id = await runOnA('shop');
    const wake = await stall(id, 'stop');
    let fences = 0;
    // The successor's second fence is the one before its own stop call.
    await settle(id, acting({ fence: async () => void (++fences === 2 && (await wake())) }));
    expect(fences).toBe(2);
    await expectOnlyOn(b);
  });

  test.each([
    ['stays stopped and goes if the copy is sound', () => b, () => Promise.resolve()],
    ['runs again if the copy has died', () => a, () => b.docker('kill', 'shop')],
    ['runs again if the copy is gone', () => a, () => b.docker('rm', '--force', 'shop')],
  ])('an original that the holder had stopped %s', async (_, survivor, harm) => {
    const id = await runOnA('shop');
    await stall(id, 'stop');
    await a.docker('stop', id);
    await harm();
    await settle(id);
    await expectOnlyOn(survivor());
  });

  test('a stop that is still under way is waited for, so the original is not left stopped', async () => {
    const options = ['--name', 'shop', '--network', 'none', '--stop-timeout', '4', ...MOVABLE];
    const deaf = 'trap "touch /signalled" TERM; while :; do sleep 3600 & wait; done';
    const id = await a.docker('run', '--detach', ...options, image, 'sh', '-c', deaf);
    await stall(id, 'stop');
    await b.docker('kill', 'shop');
    const stopping = a.docker('stop', id);
    await eventually('the stop signal', async () => (await a.docker('diff', id)).includes('/signalled'));
    await Promise.all([settle(id), stopping]);
    await expectOnlyOn(a);
  });

  test('the copy is discarded if a deploy has replaced the original', async () => {
    const id = await runOnA('shop');
    await stall(id, 'copy');
    await a.docker('rm', '--force', 'shop');
    await runOnA('shop');
    await settle(id);
    await expectOnlyOn(a);
  });

  test('nothing is guessed while either host is out of reach', async () => {
    const id = await runOnA('shop');
    await stall(id, 'copy');
    for (const { host } of [a, b]) {
      await host.setConnected(false);
      const settling = open({ timeout: '1s' }).settleMove!(moveOf(id), acting());
      await expect(settling.finally(() => host.setConnected(true))).rejects.toThrow(/failed: it took over 1s/);
      expect([await a.running(), await b.running()]).toEqual([['shop'], ['shop']]);
    }
    await open().move!(moveOf(id), acting());
    await expectOnlyOn(b);
  });
}
