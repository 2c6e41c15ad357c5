import type { History } from '../../events/history.js';
import type { EventDocument } from '../../events/types.js';
import { InputError } from '../../util/errors.js';
import { listSome } from '../../util/format.js';
import type { Uses } from '../context.js';

/** Asks a running event to stop, unless nothing is left that it could undo. */
export async function cancelEvent(
  { history, ledger, owner }: Uses<'ledger' | 'owner'> & { history: History },
  id: string,
): Promise<EventDocument> {
  const { _id, action, running, target } = await history.get(id);
  const machines = running && action === 'remove' ? await ledger.list(target.value) : [];
  const held = machines.filter(({ holder }) => holder === _id.toHexString());
  if (held.length > 0 && held.every(({ state }) => state === 'destroying' || state === 'forgetting'))
    throw new InputError(`it is too late to cancel: ${listSome(held.map(({ name }) => name))} is being destroyed`);
  return history.cancel(id, owner);
}
