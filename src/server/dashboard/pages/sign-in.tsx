import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import { call, session, useTask } from '../api.js';
import { Note, PageHead } from '../parts/basics.js';

export function SignIn(): JSX.Element {
  const field = useRef<HTMLInputElement>(null);
  const task = useTask();
  const submit = (event: Event): void => {
    event.preventDefault();
    const token = field.current?.value.trim() ?? '';
    task.run(async () => {
      if (!/^[!-~]+$/.test(token)) throw new Error('That token is wrong.');
      await call('GET', 'config', { headers: { authorization: `Bearer ${token}` } }).catch((error: Error) => {
        throw /token is wrong/.test(error.message) ? new Error('That token is wrong.') : error;
      });
      session.setToken(token);
    });
  };
  return (
    <form class="card sign-in" onSubmit={submit}>
      <PageHead title="Sign in" />
      <p class="muted">
        The token is <code>http.token</code> in the daemon's config. This tab keeps it until it is closed.
      </p>
      <label>
        Token
        <input ref={field} type="password" autocomplete="current-password" required />
      </label>
      <Note>{task.error}</Note>
      <button class="primary">Sign in</button>
    </form>
  );
}
