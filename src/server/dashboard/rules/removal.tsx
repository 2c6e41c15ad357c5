import { listSome, plural } from '../../../util/format.js';
import { ask } from '../parts/action.js';
import { moneys } from '../words.js';
import type { Removal } from './replies.js';

/** Resolves with whether the operator still wants the rule gone, knowing what goes on running. */
export function askToRemove(pool: string, removal: Removal): Promise<boolean> {
  const { machines, names, costPerMonth, unpriced, fallsToDefault } = removal;
  const rest = unpriced > 0 ? `, not counting ${unpriced} of unknown price` : '';
  const cost = unpriced === machines ? 'an unknown price' : `${moneys(costPerMonth)} a month${rest}`;
  const body = (
    <>
      {machines === 0 && <p>It has no machines, so nothing goes on running.</p>}
      {machines > 0 && (
        <>
          <p>
            <strong>{`${plural(machines, 'machine')} ${machines === 1 ? 'keeps' : 'keep'} running, at ${cost}.`}</strong>
          </p>
          <p class="muted">{listSome(names, names.length, machines)}</p>
        </>
      )}
      {fallsToDefault && <p>The default rule then scales the pool.</p>}
      {!fallsToDefault && machines > 0 && (
        <p>
          No rule will scale or repair them. To stop paying, end them with <code>poolscale machine remove</code>.
        </p>
      )}
    </>
  );
  const title = pool === '*' ? 'Remove the default rule?' : `Remove the rule of ${pool}?`;
  return ask({ title, body, verb: 'Remove it' });
}
