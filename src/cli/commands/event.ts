import type { EventQuery } from '../../events/history.js';
import { cancelText, outcomeOf, outcomeText } from '../../events/outcome.js';
import type { EventDocument } from '../../events/types.js';
import { describeEvidence } from '../../machines/gate.js';
import { cancelEvent } from '../../scaler/operator/cancel.js';
import { InputError } from '../../util/errors.js';
import { formatDuration, truncate } from '../../util/format.js';
import { countFlag, periodOf } from '../flags.js';
import type { Invocation } from '../invocation.js';
import { formatTime, type Output, reasonText } from '../output.js';

type ListFlags = Omit<EventQuery, 'since' | 'until' | 'limit'> & { since?: string; until?: string; limit: string };

export async function list({ flags, out, openApp }: Invocation<ListFlags>): Promise<void> {
  const { since, until } = periodOf(flags);
  if (since && until && since > until) throw new InputError('--since is later than --until; swap them');
  const query = { ...flags, since, until, limit: countFlag('--limit', flags.limit, 1) };
  const app = await openApp();
  const events = await app.history.list(query);
  const rows = events.map((event) => ({
    id: event._id.toHexString(),
    started: formatTime(event.startTime),
    pool: event.target.value,
    action: event.kind === 'rule' ? `rule ${event.action}` : event.action,
    result: resultOf(event),
    why: truncate(event.error ?? event.reasons[0]?.message ?? '', 100),
  }));
  out.result(events.map(withId), () => out.list(rows, 'No event matches.'));
}

export async function show({ args, flags, out, openApp }: Invocation<{ verbose?: boolean }>): Promise<void> {
  const app = await openApp();
  const event = await app.history.get(args[0] ?? '');
  out.result(withId(event), () => printEvent(out, event, flags.verbose));
}

export async function cancel({ args, out, openApp }: Invocation): Promise<void> {
  const app = await openApp();
  const event = await cancelEvent(app, args[0] ?? '');
  const id = event._id.toHexString();
  out.result(withId(event), `Asked the ${event.action} to stop; "poolscale event show ${id}" shows what it undoes.`);
}

export function withId(event: EventDocument): object {
  return { id: event._id.toHexString(), ...event };
}

function resultOf(event: EventDocument): string {
  return outcomeOf(event) === 'done' ? 'ok' : outcomeText(event);
}

function printEvent(out: Output, event: EventDocument, verbose?: boolean): void {
  const { kind, action, target, startTime, endTime, owner, error, repeats, reasons, nodes, steps } = event;
  const clock = (time: Date): string => formatTime(time).slice(11);
  const took = endTime ? `, took ${formatDuration((endTime.getTime() - startTime.getTime()) / 1000)}` : '';
  out.line(`${kind} ${action} of ${target.type} ${target.value}: ${resultOf(event)}`);
  out.line(`Started ${formatTime(startTime)} by ${owner}${took}`);
  if (error !== undefined) out.line(`Error: ${error}`);
  if (event.cancelledBy) out.line(`${cancelText(event)}.`);
  if (repeats) out.line(`The same failure first came at ${formatTime(repeats.since)}.`);
  for (const reason of reasons) out.line(`Why: ${reasonText(reason, verbose)}`);
  if (event.previousRule) out.line(`Before: ${JSON.stringify(event.previousRule)}`);
  if (kind === 'rule' && event.rule) out.line(`After:  ${JSON.stringify(event.rule)}`);
  if (nodes.length > 0) {
    out.line();
    out.list(
      nodes.map(({ id, iaas, cloudId, address, state }) => ({ machine: id, iaas, cloudId, address, endedAs: state })),
    );
  }
  if (event.evidence) {
    out.line();
    out.list(
      event.evidence.map((one) => ({ machine: one.machine, at: clock(one.at), evidence: describeEvidence(one) })),
    );
  }
  if (steps.length > 0) out.line();
  for (const { time, message } of steps) out.line(`${clock(time)}  ${message}`);
}
