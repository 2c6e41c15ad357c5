import { InterruptedError } from '../../events/lease.js';
import type { RunningEvent } from '../../events/running-event.js';
import { sizesAfter } from '../../iaas/group.js';
import type { GroupSizes } from '../../model/machine.js';
import { withDeadline } from '../../util/deadline.js';
import { InputError, messageOf } from '../../util/errors.js';
import { GroupCalls } from '../act/groups/group-calls.js';
import { beginEvent } from '../act/lock.js';
import type { ScalerContext } from '../context.js';
import { describeOpen } from '../read/groups.js';

export interface GroupOrder {
  iaas: string;
  group: string;
  sizes: Partial<GroupSizes>;
  wait: boolean;
  timeoutMs: number;
}

export interface GroupResult {
  /** The event's. */
  id: string;
  before?: GroupSizes;
  after?: GroupSizes;
  warnings: string[];
  error?: string;
}

/** Resizes a group by hand, as an event that holds the group's lock. */
export async function scaleGroup(context: ScalerContext, order: GroupOrder): Promise<GroupResult> {
  const { iaas, group, sizes } = order;
  const cloud = context.clouds.get(iaas);
  if (!cloud)
    throw new InputError(
      `iaas ${iaas} is not in the config, which has: ${[...context.clouds.keys()].join(', ') || 'none'}`,
    );
  if (!cloud.driver.groups)
    throw new InputError(`iaas ${iaas} has no node groups; "poolscale machine add" rents a machine there`);
  const target = { type: 'group', value: `${iaas}/${group}` } as const;
  const event = await beginEvent(context, { kind: 'group', action: 'scale', target }, true);
  const result: GroupResult = { id: event.holder, warnings: [] };
  try {
    const given = Object.entries(sizes).map(([name, size]) => `${name} ${size}`);
    const reasons = [{ code: 'operator', message: `${context.owner} asked for ${given.join(', ')}.` }];
    await event.write({ $set: { reasons, sizes } });
    await withDeadline({ what: 'the resize', ms: order.timeoutMs, signal: event.lease.signal }, (signal) =>
      resize(context, event, order, result, signal),
    );
    await event.close({});
  } catch (error) {
    if (error instanceof InputError) {
      await event.discard();
      throw error;
    }
    const interrupted = error instanceof InterruptedError || undefined;
    result.error = await event.close({ error: `group ${group} at ${iaas}: ${messageOf(error)}`, interrupted });
  }
  return result;
}

async function resize(
  context: ScalerContext,
  event: RunningEvent,
  order: GroupOrder,
  result: GroupResult,
  signal: AbortSignal,
): Promise<void> {
  const { iaas, group, sizes } = order;
  const calls = new GroupCalls(context, { iaas, group }, () => event.lease.fence());
  const { cloud } = calls;
  const { min, max, desired } = await cloud.readGroup(group, signal);
  result.before = { min, max, desired };
  try {
    result.after = sizesAfter(group, result.before, sizes);
  } catch (error) {
    throw new InputError(messageOf(error));
  }
  for (const open of await calls.openSizes(signal)) {
    const until = new Date(+open.at + cloud.groups.lateSeconds * 1000);
    if (result.after.desired > Math.max(desired, open.size) && context.clock.now() < +until)
      throw new Error(`${describeOpen(open)} and end members undrained; try again after ${until.toISOString()}`);
  }
  await event.step(`resizing from ${describeSizes(result.before)} to ${describeSizes(result.after)}`);
  await event.lease.fence();
  const resizing = await (sizes.desired === undefined
    ? cloud.groups.resize(group, sizes, signal)
    : calls.resize({ ...sizes, desired: sizes.desired }, { from: desired, exactly: false }, signal));
  result.warnings.push(...resizing.warnings);
  for (const warning of result.warnings) await event.step(`warning: ${warning}`);
  await event.step('the cloud has accepted the resize');
  if (!order.wait) return;
  await resizing.wait((message) => void event.step(message), signal);
  await event.step('the group has its new size');
}

export function describeSizes({ min, max, desired }: GroupSizes): string {
  return `${desired} (min ${min}, max ${max})`;
}
