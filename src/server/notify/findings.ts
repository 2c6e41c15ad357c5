import { createHash } from 'node:crypto';
import { signatureOf, signatureOfFailure } from '../../events/signature.js';
import type { Topics } from '../../scaler/news.js';
import { describeHeld, heldMachines } from '../../scaler/read/held.js';
import type { Reading } from '../../scaler/read/reading.js';
import { stuckReasons } from '../../scaler/status.js';
import { listSome, plural } from '../../util/format.js';
import type { Finding } from './alerts.js';
import type { Draft } from './notice.js';

const MOST_MACHINES = 100;
const MOST_DESCRIBED = 5;
const DEEDS: Record<string, string> = { add: 'added', remove: 'removed', restore: 'restored', adopt: 'adopted' };

export function findingsOfVisit({ visit: { pool, errors }, reading }: Topics['visited']): Finding[] {
  if (!reading && errors.length === 0) return [];
  const message = errors.join('; ');
  const failure = { pool, type: 'failure', action: 'observe' } as const;
  const observing: Finding = {
    pool,
    subject: 'observe',
    causes: message
      ? [{ signature: signatureOf(message), draft: { ...failure, title: `Pool ${pool} has an error`, message } }]
      : [],
    resolution: { ...failure, resolved: true, title: `Pool ${pool} has no error any more`, message: '' },
  };
  // Unknown is not well: a pool that is paused or could not be planned stays as stuck as it was.
  if (!reading?.plan || reading.record.paused) return reading?.nodes ? [observing, heldFinding(reading)] : [observing];
  const stuck: Finding = {
    pool,
    subject: 'stuck',
    causes: stuckReasons(reading).map((reason) => ({
      signature: reason.code,
      draft: { pool, type: 'stuck', title: `Pool ${pool} is stuck`, message: reason.message, reasons: [reason] },
    })),
    resolution: { pool, type: 'stuck', resolved: true, title: `Pool ${pool} is no longer stuck`, message: '' },
  };
  return [observing, stuck, heldFinding(reading)];
}

/** Told again whenever the set of held machines changes. */
function heldFinding(reading: Reading): Finding {
  const { pool } = reading.record;
  const held = heldMachines(reading);
  const machines = held.map(({ machine }) => machine).sort();
  const message = held.slice(0, MOST_DESCRIBED).map(describeHeld).join(' ');
  const draft: Draft = {
    pool,
    type: 'stuck',
    title: `Pool ${pool} holds ${plural(held.length, 'machine')} for an operator`,
    message,
    machines: machines.slice(0, MOST_MACHINES),
    reasons: [{ code: 'machines-held', message }],
  };
  return {
    pool,
    subject: 'held',
    causes: held.length > 0 ? [{ signature: createHash('sha256').update(machines.join()).digest('hex'), draft }] : [],
    mostCauses: 100,
    resolution: { pool, type: 'stuck', resolved: true, title: `Pool ${pool} holds no machine any more`, message: '' },
  };
}

export function findingOfAction(ended: Topics['ended']): Finding {
  const { pool, action, error, machines } = ended;
  const causes = [];
  if (error !== undefined) {
    const draft = { ...detailsOf(ended), type: 'failure', title: `Pool ${pool}: ${action} failed`, message: error };
    causes.push({ signature: signatureOfFailure(error, machines), draft: draft as Draft });
  }
  const title = `Pool ${pool}: ${action} works again`;
  const resolution: Draft = { pool, type: 'failure', action, resolved: true, title, message: '' };
  return { pool, subject: `action-${action}`, causes, resolution };
}

export function draftOfSuccess(ended: Topics['ended']): Draft {
  const { pool, action, machines, reasons } = ended;
  const deed = DEEDS[action];
  const what =
    deed && machines.length > 0
      ? `${deed} ${plural(machines.length, 'machine')} (${listSome(machines)})`
      : `${action} done`;
  return { ...detailsOf(ended), type: 'action', title: `Pool ${pool}: ${what}`, message: reasons[0]?.message ?? '' };
}

function detailsOf({
  pool,
  action,
  id,
  machines,
  reasons,
}: Topics['ended']): Omit<Draft, 'type' | 'title' | 'message'> {
  return { pool, action, event: id, machines: machines.slice(0, MOST_MACHINES), reasons };
}
