import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { type Pool, type Sample, type ScalerEvent, usePoll } from '../api.js';
import { Card, Waiting } from './basics.js';
import { Chart } from './chart.js';

const MINUTES = { '5m': 5, '1h': 60, '6h': 360, '24h': 1440, '7d': 10_080 };
type Span = keyof typeof MINUTES;

export function LoadCard({ pool, firstSpan }: { pool: Pool; firstSpan: Span }): JSX.Element {
  const [span, setSpan] = useState(firstSpan);
  const spanMs = MINUTES[span] * 60_000;
  // The start moves in steps, so that a long span is not fetched anew every few seconds.
  const stepMs = spanMs / 10;
  const since = new Date(Math.floor((Date.parse(pool.observedAt) - spanMs) / stepMs) * stepMs).toISOString();
  const everyMs = Math.max(2000, spanMs / 2000);
  const name = encodeURIComponent(pool.pool);
  const load = usePoll<Sample[]>(`pools/${name}/load?since=${since}&points=600`, everyMs);
  const events = usePoll<ScalerEvent[]>(`events?pool=${name}&since=${since}&limit=200`, everyMs);
  const [samples, setSamples] = useState<Sample[]>();
  useEffect(() => load.data && setSamples(load.data), [load.data]);
  const last = samples?.at(-1);
  const upToNow = last && !pool.stale && pool.observedAt > last.time ? [{ ...last, time: pool.observedAt }] : [];

  const spans = (
    <div class="segments" role="group" aria-label="Time span">
      {(Object.keys(MINUTES) as Span[]).map((each) => (
        <button key={each} aria-pressed={each === span} onClick={() => setSpan(each)}>
          {each}
        </button>
      ))}
    </div>
  );
  return (
    <Card title="Load and capacity" aside={spans}>
      {!samples && <Waiting error={load.error} />}
      {samples?.length === 0 && <p class="empty">No load was recorded in this time.</p>}
      {samples && last && (
        <>
          <Chart
            samples={[...samples, ...upToNow]}
            events={events.data ?? []}
            byMemory={pool.limits?.maxContainerCount === undefined}
          />
          <p class="marks">
            <span class="mark up">Add</span>
            <span class="mark down">Remove</span>
            <span class="mark failed">Failure</span>
            <span class="mark">Other event</span>
          </p>
        </>
      )}
    </Card>
  );
}
