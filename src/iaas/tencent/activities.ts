import { hasCode, IaasError, kindOf } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import { formatDuration, truncate } from '../../util/format.js';
import { type Api, filter } from './api.js';
import { BUSY, kindOfFailure } from './errors.js';
import type { Activity } from './replies.js';

export const POLL_MS = 2000;
const BUSY_PAUSE_MS = 5000;
const LONGEST_ACTIVITY_MS = 1_200_000;

export const hasEnded = ({ StatusCode }: Activity): boolean => StatusCode !== 'INIT' && StatusCode !== 'RUNNING';
export const hasFailed = (activity: Activity): boolean => hasEnded(activity) && activity.StatusCode !== 'SUCCESSFUL';
export const isLaunch = ({ ActivityType }: Activity): boolean =>
  ActivityType === 'SCALE_OUT' || ActivityType === 'START_INSTANCES';

export function failureOf(activity: Activity): IaasError {
  const { ActivityId, StatusCode, StatusMessageSimplified, StatusMessage } = activity;
  const codes = [...new Set(activity.DetailedStatusMessageSet.flatMap(({ Code }) => Code ?? []))];
  const reason = StatusMessageSimplified ?? StatusMessage ?? 'no reason given';
  const details = truncate(codes.length > 0 ? `${reason} (${codes.join(', ')})` : reason, 400);
  return new IaasError(kindOfFailure(codes, reason), `activity ${ActivityId} is ${StatusCode}: ${details}`);
}

/** Tencent keeps times in whole seconds, so the second that `since` falls in counts. */
export async function activitiesSince(api: Api, group: string, since: Date, signal: AbortSignal): Promise<Activity[]> {
  const from = since.toISOString().replace(/\.\d+Z$/, 'Z');
  const input = { Filters: [filter('auto-scaling-group-id', group)], StartTime: from };
  const found = await api.all('as:DescribeAutoScalingActivities', input, signal);
  return found.filter(({ StartTime }) => !StartTime || StartTime >= new Date(from));
}

/** The first thing that `look` finds. It polls through failed reads, since the work goes on whether or not it is seen. */
export async function pollFor<T>(
  api: Api,
  what: string,
  look: () => Promise<T | undefined>,
  signal: AbortSignal,
): Promise<T> {
  const { clock } = api;
  let trouble = '';
  for (const giveUpAt = clock.now() + LONGEST_ACTIVITY_MS; clock.now() < giveUpAt; await clock.sleep(POLL_MS, signal)) {
    try {
      const found = await look();
      if (found !== undefined) return found;
      trouble = '';
    } catch (error) {
      if (!kindOf(error)) throw error;
      trouble = `; ${messageOf(error)}`;
    }
  }
  throw new IaasError('retry', `${what} has not ended after ${formatDuration(LONGEST_ACTIVITY_MS / 1000)}${trouble}`);
}

export async function awaitActivity(api: Api, id: string, signal: AbortSignal): Promise<void> {
  const look = async (): Promise<Activity | undefined> => {
    const { items } = await api.once('as:DescribeAutoScalingActivities', { ActivityIds: [id] }, signal);
    return items.find((activity) => activity.ActivityId === id && hasEnded(activity));
  };
  const ended = await pollFor(api, `activity ${id}`, look, signal);
  if (hasFailed(ended)) throw failureOf(ended);
}

/** The group has shown that it is busy, before Tencent had to say so. */
export class BusyError extends IaasError {}

/** Changes a group, which runs one activity at a time. A busy one is waited out; other passing faults get five tries. */
export async function whenFree<T>(api: Api, attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  const { clock } = api;
  const isBusy = (error: unknown): boolean => error instanceof BusyError || hasCode(error, BUSY);
  // The pause lets a call whose reply was lost show in the next read.
  const askForPause = (error: unknown): never => {
    throw kindOf(error) === 'retry' && !isBusy(error) ? new IaasError('retry', messageOf(error), BUSY_PAUSE_MS) : error;
  };
  for (const giveUpAt = clock.now() + LONGEST_ACTIVITY_MS; ; await clock.sleep(BUSY_PAUSE_MS, signal)) {
    try {
      return await api.retry(() => attempt().catch(askForPause), signal, { except: isBusy });
    } catch (error) {
      if (!isBusy(error) || clock.now() >= giveUpAt) throw error;
    }
  }
}
