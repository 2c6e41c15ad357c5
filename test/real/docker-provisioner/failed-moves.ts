import { expect, test } from 'vitest';
import { eventually } from '../../support/wait.js';
import { a, acting, b, expectOnlyOn, GATED, image, moveOf, open, registry, runOnA } from './fixture.js';

/** The move is refused with this message, and the original has not noticed. */
async function expectHarmlessFailure(id: string, message: RegExp, action = acting(), provisioner = open()) {
  const { StartedAt } = (await a.inspect(id)).State;
  const onTarget = await b.containers();
  await expect(provisioner.move!(moveOf(id), action)).rejects.toThrow(message);
  expect(await a.inspect(id)).toMatchObject({ Name: '/shop', State: { Status: 'running', StartedAt } });
  expect(await b.containers()).toEqual(onTarget);
}

export function failedMoveTests() {
  test('a name or a port that is taken is refused, even by a stopped container', async () => {
    const id = await runOnA('shop', '--network', 'bridge', '--publish', '8081:80');
    await b.pull(image, registry);
    await b.docker('create', '--name', 'shop', '--publish', '8081:81', image);
    await expectHarmlessFailure(id, /the name shop is taken/);
    await b.docker('rename', 'shop', 'other');
    await expectHarmlessFailure(id, /the port 8081\/tcp is taken/);
  });

  test('a container with local data is refused, whatever the plan says', async () => {
    await expectHarmlessFailure(await runOnA('shop', '--volume', 'pgdata:/data'), /has the local volume pgdata/);
  });

  test('a read-only folder that the target lacks is not replaced by an empty one', async () => {
    // Each host has its own /opt, where the source's engine creates the folder.
    await expectHarmlessFailure(await runOnA('shop', '--volume', '/opt/settings:/settings:ro'), /does not exist/);
  });

  test('a copy that fails its health check is removed', async () => {
    const id = await runOnA('shop', '--health-cmd', 'exit 1', '--health-interval', '300ms', '--health-retries', '1');
    await expectHarmlessFailure(id, /the copy failed its health check/);
  });

  test('a copy that crashes is not taken for sound because its restart policy revives it', async () => {
    const id = await runOnA('shop', '--restart', 'always');
    const whenCopied = async () => process.kill((await b.inspect('shop')).State.Pid, 'SIGKILL');
    await expectHarmlessFailure(id, /ended and was restarted/, acting({ whenCopied }), open({ steadyFor: '1m' }));
  });

  test('a copy that waits to be restarted is removed too', async () => {
    const id = await runOnA('shop', '--restart', 'always');
    // The wait before a restart doubles each time, to some seconds.
    const whenCopied = async () => {
      for (let restarts = 0; restarts < 7; restarts++) {
        const { State } = await eventually('the copy to run', async () => {
          const copy = await b.inspect('shop');
          return copy.RestartCount === restarts && !copy.State.Restarting && copy.State.Pid > 0 && copy;
        });
        process.kill(State.Pid, 'SIGKILL');
      }
      await eventually('the copy to wait', async () => (await b.inspect('shop')).State.Restarting);
    };
    await expectHarmlessFailure(id, /the copy /, acting({ whenCopied }), open({ steadyFor: '1m' }));
  });

  test('a cancel removes the copy', async () => {
    const cancel = new AbortController();
    const whenCopied = async () => cancel.abort(new Error('cancelled'));
    await expectHarmlessFailure(
      await runOnA('shop', ...GATED),
      /^cancelled$/,
      acting({ signal: cancel.signal, whenCopied }),
    );
  });

  test('the original is not stopped without the lease', async () => {
    const fence = () => Promise.reject(new Error('the lease is lost'));
    await expectHarmlessFailure(await runOnA('shop'), /the lease is lost/, acting({ fence }));
  });

  test.each([[[]], [['--rm']]])('the original runs again if the copy dies as it stops, with %j', async (options) => {
    const id = await runOnA('shop', ...options);
    const fence = async () => void (await b.docker('kill', 'shop'));
    await expect(open().move!(moveOf(id), acting({ fence }))).rejects.toThrow(/the copy (exited|is gone|is removing)/);
    await eventually('the copy to go', async () => (await b.containers()).length === 0);
    await expectOnlyOn(a);
  });

  test('the copy is discarded if a deploy replaces the original', async () => {
    const whenCopied = () => a.docker('rm', '--force', 'shop').then(() => runOnA('shop', '--env', 'NEW=1'));
    await expect(open().move!(moveOf(await runOnA('shop')), acting({ whenCopied }))).rejects.toThrow(/replaced/);
    await expectOnlyOn(a);
    expect((await a.inspect('shop')).Config.Env).toContain('NEW=1');
  });

  test('an original that a user stops, even at the last moment, stays stopped and has no copy', async () => {
    const id = await runOnA('shop');
    const stop = async () => void (await a.docker('stop', id));
    for (const action of [acting({ whenCopied: stop }), acting({ fence: stop })]) {
      await a.docker('start', id);
      await expect(open().move!(moveOf(id), action)).rejects.toThrow(/the original was stopped/);
      expect([await a.running(), await a.containers(), await b.containers()]).toEqual([[], ['shop'], []]);
    }
  });

  test('a drain reports a failed move once its other moves have ended', async () => {
    const moves = [moveOf(await runOnA('db', '--volume', '/data')), moveOf(await runOnA('shop'))];
    await expect(open().drain(moves[0]!.from, moves, acting())).rejects.toThrow(/db was not moved/);
    expect([await a.containers(), await b.running()]).toEqual([['db'], ['shop']]);
  });
}
