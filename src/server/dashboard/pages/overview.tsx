import type { JSX } from 'preact';
import { sum } from '../../../model/numbers.js';
import { listSome, plural } from '../../../util/format.js';
import { type Config, type Pool, type ScalerEvent, usePoll } from '../api.js';
import { Ago, Card, Costs, Loading, Meter, PageHead, Stat } from '../parts/basics.js';
import { PoolControls } from '../parts/controls.js';
import { Cause, HealthBadges } from '../parts/health.js';
import { pageOf, Pager, Search, usePaging } from '../parts/paging.js';
import { href } from '../place.js';
import { endingOf, fullnessOf, knownLoad, statusOf, titleOf, totalOf } from '../words.js';
import { EventList } from './events.js';

const PAGE = 18;

export function Overview({ config }: { config: Config }): JSX.Element {
  const { data: pools, error } = usePoll<Pool[]>('pools');
  const events = usePoll<ScalerEvent[]>('events?limit=6');
  const paging = usePaging(PAGE);
  const troubledFirst = pools?.toSorted((a, b) => Number(b.health.attention) - Number(a.health.attention)) ?? [];
  const [shown, count] = pageOf(troubledFirst, paging, (pool) => `${pool.pool} ${statusOf(pool).label}`);
  return (
    <>
      <PageHead title="Pools">
        {(troubledFirst.length > PAGE || paging.search) && <Search paging={paging} label="Find a pool or state" />}
        <PoolControls config={config} />
      </PageHead>
      {!pools && <Loading error={error} />}
      {pools?.length === 0 && (
        <p class="card empty">
          There is no pool yet. <a href={href('rules')}>Write a rule</a> to start one.
        </p>
      )}
      {pools && pools.length > 0 && (
        <>
          <Totals pools={pools} isOld={error !== undefined} />
          {count === 0 && <p class="empty">No pool matches.</p>}
          <div class="pools">
            {shown.map((pool) => (
              <PoolCard key={pool.pool} pool={pool} />
            ))}
          </div>
          <Pager paging={paging} count={count} noun="pool" />
        </>
      )}
      <Card title="Latest events" aside={<a href={href('events')}>All events</a>}>
        <EventList {...events} />
      </Card>
    </>
  );
}

/** `isOld` while the daemon does not answer. */
function Totals({ pools, isOld }: { pools: Pool[]; isOld: boolean }): JSX.Element {
  const loads = pools.flatMap((pool) => knownLoad(pool) ?? []);
  const unread = pools.length - loads.length;
  const troubled = pools.filter(({ health }) => health.attention).map(({ pool }) => pool);
  const unpriced = sum(pools, (pool) => pool.unpriced);
  const waiting = sum(loads, (load) => load.pending);
  const units = [
    (waiting > 0 || unread === 0) && `${waiting || 'none'} waiting`,
    unread > 0 && `unknown in ${plural(unread, 'pool')}`,
  ];
  const calm = isOld ? 'as last heard' : unread > 0 ? `${plural(unread, 'pool')} not read yet` : 'all is well';
  return (
    <dl class="card stats">
      <Stat label="Nodes" value={sum(pools, (pool) => pool.size)}>
        in {plural(pools.length, 'pool')}
      </Stat>
      <Stat
        label="Units"
        value={loads.length > 0 ? `${sum(loads, (load) => load.units)}${unread > 0 ? '+' : ''}` : 'unknown'}
      >
        {units.filter(Boolean).join(', ')}
      </Stat>
      <Stat
        label="Cost a month"
        value={<Costs amounts={totalOf(pools.flatMap((pool) => Object.entries(pool.costPerMonth)))} />}
      >
        {unpriced > 0 ? `without ${plural(unpriced, 'unpriced machine')}` : 'at the present size'}
      </Stat>
      <Stat
        label="Need attention"
        value={<span class={troubled.length > 0 ? 'ink warn' : undefined}>{troubled.length}</span>}
      >
        {listSome(troubled, 3) || calm}
      </Stat>
    </dl>
  );
}

function PoolCard({ pool }: { pool: Pool }): JSX.Element {
  const { limits, lastDecision: last } = pool;
  const [load, fullness] = [knownLoad(pool), fullnessOf(pool)];
  return (
    <article
      class={`card pool ${pool.health.attention ? `troubled ${statusOf(pool).tone}` : ''}`}
      aria-label={pool.pool}
    >
      <header class="row">
        <h2>
          <a href={href('pools', pool.pool)}>{pool.pool}</a>
        </h2>
        <HealthBadges pool={pool} />
      </header>
      <dl class="stats">
        <Stat label="Nodes" value={pool.size}>
          {limits && `${limits.minNodes} to ${limits.maxNodes}`}
        </Stat>
        <Stat label="Units" value={load?.units ?? 'unknown'}>
          {load && <span class={load.pending ? 'ink warn' : undefined}>{load.pending || 'none'} waiting</span>}
        </Stat>
        <Stat label="Cost" value={<Costs amounts={pool.costPerMonth} />}>
          {pool.unpriced > 0 ? `${pool.unpriced} unpriced` : 'a month'}
        </Stat>
      </dl>
      {fullness && (
        <p class="fullness">
          <Meter {...fullness} label="Load" />
          <span class="muted">{fullness.text}</span>
        </p>
      )}
      <Cause pool={pool} />
      <footer class="fine">
        {last ? (
          <>
            <a href={href('events', last.id)}>{titleOf(last.action)}</a> · {endingOf(last).label.toLowerCase()} ·{' '}
            <Ago time={last.startTime} />
          </>
        ) : (
          'No decision yet'
        )}
      </footer>
    </article>
  );
}
