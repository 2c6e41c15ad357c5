import type { JSX } from 'preact';
import type { Pool } from '../api.js';
import { statusOf } from '../words.js';
import { Ago, Badge, Prose } from './basics.js';

/** A pause hides no trouble, so it stands beside one. */
export function HealthBadges({ pool }: { pool: Pool }): JSX.Element {
  return (
    <span class="row">
      <Badge {...statusOf(pool)} />
      {pool.paused && pool.health.state !== 'paused' && <Badge label="Paused" tone="quiet" />}
    </span>
  );
}

/** The one cause that matters and, where an operator is needed, what to do. */
export function Cause({ pool: { health, stale } }: { pool: Pool }): JSX.Element {
  const { attention, cause, fix, readAt } = health;
  return (
    <>
      <p class="why">
        <Prose text={cause?.message} />
      </p>
      {attention && fix && (
        <p>
          <strong>To do: </strong>
          <Prose text={fix} />
        </p>
      )}
      {stale && (
        <p class="fine">
          {readAt ? (
            <>
              Last read <Ago time={readAt} />.
            </>
          ) : (
            'Not read since the daemon started.'
          )}
        </p>
      )}
    </>
  );
}
