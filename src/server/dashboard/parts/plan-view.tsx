import type { JSX } from 'preact';
import { groupBy } from '../../../util/collections.js';
import { listSome, plural } from '../../../util/format.js';
import type { Plan } from '../api.js';
import { money } from '../words.js';

const MOST_NAMES = 12;

type Actions = Pick<Plan, 'add' | 'remove' | 'restore' | 'moves' | 'unplaceable' | 'scale' | 'cost'>;

export function PlanView({ add, remove, restore, moves, unplaceable, scale = [], cost }: Actions): JSX.Element {
  const kinds = [...groupBy(add, ({ metadata }) => Object.values(metadata).join(' '))];
  const lines = [
    ['good', 'Add', add.length, 'node', kinds.map(([kind, alike]) => `${alike.length} × ${kind}`)],
    ['busy', 'Scale', scale.length, 'service', scale.map(({ service, from, to }) => `${service} ${from} → ${to}`)],
    ['good', 'Restore', restore.length, 'node', restore],
    ['bad', 'Remove', remove.length, 'node', remove],
    ['busy', 'Move', moves.length, 'unit', moves.map(({ unit, to }) => `${unit} → ${to}`)],
    ['warn', 'No place for', unplaceable.length, 'unit', unplaceable],
  ] as const;
  const shown = lines.filter(([, , count]) => count > 0);
  return (
    <ul class="plan">
      {shown.length === 0 && (
        <li class="quiet">
          <strong>No change now</strong>
        </li>
      )}
      {shown.map(([tone, verb, count, noun, details]) => (
        <li key={verb} class={tone}>
          <strong>{`${verb} ${plural(count, noun)}`}</strong>
          <span class="muted">{listSome(details, MOST_NAMES)}</span>
        </li>
      ))}
      {cost && cost.changePerMonth !== 0 && (
        <li class="quiet">
          <strong>{money(cost.changePerMonth, cost.currency, true)} a month</strong>
          <span class="muted">
            {money(cost.perMonth, cost.currency)} → {money(cost.perMonth + cost.changePerMonth, cost.currency)}
            {cost.unpriced > 0 && `, without ${plural(cost.unpriced, 'unpriced node')}`}
          </span>
        </li>
      )}
    </ul>
  );
}
