import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { outcomeOf } from '../../../events/outcome.js';
import { type Pool, type Sample, type ScalerEvent, usePoll } from '../api.js';
import { Card, Loading } from './basics.js';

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
      {!samples && <Loading error={load.error} />}
      {samples?.length === 0 && <p class="empty">No load was recorded in this time.</p>}
      {samples && last && (
        <>
          <Chart samples={[...samples, ...upToNow]} events={events.data ?? []} measure={measureOf(pool)} />
          <p class="marks row fine">
            <span class="mark good">Add</span>
            <span class="mark warn">Remove</span>
            <span class="mark bad">Failure</span>
            <span class="mark">Other event</span>
          </p>
        </>
      )}
    </Card>
  );
}

const HEIGHT = 260;
const GIB = 1024 ** 3;
const MARK_SIZE = 5;
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

interface Props {
  samples: Sample[];
  events: ScalerEvent[];
  measure: Measure;
}

interface Measure {
  /** What follows a figure. */
  unit: string;
  load(sample: Sample): number;
  capacity(sample: Sample): number;
}

/** What the rule scales by. The history has no capacity in cores, so that is taken from the size of today's nodes. */
function measureOf({ limits, usage, nodes }: Pool): Measure {
  if (limits?.maxContainerCount !== undefined)
    return { unit: '', load: ({ units }) => units, capacity: ({ capacity }) => capacity };
  const cores = limits?.targetUsage?.cpu && usage && nodes?.ready ? usage.cpu.capacity / nodes.ready : 0;
  if (cores > 0) return { unit: ' CPU', load: ({ cpu }) => cpu, capacity: (sample) => sample.nodes * cores };
  return { unit: ' GiB', load: ({ memory }) => memory / GIB, capacity: ({ capacity }) => capacity / GIB };
}

function Chart({ samples, events, measure }: Props): JSX.Element {
  const { unit } = measure;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const marked = useRef(events);

  useEffect(() => {
    const element = box.current as HTMLDivElement;
    const options = optionsFor(element, unit, () => marked.current);
    const chart = new uPlot(options, [[], [], [], []], element);
    const resizing = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    const repaint = (): void => chart.redraw(true, true);
    plot.current = chart;
    resizing.observe(element);
    addEventListener('themechange', repaint);
    return () => {
      removeEventListener('themechange', repaint);
      resizing.disconnect();
      chart.destroy();
    };
  }, [unit]);

  useEffect(() => {
    marked.current = events;
    plot.current?.setData([
      samples.map(({ time }) => Date.parse(time) / 1000),
      samples.map((sample) => measure.load(sample)),
      samples.map((sample) => measure.capacity(sample)),
      samples.map(({ nodes }) => nodes),
    ]);
  }, [samples, events, measure]);

  const label = `Load and capacity over time, in ${unit.trim() || 'units'}. The events are listed below.`;
  return <div class="chart" ref={box} role="img" aria-label={label} />;
}

function optionsFor(element: HTMLElement, unit: string, events: () => ScalerEvent[]): uPlot.Options {
  // A canvas can't take the style sheet's colours, so they are resolved on an element at each paint.
  const probe = element.querySelector('i') ?? element.appendChild(document.createElement('i'));
  const colour = (name: string) => (): string => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const value = (_: uPlot, figure: number | null): string => (figure === null ? '–' : `${+figure.toFixed(1)}${unit}`);
  const line = { paths: uPlot.paths.stepped?.({ align: 1 }), points: { show: false }, width: 2, value };
  const axis = {
    stroke: colour('muted'),
    ticks: { show: false },
    font: `12px ${getComputedStyle(element).fontFamily}`,
  };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [16, 26, 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { y: { range: (_, __, most) => [0, Math.max(1, most) * 1.12] } },
    series: [
      { label: 'Time', value: (_, time) => (time === null ? '–' : new Date(time * 1000).toLocaleString()) },
      { ...line, label: 'Load, running and waiting', stroke: colour('accent'), fill: colour('accent-wash') },
      { ...line, label: 'Capacity', stroke: colour('muted'), dash: [8, 5] },
      { ...line, label: 'Nodes', scale: 'nodes', width: 0, paths: () => null, value: (_, count) => count ?? '–' },
    ],
    axes: [
      { ...axis, grid: { show: false }, space: 90, size: 30, values: timeLabels },
      {
        ...axis,
        grid: { stroke: colour('line'), width: 1 },
        size: unit ? 64 : 44,
        incrs: WHOLE_STEPS,
        values: (_, figures) => figures.map((figure) => `${figure}${unit}`),
      },
    ],
    hooks: { draw: [(chart) => events().forEach((event) => drawMark(chart, event, (name) => colour(name)()))] },
  };
}

const timeLabels: uPlot.Axis.DynamicValues = (_chart, times, _axis, _space, stepSeconds) => {
  const clock: Intl.DateTimeFormatOptions = {
    weekday: stepSeconds >= 6 * 3600 ? 'short' : undefined,
    hour: '2-digit',
    minute: '2-digit',
    second: stepSeconds < 60 ? '2-digit' : undefined,
    hourCycle: 'h23',
  };
  const format = stepSeconds >= 86_400 ? ({ month: 'short', day: 'numeric' } as const) : clock;
  return times.map((time) => new Date(time * 1000).toLocaleString(undefined, format));
};

function drawMark(chart: uPlot, event: ScalerEvent, colour: (name: string) => string): void {
  const { startTime, action } = event;
  const outcome = outcomeOf(event);
  const { ctx, bbox } = chart;
  const x = chart.valToPos(Date.parse(startTime) / 1000, 'x', true);
  const size = MARK_SIZE * devicePixelRatio;
  if (!(x >= bbox.left - size && x <= bbox.left + bbox.width + size)) return;
  const y = bbox.top - size;
  const direction = outcome === 'done' || outcome === 'running' ? ({ add: -1, remove: 1 }[action] ?? 0) : 0;
  ctx.save();
  ctx.fillStyle = colour(outcome === 'failed' ? 'bad' : (['good', 'muted', 'warn'][direction + 1] ?? 'muted'));
  ctx.beginPath();
  if (direction !== 0) {
    ctx.moveTo(x, y + direction * size);
    ctx.lineTo(x - size, y - direction * size);
    ctx.lineTo(x + size, y - direction * size);
  } else if (outcome !== 'failed') ctx.arc(x, y, size * 0.7, 0, 2 * Math.PI);
  else ctx.rect(x - size * 0.8, y - size * 0.8, size * 1.6, size * 1.6);
  ctx.fill();
  ctx.globalAlpha = 0.25;
  ctx.fillRect(x - devicePixelRatio / 2, bbox.top, devicePixelRatio, bbox.height);
  ctx.restore();
}
