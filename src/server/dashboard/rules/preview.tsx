import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { formatDuration, plural } from '../../../util/format.js';
import { Note, Reasons, Stat } from '../parts/basics.js';
import { PlanView } from '../parts/plan-view.js';
import { money } from '../words.js';
import type { Preview } from './replies.js';

type Projection = NonNullable<Preview['settles']>;

/** Takes the focus, which brings it into sight and puts Save next in line. */
export function Previews({ previews, isDefault }: { previews: Preview[]; isDefault: boolean }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => box.current?.focus(), [previews]);
  const [first] = previews;
  return (
    <div ref={box} class="previews" role="group" aria-label="Outcome" tabIndex={-1}>
      <Note tone="warn">{first?.warnings.join('; ')}</Note>
      {!first && <p class="empty">No pool falls under this rule at present.</p>}
      {first && !isDefault && <PreviewView preview={first} />}
      {isDefault &&
        previews.map((preview) => (
          <details key={preview.pool} open={preview === first}>
            <summary>
              <strong>{preview.pool}</strong>
              {preview.settles && ` settles at ${preview.settles.nodes}, from ${preview.nodes}`}
              {preview.error && <span class="ink bad"> has an error</span>}
            </summary>
            <PreviewView preview={preview} />
          </details>
        ))}
    </div>
  );
}

/** What a draft would do with one pool: in the end, and in the next pass. */
function PreviewView({ preview }: { preview: Preview }): JSX.Element {
  const { error, settles, settlesAsSaved, nodes = 0, reasons } = preview;
  return (
    <div class="preview">
      <Note>{error}</Note>
      {settles && <Settling settles={settles} saved={settlesAsSaved} nodes={nodes} />}
      {!settles && reasons.length > 0 && (
        <p class="muted">Where it will settle can't be told while the size or the units of a node are unknown.</p>
      )}
      {reasons.length > 0 && (
        <>
          <h3>In the next pass</h3>
          <PlanView {...preview} cost={undefined} />
          <Reasons reasons={reasons} />
        </>
      )}
    </div>
  );
}

function Settling({ settles, saved, nodes }: { settles: Projection; saved?: Projection; nodes: number }): JSX.Element {
  const { cost, windows, waiting, maxNodes } = settles;
  const before = saved?.cost?.currency === cost?.currency ? saved?.cost : undefined;
  const costs = (['Week', 'Month'] as const).map((period) => {
    const amount = cost?.[`per${period}`];
    const change = amount !== undefined && before ? cents(amount - before[`per${period}`]) : undefined;
    return (
      <Stat
        key={period}
        label={`A ${period.toLowerCase()}`}
        value={amount === undefined ? 'unknown' : money(cents(amount), cost?.currency)}
      >
        {change === 0
          ? 'as without this change'
          : change && `${money(change, cost?.currency, true)} a ${period.toLowerCase()}`}
      </Stat>
    );
  });
  return (
    <>
      <h3>If the load stays as it is</h3>
      <dl class="outcome">
        <Stat label="Settles at" value={plural(settles.nodes, 'node')}>
          {changeText(settles, nodes)}
        </Stat>
        {costs}
      </dl>
      <ul class="remarks">
        {windows.map(({ window, nodes: size, hoursAWeek }, index) => (
          <li key={index} class="busy">
            <strong>{plural(size, 'node')}</strong> {window}, about {plural(Math.round(hoursAWeek), 'hour')} a week
          </li>
        ))}
        {settles.nodes > maxNodes && (
          <li class="warn">
            <strong>That is above maxNodes {maxNodes}.</strong> The limit stops growth and removes no node; a node goes
            only once the load leaves it spare.
          </li>
        )}
        {waiting > 0 && (
          <li class="warn">
            <strong>{plural(waiting, 'unit')}</strong> would still have no place.
          </li>
        )}
        {cost && cost.unpriced > 0 && (
          <li class="quiet">The cost leaves out {plural(cost.unpriced, 'node')} of unknown price.</li>
        )}
      </ul>
    </>
  );
}

function changeText({ nodes, scaleDownAfter }: Projection, present: number): string {
  if (nodes >= present) return nodes === present ? 'as now' : `${nodes - present} more than now`;
  return `${present - nodes} fewer than now${scaleDownAfter > 0 ? `, after ${formatDuration(scaleDownAfter)}` : ''}`;
}

/** An estimate has no use for more digits. */
export function cents(amount: number): number {
  return Math.round(amount * 100) / 100;
}
