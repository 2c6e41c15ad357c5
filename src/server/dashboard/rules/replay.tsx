import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { capitalised, formatDuration, formatShare, plural } from '../../../util/format.js';
import { type ApiError, call } from '../api.js';
import { Card, Loading, Stat } from '../parts/basics.js';
import { money } from '../words.js';
import { cents } from './preview.js';
import { pathOf, type Preview, type Replay } from './replies.js';

type Replayed = NonNullable<Replay['replayed']>;

/** The default rule may serve many pools, and a replay is of one. */
export function Replays({ previews, rule }: { previews: Preview[]; rule: object }): JSX.Element | null {
  const pools = previews.map(({ pool }) => pool).filter((pool) => pool !== '*');
  const [chosen, setChosen] = useState<string>();
  const pool = pools.find((each) => each === chosen) ?? pools[0];
  if (pool === undefined) return null;
  return (
    <>
      {pools.length > 1 && (
        <select
          aria-label="Pool to replay"
          value={pool}
          onChange={({ currentTarget }) => setChosen(currentTarget.value)}
        >
          {pools.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      )}
      <ReplayCard pool={pool} rule={rule} />
    </>
  );
}

/** The pool's last days under the saved rule and under the draft. */
function ReplayCard({ pool, rule }: { pool: string; rule: object }): JSX.Element {
  const [{ data, error }, setAnswer] = useState<{ data?: Replay; error?: ApiError }>({});
  useEffect(() => {
    let isWanted = true;
    setAnswer({});
    void call<Replay>('POST', `${pathOf(pool)}/replay`, { body: rule })
      .catch((failure: ApiError) => ({ error: failure }))
      .then((answer) => isWanted && setAnswer(answer));
    return () => void (isWanted = false);
  }, [pool, rule]);
  const { replayed, notes = [] } = data ?? {};
  const minutes = replayed ? (Date.parse(replayed.to) - Date.parse(replayed.from)) / 60_000 : 0;
  const period = replayed && (
    <span class="fine">
      {formatDuration(minutes < 120 ? 60 * minutes : 3600 * Math.round(minutes / 60))} of load, with a peak of{' '}
      {plural(replayed.peak, 'unit')}
    </span>
  );
  return (
    <Card title={`The last days of ${pool}, replayed`} aside={period}>
      {!data && <Loading error={error} />}
      {replayed && (
        <div class="sides">
          {replayed.saved && <Side title="Saved rule" side={replayed.saved} replayed={replayed} />}
          <Side title="This rule" side={replayed.draft} replayed={replayed} />
        </div>
      )}
      {notes.length > 0 && (
        <ul class="remarks">
          {notes.map((note) => (
            <li key={note} class={replayed ? 'warn' : 'quiet'}>
              {capitalised(note)}.
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}

function Side({ title, side, replayed }: { title: string; side: Replayed['draft']; replayed: Replayed }): JSX.Element {
  const { load, saved, draft, from, to } = replayed;
  const { cost, currency, machineHours, waitingShare, longestWaitSeconds, adds, removes, capacity } = side;
  const top = Math.max(1, ...load, ...draft.capacity, ...(saved?.capacity ?? []));
  const steps = (values: number[]): string => values.map((value, index) => `V${top - value}H${index + 1}`).join('');
  const area = (values: number[]): string => `M0 ${top}${steps(values)}V${top}Z`;
  const served = load.map((units, index) => Math.min(units, capacity[index] ?? 0));
  const moment = (time: string): string =>
    new Date(time).toLocaleString(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' });
  return (
    <div role="group" aria-label={title}>
      <h3>{title}</h3>
      <dl class="outcome">
        <Stat label="Cost" value={cost === undefined ? 'unknown' : money(cents(cost), currency)}>
          {machineHours.toFixed(1)} machine-hours
        </Stat>
        <Stat label="Time spent waiting" value={formatShare(waitingShare)}>
          {formatDuration(longestWaitSeconds)} at the longest
        </Stat>
        <Stat label="Nodes added" value={adds}>
          {removes} removed
        </Stat>
      </dl>
      <p class="legend fine">
        <span>0 to {plural(top, 'unit')}</span>
        <span class="served">load</span>
        <span class="unserved">waiting</span>
        <span class="room">capacity</span>
      </p>
      <svg viewBox={`0 0 ${load.length} ${top}`} preserveAspectRatio="none" role="img" aria-label="Load and capacity">
        <path class="unserved" fill-rule="evenodd" d={area(load) + area(served)} />
        <path class="served" d={area(served)} />
        <path class="room" d={`M0 ${top - (capacity[0] ?? 0)}${steps(capacity)}`} />
      </svg>
      <p class="axis fine">
        <span>{moment(from)}</span>
        <span>{moment(to)}</span>
      </p>
    </div>
  );
}
