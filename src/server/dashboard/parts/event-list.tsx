import type { JSX } from 'preact';
import type { ScalerEvent } from '../api.js';
import { href } from '../place.js';
import { outcomeOf, titleOf } from '../words.js';
import { Ago, Badge } from './basics.js';

export function EventList({ events, withPool = true }: { events: ScalerEvent[]; withPool?: boolean }): JSX.Element {
  if (events.length === 0) return <p class="empty">No events.</p>;
  return (
    <ol class="events">
      {events.map((event) => (
        <li key={event.id}>
          <a href={href('events', event.id)}>
            <span class="what">
              <strong>{titleOf(event.action)}</strong>
              {withPool && <span class="muted"> {event.target.value === '*' ? 'all pools' : event.target.value}</span>}
            </span>
            <span class="why">{event.error ?? event.reasons[0]?.message}</span>
            <Badge {...outcomeOf(event)} />
            <Ago time={event.startTime} />
          </a>
        </li>
      ))}
    </ol>
  );
}
