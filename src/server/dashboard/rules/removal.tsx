import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { listSome, plural } from '../../../util/format.js';
import { moneys } from '../words.js';
import type { Removal } from './replies.js';

interface Props {
  title: string;
  removal: Removal;
  onAnswer: (isSure: boolean) => void;
}

export function RemovalDialog({ title, removal, onAnswer }: Props): JSX.Element {
  const { machines, names, costPerMonth, unpriced, fallsToDefault } = removal;
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const rest = unpriced > 0 ? `, not counting ${unpriced} of unknown price` : '';
  const cost = unpriced === machines ? 'an unknown price' : `${moneys(costPerMonth)} a month${rest}`;
  return (
    <dialog
      ref={dialog}
      class="removal"
      aria-label={title}
      onClose={() => onAnswer(dialog.current?.returnValue === 'remove')}
    >
      <h2>{title}</h2>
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
      <div class="actions row">
        <button onClick={() => dialog.current?.close()}>Keep it</button>
        <button class="danger" onClick={() => dialog.current?.close('remove')}>
          Remove it
        </button>
      </div>
    </dialog>
  );
}
