import { messageOf } from '../util/errors.js';
import { listSome } from '../util/format.js';
import { failed, type Finding, type Verdict, warning } from './plugin.js';

/** What `look` finds: its verdict on `subject`, or findings of its own. Its error is a failure of `subject`. */
export async function findingsOf(
  subject: string,
  signal: AbortSignal,
  look: () => Promise<Verdict | Finding[]>,
): Promise<Finding[]> {
  try {
    const found = await look();
    return Array.isArray(found) ? found : [{ subject, ...found }];
  } catch (error) {
    signal.throwIfAborted();
    return [{ subject, ...failed(messageOf(error)) }];
  }
}

/** A warning that names the nodes with a problem, if there are any. */
export function warningAbout(subject: string, names: string[], problem: string): Finding[] {
  return names.length > 0 ? [{ subject, ...warning(`${listSome(names)}: ${problem}`) }] : [];
}
