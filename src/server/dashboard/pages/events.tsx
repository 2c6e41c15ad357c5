import type { JSX } from 'preact';
import { type Pool, type ScalerEvent, usePoll } from '../api.js';
import { PageHead, Waiting } from '../parts/basics.js';
import { EventList } from '../parts/event-list.js';
import { href } from '../place.js';

const PAGE = 25;
const ACTIONS = ['add', 'remove', 'rebalance', 'restore', 'adopt', 'observe', 'set', 'pause'];

export function EventsPage({ query }: { query: URLSearchParams }): JSX.Element {
  const [pool = '', action = '', state = '', before = ''] = ['pool', 'action', 'state', 'before'].map(
    (key) => query.get(key) ?? '',
  );
  const filter = { pool, action, state };
  const wanted = Object.entries({ pool, action, before, limit: String(PAGE), ...(state && { [state]: 'true' }) });
  const search = new URLSearchParams(wanted.filter(([, value]) => value !== ''));
  const { data: events, headers, error } = usePoll<ScalerEvent[]>(`events?${search.toString()}`);
  const pools = usePoll<Pool[]>('pools', 30_000).data ?? [];
  const older = /before=([\w-]+)/.exec(headers?.get('link') ?? '')?.[1];

  const choice = (key: keyof typeof filter, label: string, options: string[]): JSX.Element => (
    <select
      aria-label={label}
      value={filter[key]}
      onChange={({ currentTarget }) =>
        location.replace(href('events', undefined, { ...filter, [key]: currentTarget.value }))
      }
    >
      <option value="">Any {label.toLowerCase()}</option>
      {[...new Set([...options, filter[key]])].filter(Boolean).map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
  return (
    <>
      <PageHead title="Events">
        {choice(
          'pool',
          'Pool',
          pools.map((each) => each.pool),
        )}
        {choice('action', 'Action', ACTIONS)}
        {choice('state', 'State', ['running', 'failed'])}
      </PageHead>
      <div class="card">{events ? <EventList events={events} /> : <Waiting error={error} />}</div>
      <nav class="actions" aria-label="Pages">
        {before && (
          <a class="button" href={href('events', undefined, filter)}>
            Newest
          </a>
        )}
        {older && (
          <a class="button" href={href('events', undefined, { ...filter, before: older })}>
            Older
          </a>
        )}
      </nav>
    </>
  );
}
