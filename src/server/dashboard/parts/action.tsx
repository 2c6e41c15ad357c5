import { type ComponentChildren, type JSX, render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { whenOver } from '../api.js';

interface ActionProps {
  /** A failure is shown by `Failure`. */
  run: () => Promise<unknown>;
  kind?: 'primary' | 'danger';
  /** Its whole name, where the text alone would not tell it from its neighbours. */
  label?: string;
  children: ComponentChildren;
}

let showFailure: (change: (shown?: Error) => Error | undefined) => void = () => undefined;

/** A button that waits for its own work alone. It stays enabled meanwhile, since a disabled one loses the focus. */
export function Action({ run, kind, label, children }: ActionProps): JSX.Element {
  const [busy, setBusy] = useState(false);
  const start = (): void => {
    if (busy) return;
    setBusy(true);
    showFailure(() => undefined);
    run()
      .catch((error: Error) => {
        showFailure(() => error);
        whenOver(error, () => showFailure((shown) => (shown === error ? undefined : shown)));
      })
      .finally(() => setBusy(false));
  };
  return (
    <button class={kind} aria-label={label} aria-busy={busy} onClick={start}>
      {children}
    </button>
  );
}

/** What went wrong with the last action, in view wherever its button is. */
export function Failure(): JSX.Element | null {
  const [error, setError] = useState<Error>();
  useEffect(() => void (showFailure = setError), []);
  if (!error) return null;
  return (
    <div class="note bad failure row">
      <span role="alert">{error.message}</span>
      <button onClick={() => setError(undefined)}>Dismiss</button>
    </div>
  );
}

interface Question {
  title: string;
  body: ComponentChildren;
  /** On the button that says yes. */
  verb: string;
}

/** Resolves with whether the operator agrees. Escape and the button that has the focus say no. */
export function ask({ title, body, verb }: Question): Promise<boolean> {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.ariaLabel = title;
  render(
    <form method="dialog" class="card">
      <h2>{title}</h2>
      {body}
      <div class="actions row">
        <button autofocus>Go back</button>
        <button class="danger" value="yes">
          {verb}
        </button>
      </div>
    </form>,
    dialog,
  );
  dialog.showModal();
  const left = new AbortController();
  addEventListener('hashchange', () => dialog.close(), { signal: left.signal });
  return new Promise((resolve) =>
    dialog.addEventListener('close', () => {
      left.abort();
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    }),
  );
}
