import type { JSX } from 'preact';
import { capitalised } from '../../../util/format.js';
import { type Explanation, usePoll } from '../api.js';
import { Badge, Card, Loading, PageHead, Reasons } from '../parts/basics.js';
import { OrderButton, type OrderName } from '../parts/orders.js';
import { href } from '../place.js';
import { NODE_TONES } from '../words.js';

const ORDERS_BY_STATE: Record<NonNullable<Explanation['state']>, OrderName[]> = {
  ready: ['cordon', 'drain', 'replace', 'remove'],
  cordoned: ['uncordon', 'drain', 'replace', 'remove'],
  unready: ['force'],
  booting: [],
  draining: [],
};

export function ExplainPage({ name, pool }: { name: string; pool: string | null }): JSX.Element {
  const query = pool === null ? '' : `?pool=${encodeURIComponent(pool)}`;
  const { data, error } = usePoll<Explanation[]>(`explain/${encodeURIComponent(name)}${query}`);
  const answers = error?.status === 404 ? undefined : data;
  return (
    <>
      <PageHead title={answers?.[0]?.name ?? name}>
        {pool !== null && (
          <a class="button" href={href('pools', pool)}>
            View pool
          </a>
        )}
      </PageHead>
      {answers?.map((answer, index) => <Answer key={index} {...answer} />) ?? <Loading error={error} />}
    </>
  );
}

function Answer({ pool, kind, machine, state, summary, origin, event, work, next }: Explanation): JSX.Element {
  return (
    <Card
      title={`${capitalised(kind)} in pool ${pool}`}
      aside={state && <Badge label={state} tone={NODE_TONES[state]} />}
    >
      <p>{summary}</p>
      <dl class="answers">
        {origin && (
          <>
            <dt>Why it is here</dt>
            <dd>
              {origin} {event && <a href={href('events', event)}>See the event</a>}
            </dd>
          </>
        )}
        {work && (
          <>
            <dt>What it runs</dt>
            <dd>{work}</dd>
          </>
        )}
        <dt>What comes next</dt>
        <dd>
          <Reasons reasons={next} />
        </dd>
      </dl>
      <div class="actions row">
        {machine &&
          state &&
          ORDERS_BY_STATE[state].map((name) => <OrderButton key={name} {...{ name, pool, machine }} />)}
      </div>
    </Card>
  );
}
