import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { formatShare } from '../../../util/format.js';
import { type Config, type PoolDetail, type ScalerEvent, usePoll } from '../api.js';
import { Ago, Card, Costs, Loading, Note, PageHead, Prose, Reasons, Stat } from '../parts/basics.js';
import { Nodes, Services, WaitingUnits } from '../parts/contents.js';
import { PoolControls } from '../parts/controls.js';
import { Cause, HealthBadges } from '../parts/health.js';
import { LoadCard } from '../parts/load-card.js';
import { type Paging, usePaging } from '../parts/paging.js';
import { Breakers, HeldMachines, Rollout } from '../parts/troubles.js';
import { href } from '../place.js';
import { fullnessOf, knownLoad, money, moneys, statusOf } from '../words.js';
import { EventList } from './events.js';

const PAGE = 25;

export function PoolPage({ name, config }: { name: string; config: Config }): JSX.Element {
  const paging = usePaging(PAGE);
  const query = new URLSearchParams({ search: paging.search, offset: `${paging.offset}`, limit: `${paging.limit}` });
  const { data, error } = usePoll<PoolDetail>(`pools/${encodeURIComponent(name)}?${query.toString()}`);
  // The page must not go blank, and lose the focus, while another page of nodes is on its way.
  const latest = useRef(data);
  const pool = (latest.current = data ?? latest.current);
  const events = usePoll<ScalerEvent[]>(`events?pool=${encodeURIComponent(name)}&limit=8`);
  return (
    <>
      <PageHead title={name} badge={pool && <HealthBadges pool={pool} />}>
        <a class="button" href={href('rules', name)}>
          Edit rule
        </a>
        {pool && <PoolControls pool={pool} config={config} />}
      </PageHead>
      {pool && error?.status !== 404 ? <Details {...{ pool, config, paging }} /> : <Loading error={error} />}
      <Card title="Events" aside={<a href={href('events', undefined, { pool: name })}>All of this pool</a>}>
        <EventList {...events} withPool={false} />
      </Card>
    </>
  );
}

function Details({ pool, config, paging }: { pool: PoolDetail; config: Config; paging: Paging }): JSX.Element {
  const { health, warnings, goal } = pool;
  const reasons = pool.reasons.filter(({ code }) => !health.attention || code !== health.cause?.code);
  return (
    <>
      {health.attention && (
        <Note tone={statusOf(pool).tone}>
          <Cause pool={pool} />
        </Note>
      )}
      <Figures pool={pool} />
      <HeldMachines pool={pool} />
      <Breakers pool={pool} config={config} />
      <Rollout pool={pool} />
      <div class="split">
        <LoadCard pool={pool} firstSpan={config.simulated ? '5m' : '6h'} />
        <Card
          title="Why"
          aside={
            health.readAt && (
              <span class="muted">
                read <Ago time={health.readAt} />
              </span>
            )
          }
        >
          {pool.reasons.length > 0 ? (
            <Reasons reasons={reasons} />
          ) : (
            <p class="empty">The pool could not be planned.</p>
          )}
          {goal?.achieved !== undefined && (
            <p class="fine">
              Work waited {formatShare(goal.achieved)} of its time, against a goal of {formatShare(goal.maxWaiting)}.
              {goal.costPerMonth !== undefined &&
                ` The margin costs ${money(goal.costPerMonth, goal.currency)} a month.`}
            </p>
          )}
          {warnings.map((warning) => (
            <p key={warning} class="fine">
              <Prose text={warning} />
            </p>
          ))}
        </Card>
      </div>
      <Services pool={pool} />
      <WaitingUnits pool={pool} />
      <Nodes pool={pool} paging={paging} />
    </>
  );
}

function Figures({ pool }: { pool: PoolDetail }): JSX.Element {
  const { limits, nodes = {} } = pool;
  const [load, fullness] = [knownLoad(pool), fullnessOf(pool)];
  const states = Object.entries<number>(nodes).filter(([, count]) => count > 0);
  return (
    <dl class="card stats">
      <Stat label={limits ? `Nodes (${limits.minNodes} to ${limits.maxNodes})` : 'Nodes'} value={pool.size}>
        {pool.stale ? 'their state is unknown' : states.map(([state, count]) => `${count} ${state}`).join(', ')}
      </Stat>
      <Stat label="Units" value={load?.units ?? 'unknown'}>
        {load && `${load.pending || 'none'} waiting`}
      </Stat>
      <Stat
        label="Load"
        value={fullness?.of ? `${Math.round((100 * fullness.used) / fullness.of)}%` : load ? '–' : 'unknown'}
      >
        {fullness?.text}
      </Stat>
      <Stat label="Cost a month" value={<Costs amounts={pool.costPerMonth} />}>
        {pool.size > 0 &&
          `${moneys(pool.costPerHour)} an hour${pool.unpriced > 0 ? `, ${pool.unpriced} unpriced` : ''}`}
      </Stat>
    </dl>
  );
}
