import type { JSX } from 'preact';
import { listSome, plural } from '../../../util/format.js';
import { call, type Config, type Pool } from '../api.js';
import { money, roughly } from '../words.js';
import { Action, ask } from './action.js';
import { Badge, Card, Meter, Prose, Table } from './basics.js';
import { ExplainLink } from './contents.js';
import { OrderButton } from './orders.js';
import { pageOf, Pager, usePaging } from './paging.js';

export function HeldMachines({ pool: { pool, held } }: { pool: Pool }): JSX.Element | null {
  const paging = usePaging(10);
  if (held.length === 0) return null;
  const [rows, count] = pageOf(held, paging, ({ machine }) => machine);
  return (
    <Card title="Held machines" aside={<span class="muted">They are paid for, and wait for you.</span>}>
      <Table
        rows={rows}
        keyOf={({ machine }) => machine}
        columns={{
          Machine: ({ machine }) => (
            <span class="node">
              <ExplainLink pool={pool} id={machine} />
            </span>
          ),
          Why: ({ why, problem }) => `It ${why}.${problem ? ` Its node is unready: ${problem}.` : ''}`,
          'An hour': ({ pricePerHour, currency }) =>
            pricePerHour === undefined ? 'unknown' : money(pricePerHour, currency),
          "If it's lost": ({ machine, settledBy }) => <OrderButton name={settledBy} pool={pool} machine={machine} />,
        }}
      />
      <Pager paging={paging} count={count} noun="held machine" />
    </Card>
  );
}

export function Breakers({ pool, config }: { pool: Pool; config: Config }): JSX.Element | null {
  if (pool.breakers.length === 0) return null;
  const close = async (): Promise<unknown> => {
    const body = (
      <p>
        The pool rents freely again{pool.paused && ', and its pause ends'}. Unless the cause is mended, more machines
        are paid for in vain until the breaker opens anew.
      </p>
    );
    const agrees = await ask({ title: `Close the breakers of ${pool.pool}?`, body, verb: 'Close' });
    return agrees && call('POST', `pools/${encodeURIComponent(pool.pool)}/resume`);
  };
  const nextTrial = (time: string): string => {
    const ms = Date.parse(time) - Date.parse(config.now);
    return ms > 0 ? `in ${roughly(ms)}` : 'due';
  };
  return (
    <Card title="Open breakers" aside={!config.paused && <Action run={close}>Close the breakers and resume…</Action>}>
      <p class="muted">
        Such a template rents one trial machine at a time. A good trial or a changed template closes its breaker.
      </p>
      <Table
        rows={pool.breakers}
        keyOf={({ template, metadata }) => JSON.stringify([template, metadata])}
        columns={{
          Template: ({ metadata }) => Object.values(metadata).join(' '),
          'Of no use': ({ misses }) => `${misses} in a row`,
          'The last': ({ cause }) => cause,
          'Next trial': ({ nextTrialAt }) => nextTrial(nextTrialAt),
        }}
      />
    </Card>
  );
}

const ROLLOUT_BADGES = {
  current: { label: 'Done', tone: 'good' },
  outdated: { label: 'Not begun', tone: 'quiet' },
  rolling: { label: 'Rolling', tone: 'busy' },
  stopped: { label: 'Stopped', tone: 'warn' },
} as const;

export function Rollout({ pool: { pool, rollout, reasons } }: { pool: Pool }): JSX.Element | null {
  if (!rollout) return null;
  const { state, outdated, machines } = rollout;
  const path = `pools/${encodeURIComponent(pool)}/roll`;
  const start = async (): Promise<unknown> => {
    const body = (
      <p>
        Each of these gets a new machine first. Then its units are restarted on other nodes, and it is destroyed with
        its disk: {listSome(outdated, 10)}. One that holds a job or local data is left alone.
      </p>
    );
    return (
      (await ask({ title: `Replace ${plural(outdated.length, 'machine')}?`, body, verb: 'Replace' })) &&
      call('POST', path)
    );
  };
  const done = machines - outdated.length;
  const step = reasons.find(({ code }) => /^(replac|rollout|not-replaced)/.test(code));
  return (
    <Card title="Rollout" aside={<Badge {...ROLLOUT_BADGES[state]} />}>
      <div class="fullness">
        <Meter used={done} of={machines} label="Machines that are up to date" />
        <span>{`${done} of ${plural(machines, 'machine')} up to date`}</span>
        {state === 'rolling' ? (
          <Action run={() => call('DELETE', path)}>Stop</Action>
        ) : (
          <Action run={start}>{state === 'stopped' ? 'Go on…' : 'Start…'}</Action>
        )}
      </div>
      {step && state !== 'stopped' && (
        <p class="muted">
          <Prose text={step.message} />
        </p>
      )}
    </Card>
  );
}
