import type { EventQuery } from '../../events/history.js';
import type { EventDocument } from '../../events/types.js';
import { describeEvidence } from '../../machines/gate.js';
import { InputError } from '../../util/errors.js';
import { formatDuration, truncate } from '../../util/format.js';
import { countFlag, periodOf } from '../flags.js';
import type { Invocation } from '../invocation.js';
import { formatTime, type Output } from '../output.js';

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

export async function show({ args, out, openApp }: Invocation): Promise<void> {
  const app = await openApp();
  const event = await app.history.get(args[0] ?? '');
  out.result(withId(event), () => printEvent(out, event));
}

export async function cancel({ args, out, openApp }: Invocation): Promise<void> {
  const app = await openApp();
  const event = await app.history.cancel(args[0] ?? '', app.owner);
  const id = event._id.toHexString();
  out.result(withId(event), `Asked the ${event.action} to stop; "poolscale event show ${id}" shows what it undoes.`);
}

export function withId(event: EventDocument): object {
  return { id: event._id.toHexString(), ...event };
}

function resultOf({ running, error, interrupted, partial, cancelledBy, repeats }: EventDocument): string {
  if (running) return 'running';
  if (error === undefined) return 'ok';
  const result = interrupted ? 'interrupted' : cancelledBy ? 'cancelled' : partial ? 'partial' : 'failed';
  return repeats ? `${result} ×${repeats.count + 1}` : result;
}

function printEvent(out: Output, event: EventDocument): void {
  const { kind, action, target, startTime, endTime, owner, error, repeats, reasons, nodes, steps } = event;
  const clock = (time: Date): string => formatTime(time).slice(11);
  const took = endTime ? `, took ${formatDuration((endTime.getTime() - startTime.getTime()) / 1000)}` : '';
  out.line(`${kind} ${action} of ${target.type} ${target.value}: ${resultOf(event)}`);
  out.line(`Started ${formatTime(startTime)} by ${owner}${took}`);
  if (error !== undefined) out.line(`Error: ${error}`);
  if (repeats) out.line(`The same failure first came at ${formatTime(repeats.since)}.`);
  for (const { message } of reasons) out.line(`Why: ${message}`);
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
