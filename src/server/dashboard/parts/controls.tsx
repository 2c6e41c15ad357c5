import type { JSX } from 'preact';
import { call, type Config, type Pool } from '../api.js';
import { Action } from './action.js';

/** Without a pool, for all. A pool can't resume alone while all are paused. */
export function PoolControls({ pool, config }: { pool?: Pool; config: Config }): JSX.Element {
  const own = config.paused ? undefined : pool;
  const path = `pools/${own ? encodeURIComponent(own.pool) : '*'}`;
  const paused = own ? own.paused : config.paused;
  return (
    <>
      <Action run={() => call('POST', 'run', { body: { pool: pool?.pool } })}>Run a pass</Action>
      <Action
        kind={paused ? 'primary' : undefined}
        run={() => call('POST', paused ? `${path}/resume?keepOwn=true` : `${path}/pause`)}
      >
        {paused ? 'Resume' : 'Pause'}
        {!own && ' all'}
      </Action>
    </>
  );
}
