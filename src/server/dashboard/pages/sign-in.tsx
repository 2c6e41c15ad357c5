import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { call, session, useTask } from '../api.js';
import { Note, PageHead } from '../parts/basics.js';

export function SignIn(): JSX.Element {
  const [typed, setTyped] = useState('');
  const task = useTask();
  const submit = (event: Event): void => {
    event.preventDefault();
    const token = typed.trim();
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
        <input
          type="password"
          autocomplete="current-password"
          required
          value={typed}
          onInput={({ currentTarget }) => setTyped(currentTarget.value)}
        />
      </label>
      <Note>{task.error}</Note>
      <button class="primary">Sign in</button>
    </form>
  );
}
