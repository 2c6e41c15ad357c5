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
  out.result(events.map(withId), () => printEvents(out, events));
}

function printEvents(out: Output, events: EventDocument[]): void {
  const rows = events.map((event) => [
    event._id.toHexString(),
    formatTime(event.startTime),
    event.target.value,
    event.kind === 'rule' ? `rule ${event.action}` : event.action,
    resultOf(event),
    truncate(event.error ?? event.reasons[0]?.message ?? '', 100),
  ]);
  out.list(['ID', 'STARTED', 'POOL', 'ACTION', 'RESULT', 'WHY'], rows, 'No event matches.');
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
    out.table(
      ['MACHINE', 'IAAS', 'CLOUD ID', 'ADDRESS', 'ENDED AS'],
      nodes.map((node) => [node.id, node.iaas, node.cloudId, node.address, node.state]),
    );
  }
  if (event.evidence) {
    out.line();
    out.table(
      ['MACHINE', 'AT', 'EVIDENCE'],
      event.evidence.map((each) => [each.machine, formatTime(each.at).slice(11), describeEvidence(each)]),
    );
  }
  if (steps.length > 0) out.line();
  for (const { time, message } of steps) out.line(`${formatTime(time).slice(11)}  ${message}`);
}
