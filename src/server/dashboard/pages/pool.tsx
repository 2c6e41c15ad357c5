import type { JSX } from 'preact';
import { groupBy } from '../../../util/collections.js';
import { listSome, plural } from '../../../util/format.js';
import { type Config, type PoolDetail, type ScalerEvent, usePoll, useTask } from '../api.js';
import { Ago, Badge, Card, Loading, Meter, Note, PageHead, Reasons, Stat, Table } from '../parts/basics.js';
import { PoolControls } from '../parts/controls.js';
import { LoadCard } from '../parts/load-card.js';
import { href } from '../place.js';
import { fullnessOf, money, moneys, size, statusOf, type Tone } from '../words.js';
import { EventList } from './events.js';

type NodeRow = PoolDetail['nodeList'][number];

const NODE_TONES: Record<NodeRow['state'], Tone> = {
  ready: 'good',
  booting: 'busy',
  draining: 'busy',
  cordoned: 'quiet',
  unready: 'bad',
};

export function PoolPage({ name, config }: { name: string; config: Config }): JSX.Element {
  const { data: pool, error } = usePoll<PoolDetail>(`pools/${encodeURIComponent(name)}`);
  const events = usePoll<ScalerEvent[]>(`events?pool=${encodeURIComponent(name)}&limit=8`);
  const task = useTask();
  return (
    <>
      <PageHead title={name} badge={pool && statusOf(pool)}>
        <a class="button" href={href('rules', name)}>
          Edit rule
        </a>
        {pool && <PoolControls task={task} pool={name} paused={pool.paused} />}
      </PageHead>
      <Note>{task.error ?? pool?.error}</Note>
      {pool && error?.status !== 404 ? <Details pool={pool} config={config} /> : <Loading error={error} />}
      <Card title="Events" aside={<a href={href('events', undefined, { pool: name })}>All of this pool</a>}>
        <EventList {...events} withPool={false} />
      </Card>
    </>
  );
}

function Details({ pool, config }: { pool: PoolDetail; config: Config }): JSX.Element {
  const { limits, load, nodes = {} } = pool;
  const fullness = fullnessOf(pool);
  const states = Object.entries<number>(nodes).filter(([, count]) => count > 0);
  return (
    <>
      {pool.warnings.map((warning) => (
        <Note key={warning} tone="warn">
          {warning}
        </Note>
      ))}
      <dl class="card stats">
        <Stat label={limits ? `Nodes (${limits.minNodes} to ${limits.maxNodes})` : 'Nodes'} value={pool.size}>
          {states.map(([state, count]) => `${count} ${state}`).join(', ')}
        </Stat>
        <Stat label="Units" value={load?.units ?? '–'}>
          {load && `${load.pending || 'none'} waiting`}
        </Stat>
        <Stat label="Load" value={fullness?.of ? `${Math.round((100 * fullness.used) / fullness.of)}%` : '–'}>
          {fullness?.text}
        </Stat>
        <Stat label="Cost a month" value={moneys(pool.costPerMonth)}>
          {moneys(pool.costPerHour)} an hour{pool.unpriced > 0 && `, ${pool.unpriced} unpriced`}
        </Stat>
      </dl>
      <div class="split">
        <LoadCard pool={pool} firstSpan={config.simulated ? '5m' : '6h'} />
        <Card title="Why" aside={<Ago time={pool.observedAt} />}>
          <Reasons reasons={pool.reasons} />
        </Card>
      </div>
      {pool.waiting.length > 0 && <WaitingUnits pool={pool} />}
      <Nodes pool={pool} />
    </>
  );
}

function WaitingUnits({ pool: { waiting, load } }: { pool: PoolDetail }): JSX.Element {
  const alike = groupBy(waiting, ({ app, memory, cpu, blockedBy }) => [app, memory, cpu, blockedBy.code].join());
  const rows = [...alike].flatMap(([key, units]) =>
    units[0] ? { ...units[0], key, names: units.map(({ id, name }) => name ?? id) } : [],
  );
  return (
    <Card title="Waiting units" aside={<Count shown={waiting.length} of={load?.pending ?? 0} noun="unit" />}>
      <Table
        rows={rows}
        keyOf={({ key }) => key}
        columns={{
          Units: ({ app, names }) => (
            <span>
              <strong>{`${names.length} × ${app ?? 'unit'}`}</strong>
              <small>{listSome(names, 3)}</small>
            </span>
          ),
          'Each needs': ({ memory, cpu }) =>
            [memory && size(memory), cpu && `${cpu} CPU`].filter(Boolean).join(', ') || 'a slot',
          'Waits because': ({ blockedBy }) => blockedBy.message,
        }}
      />
    </Card>
  );
}

function Nodes({ pool }: { pool: PoolDetail }): JSX.Element {
  const { maxContainerCount: slots, maxMemoryRatio = 1 } = pool.limits ?? {};
  const fullness = ({ id, units, pinned, reservedMemory, memory }: NodeRow): JSX.Element | string => {
    if (units === undefined) return 'unknown';
    const usable = (memory ?? 0) * maxMemoryRatio;
    const [used, of] = slots === undefined ? [reservedMemory, usable] : [units, slots];
    const byMemory = `${size(used)}${memory ? ` of ${size(of)}` : ''}, ${plural(units, 'unit')}`;
    return (
      <span class="fullness">
        <Meter used={used} of={of} label={`Load of ${id}`} />
        <span>
          {slots === undefined ? byMemory : `${used} of ${of} slots`}
          {pinned > 0 && `, ${pinned} pinned`}
        </span>
      </span>
    );
  };
  return (
    <Card title="Nodes" aside={<Count shown={pool.nodeList.length} of={pool.size} noun="node" />}>
      <Table
        rows={pool.nodeList}
        keyOf={({ id }) => id}
        empty={pool.nodes ? 'The pool has no nodes.' : 'The nodes could not be read.'}
        columns={{
          Node: ({ id, note }) => (
            <span>
              <code>{id}</code>
              {note && <small>{note}</small>}
            </span>
          ),
          State: ({ state }) => <Badge label={state} tone={NODE_TONES[state]} />,
          Load: fullness,
          Machine: ({ metadata: { iaas, group, type, zone } = {} }) =>
            [iaas, group, type, zone].filter(Boolean).join(' · ') || 'fixed host',
          'An hour': ({ pricePerHour, currency }) => (pricePerHour === undefined ? '–' : money(pricePerHour, currency)),
          Created: ({ createdAt }) => (createdAt ? <Ago time={createdAt} /> : '–'),
        }}
      />
    </Card>
  );
}

function Count({ shown, of, noun }: { shown: number; of: number; noun: string }): JSX.Element {
  return <span class="muted">{`${shown < of ? `the first ${shown} of ` : ''}${plural(of, noun)}`}</span>;
}
