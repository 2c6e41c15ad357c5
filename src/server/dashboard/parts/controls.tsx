import type { JSX } from 'preact';
import { call, type Task } from '../api.js';

/** `pool` is `*` for every pool. Buttons stay enabled while they work, since a disabled one loses the focus. */
export function PoolControls({ task, pool, paused }: { task: Task; pool: string; paused: boolean }): JSX.Element {
  const isAll = pool === '*';
  const post = (path: string, body?: object): void => {
    if (!task.busy) task.run(() => call('POST', path, { body }));
  };
  return (
    <>
      <button aria-busy={task.busy} onClick={() => post('run', isAll ? {} : { pool })}>
        Run a pass
      </button>
      <button
        class={paused ? 'primary' : undefined}
        aria-busy={task.busy}
        onClick={() => post(`pools/${encodeURIComponent(pool)}/${paused ? 'resume' : 'pause'}`)}
      >
        {paused ? 'Resume' : 'Pause'}
        {isAll && ' all'}
      </button>
    </>
  );
}
