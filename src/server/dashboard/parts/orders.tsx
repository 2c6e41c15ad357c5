import type { JSX } from 'preact';
import { call, type Explanation } from '../api.js';
import { href } from '../place.js';
import { Action, ask } from './action.js';

interface Order {
  verb: string;
  method: string;
  path: string;
  /** What it does, for an order that asks first. */
  effect?: string;
  /** What the node runs is lost with it, and not moved. */
  isForced?: true;
}

const MOVES = 'Its units are restarted on other nodes';
const ENDS = 'the machine is destroyed with its disk';
const ORDERS = {
  cordon: { verb: 'Cordon', method: 'POST', path: '/cordon' },
  uncordon: { verb: 'Uncordon', method: 'POST', path: '/uncordon' },
  drain: {
    verb: 'Drain',
    method: 'POST',
    path: '/drain',
    effect: `${MOVES}. The machine stays, closed, and is still paid for.`,
  },
  replace: {
    verb: 'Replace',
    method: 'POST',
    path: '/replace',
    effect: `A new machine is rented first. ${MOVES}, and ${ENDS}.`,
  },
  remove: { verb: 'Remove', method: 'DELETE', path: '', effect: `${MOVES}, and ${ENDS}.` },
  force: {
    verb: 'Destroy',
    method: 'DELETE',
    path: '?force=true',
    effect: `Nothing is moved first, and ${ENDS}. That can't be undone.`,
    isForced: true,
  },
  release: {
    verb: 'Release',
    method: 'POST',
    path: '/release',
    effect: 'poolscale gives the machine up. It is not destroyed, and its cloud may go on billing it.',
  },
} satisfies Record<string, Order>;

export type OrderName = keyof typeof ORDERS;

/** Gives an order on a machine, and opens the event of one that takes time. */
export function OrderButton({ name, pool, machine }: { name: OrderName; pool: string; machine: string }): JSX.Element {
  const { verb, method, path, effect, isForced }: Order = ORDERS[name];
  const give = async (): Promise<void> => {
    if (effect) {
      const about = `explain/${encodeURIComponent(machine)}?pool=${encodeURIComponent(pool)}`;
      const node = (await call<Explanation[]>('GET', about)).data.find((each) => each.machine === machine);
      const body = (
        <>
          <p>{effect}</p>
          {isForced ? (
            <Losses losses={node?.losses ?? []} />
          ) : (
            <p>
              {node?.summary} {node?.work && `It runs ${node.work}.`}
            </p>
          )}
        </>
      );
      if (!(await ask({ title: `${verb} ${machine}?`, body, verb }))) return;
    }
    const { data } = await call<{ event: string }>(method, `machines/${encodeURIComponent(machine)}${path}`);
    if (method === 'DELETE' || name === 'drain') location.hash = href('events', data.event);
  };
  return (
    <Action run={give} kind={method === 'DELETE' ? 'danger' : undefined} label={`${verb} ${machine}`}>
      {verb}
      {effect && '…'}
    </Action>
  );
}

function Losses({ losses }: { losses: string[] }): JSX.Element {
  if (losses.length === 0) return <p>It is not known to hold any work or data.</p>;
  return (
    <div class="note bad">
      <strong>Lost with it:</strong>
      <ul class="bullets">
        {losses.map((loss) => (
          <li key={loss}>{loss}</li>
        ))}
      </ul>
    </div>
  );
}
