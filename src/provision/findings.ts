import { failed, type Finding, warning } from '../plugin/plugin.js';
import { messageOf } from '../util/errors.js';
import { listSome } from '../util/format.js';

/** What `look` finds, or its error as a failure of `subject`. */
export async function findingsOf(
  subject: string,
  signal: AbortSignal,
  look: () => Promise<Finding[]>,
): Promise<Finding[]> {
  try {
    return await look();
  } catch (error) {
    signal.throwIfAborted();
    return [{ subject, ...failed(messageOf(error)) }];
  }
}

/** A warning that names the nodes with a problem, if there are any. */
export function warningAbout(subject: string, names: string[], problem: string): Finding[] {
  return names.length > 0 ? [{ subject, ...warning(`${listSome(names)}: ${problem}`) }] : [];
}
