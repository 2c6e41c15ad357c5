import type { JSX } from 'preact';
import { plural } from '../../../util/format.js';
import { type Config, type Pool, type ScalerEvent, usePoll, useTask } from '../api.js';
import { Ago, Badge, Card, Loading, Meter, Note, PageHead, Stat } from '../parts/basics.js';
import { PoolControls } from '../parts/controls.js';
import { href } from '../place.js';
import { fullnessOf, moneys, outcomeOf, statusOf, titleOf } from '../words.js';
import { EventList } from './events.js';

export function Overview({ config }: { config: Config }): JSX.Element {
  const { data: pools, error } = usePoll<Pool[]>('pools');
  const events = usePoll<ScalerEvent[]>('events?limit=6');
  const task = useTask();
  return (
    <>
      <PageHead title="Pools">
        <PoolControls task={task} pool="*" paused={config.paused} />
      </PageHead>
      <Note>{task.error}</Note>
      {!pools && <Loading error={error} />}
      {pools?.length === 0 && (
        <p class="card empty">
          There is no pool yet. <a href={href('rules')}>Write a rule</a> to start one.
        </p>
      )}
      {pools && pools.length > 0 && (
        <>
          <Totals pools={pools} />
          <div class="pools">
            {pools.map((pool) => (
              <PoolCard key={pool.pool} pool={pool} />
            ))}
          </div>
        </>
      )}
      <Card title="Latest events" aside={<a href={href('events')}>All events</a>}>
        <EventList {...events} />
      </Card>
    </>
  );
}

function Totals({ pools }: { pools: Pool[] }): JSX.Element {
  const total = (figure: (pool: Pool) => number | undefined): number =>
    pools.reduce((sum, pool) => sum + (figure(pool) ?? 0), 0);
  const perMonth: Record<string, number> = {};
  for (const [currency, amount] of pools.flatMap((pool) => Object.entries(pool.costPerMonth)))
    perMonth[currency] = (perMonth[currency] ?? 0) + amount;
  const troubled = pools.filter((pool) => ['warn', 'bad'].includes(statusOf(pool).tone)).map(({ pool }) => pool);
  const unpriced = total((pool) => pool.unpriced);
  return (
    <dl class="card stats">
      <Stat label="Nodes" value={total((pool) => pool.size)}>
        in {plural(pools.length, 'pool')}
      </Stat>
      <Stat label="Units" value={total((pool) => pool.load?.units)}>
        {total((pool) => pool.load?.pending) || 'none'} waiting
      </Stat>
      <Stat label="Cost a month" value={moneys(perMonth)}>
        {unpriced > 0 ? `without ${plural(unpriced, 'unpriced machine')}` : 'at the present size'}
      </Stat>
      <Stat label="Need attention" value={troubled.length}>
        {troubled.slice(0, 3).join(', ') || 'all is well'}
      </Stat>
    </dl>
  );
}

function PoolCard({ pool }: { pool: Pool }): JSX.Element {
  const { limits, load, lastDecision: last } = pool;
  const fullness = fullnessOf(pool);
  return (
    <article class="card pool" aria-label={pool.pool}>
      <header class="row">
        <h2>
          <a href={href('pools', pool.pool)}>{pool.pool}</a>
        </h2>
        <Badge {...statusOf(pool)} />
      </header>
      <dl class="stats">
        <Stat label="Nodes" value={pool.size}>
          {limits && `${limits.minNodes} to ${limits.maxNodes}`}
        </Stat>
        <Stat label="Units" value={load?.units ?? '–'}>
          {load && <span class={load.pending ? 'ink warn' : undefined}>{load.pending || 'none'} waiting</span>}
        </Stat>
        <Stat label="Cost" value={moneys(pool.costPerMonth)}>
          a month
        </Stat>
      </dl>
      {fullness && (
        <p class="fullness">
          <Meter {...fullness} label="Load" />
          <span class="muted">{fullness.text}</span>
        </p>
      )}
      <p class="why">{pool.error ?? (pool.stuck[0] ?? pool.reasons[0])?.message}</p>
      <footer class="fine">
        {last ? (
          <>
            <a href={href('events', last.id)}>{titleOf(last.action)}</a> · {outcomeOf(last).label.toLowerCase()} ·{' '}
            <Ago time={last.startTime} />
            <span class="clamp">{last.error ?? last.reasons[0]?.message}</span>
          </>
        ) : (
          'No decision yet'
        )}
      </footer>
    </article>
  );
}
