import { hostname, userInfo } from 'node:os';
import { attempt } from '../util/errors.js';

/** Who is acting, as `user@host (pid 123)`. */
export function processOwner(): string {
  // A container may run as a user id that has no name.
  const user = attempt(() => userInfo().username) ?? process.getuid?.();
  return `${user}@${hostname()} (pid ${process.pid})`;
}
