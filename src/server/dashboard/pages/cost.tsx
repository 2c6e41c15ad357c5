import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { sum } from '../../../model/numbers.js';
import { groupBy } from '../../../util/collections.js';
import { formatShare, plural } from '../../../util/format.js';
import { type Spending, usePoll } from '../api.js';
import { Card, Choice, Costs, Loading, Meter, Note, PageHead, Stat, Table } from '../parts/basics.js';
import { pageOf, Pager, Search, usePaging } from '../parts/paging.js';
import { href } from '../place.js';
import { money, totalOf } from '../words.js';

const DAY_MS = 86_400_000;
const POLL_MS = 60_000;
const SPANS = { 7: 'Last 7 days', 30: 'Last 30 days', 90: 'Last 90 days' };
const PAGE = 15;

const spentIn = (rows: Spending[], figure: 'spent' | 'fixedCost' = 'spent'): Record<string, number> =>
  totalOf(rows.map((row) => [row.currency ?? 'unknown', row[figure]]));

export function CostPage({ query }: { query: URLSearchParams }): JSX.Element {
  const { pool = '', days = '30' } = Object.fromEntries(query);
  const since = useMemo(
    () => new Date(Date.now() - ((Number(days) || 30) - 1) * DAY_MS).toISOString().slice(0, 10),
    [days],
  );
  // The idle share takes a pool's whole load history, which is too slow to read for all.
  const path = `cost?since=${since}&${pool ? `pool=${encodeURIComponent(pool)}` : 'brief=true'}`;
  const { data: pools, error } = usePoll<Spending[]>(path, POLL_MS);
  const { data: daily } = usePoll<Spending[]>(`${path}&by=day`, POLL_MS);
  return (
    <>
      <PageHead title={pool ? `Cost of ${pool}` : 'Cost'}>
        {pool && (
          <a class="button" href={href('cost', undefined, { days })}>
            All pools
          </a>
        )}
        <Choice
          label="Period"
          value={days}
          options={SPANS}
          to={(span) => href('cost', undefined, { pool, days: span })}
        />
      </PageHead>
      {!pools && <Loading error={error} />}
      {pools?.length === 0 && <p class="card empty">No machine ran in this time.</p>}
      {pools?.[0] && (
        <>
          {pools[0].completeSince > since && (
            <Note tone="quiet">
              The bill is kept since {pools[0].completeSince.slice(0, 10)}. Machines that ended before then are missing.
            </Note>
          )}
          <Totals rows={pools} />
          <div class={pool ? undefined : 'split even'}>
            {daily ? <Days rows={daily} /> : <Loading />}
            {!pool && <Pools rows={pools} days={days} />}
          </div>
        </>
      )}
    </>
  );
}

function Totals({ rows }: { rows: Spending[] }): JSX.Element {
  const unpriced = Math.ceil(sum(rows, (row) => row.unpricedHours));
  const idleShare = rows[0]?.idleShare ?? null;
  return (
    <dl class="card stats">
      <Stat label="Spent" value={<Costs amounts={spentIn(rows)} />}>
        {unpriced > 0 ? `without ${plural(unpriced, 'unpriced hour')}` : 'on machines, before taxes'}
      </Stat>
      <Stat label="Without scaling" value={<Costs amounts={spentIn(rows, 'fixedCost')} />}>
        each pool held at its peak
      </Stat>
      <Stat label="Machine-hours" value={hoursIn(rows)} />
      {idleShare !== null && (
        <Stat label="Idle" value={formatShare(idleShare)}>
          of the ready nodes' capacity
        </Stat>
      )}
    </dl>
  );
}

function hoursIn(rows: Spending[]): string {
  return sum(rows, (row) => row.machineHours).toLocaleString(undefined, { maximumFractionDigits: 1 });
}

/** Bars go by the first currency alone, since amounts in two can't be set side by side. */
function Days({ rows }: { rows: Spending[] }): JSX.Element {
  const paging = usePaging(PAGE);
  const days = [...groupBy(rows, ({ period = '' }) => period)].sort(([a], [b]) => b.localeCompare(a));
  const heightOf = (own: Spending[]): number => spentIn(own)[rows[0]?.currency ?? 'unknown'] ?? 0;
  const most = Math.max(...days.map(([, own]) => heightOf(own)));
  const [shown, count] = pageOf(days, paging, ([day]) => day);
  return (
    <Card title="By day" aside={<span class="muted">in UTC</span>}>
      <Table
        rows={shown}
        keyOf={([day]) => day}
        columns={{
          Day: ([day]) => <span class="amount">{day}</span>,
          Spent: ([day, own]) => (
            <span class="fullness">
              <Meter used={heightOf(own)} of={most} label={`Spent on ${day}, against the dearest day`} />
              <span>
                <Costs amounts={spentIn(own)} />
              </span>
            </span>
          ),
          Hours: ([, own]) => hoursIn(own),
        }}
      />
      <Pager paging={paging} count={count} noun="day" />
    </Card>
  );
}

function Pools({ rows, days }: { rows: Spending[]; days: string }): JSX.Element {
  const paging = usePaging(PAGE);
  const [shown, count] = pageOf(
    rows.toSorted((a, b) => b.spent - a.spent),
    paging,
    ({ pool }) => pool,
  );
  const amount = (row: Spending, figure: number): JSX.Element => (
    <span class="amount">
      {row.currency === null && figure === 0 ? 'unknown' : money(figure, row.currency ?? undefined)}
    </span>
  );
  return (
    <Card title="By pool" aside={rows.length > PAGE && <Search paging={paging} label="Find a pool" />}>
      <Table
        rows={shown}
        keyOf={({ pool, currency }) => `${pool} ${currency}`}
        empty="No pool matches."
        columns={{
          Pool: ({ pool }) => <a href={href('cost', undefined, { pool, days })}>{pool}</a>,
          Spent: (row) => amount(row, row.spent),
          'At its peak': (row) => amount(row, row.fixedCost),
          Hours: (row) => hoursIn([row]),
        }}
      />
      <Pager paging={paging} count={count} noun="pool" />
    </Card>
  );
}
