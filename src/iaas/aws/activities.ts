import { truncate } from '../../util/format.js';
import type { GroupFailure } from '../group.js';
import type { Api } from './api.js';
import { kindOfReason } from './errors.js';
import { type Activity, activityPage, type ScalingGroup } from './replies.js';

const hasFailed = ({ StatusCode }: Activity): boolean => StatusCode === 'Failed' || StatusCode === 'Cancelled';
const hasEnded = (activity: Activity): boolean => hasFailed(activity) || activity.StatusCode === 'Successful';
const isTermination = ({ Description }: Activity): boolean => Description.startsWith('Terminating');

/** Those in progress come first, however old, and then the rest, newest first. */
function activitiesBackTo(api: Api, group: ScalingGroup, since: Date, signal: AbortSignal): Promise<Activity[]> {
  return api.autoScaling.all(
    ['DescribeScalingActivities', { AutoScalingGroupName: group.AutoScalingGroupName, MaxRecords: 100 }, activityPage],
    signal,
    (page) => page.some((activity) => hasEnded(activity) && activity.StartTime < since),
  );
}

async function activitiesSince(api: Api, group: ScalingGroup, since: Date, signal: AbortSignal): Promise<Activity[]> {
  return (await activitiesBackTo(api, group, since, signal)).filter(({ StartTime }) => StartTime >= since);
}

export async function isLaunching(api: Api, group: ScalingGroup, now: Date, signal: AbortSignal): Promise<boolean> {
  return (await activitiesBackTo(api, group, now, signal)).some((one) => !hasEnded(one) && !isTermination(one));
}

/** A resize is accepted whether or not there is capacity, and only its activities tell. */
export async function failedLaunch(
  api: Api,
  group: ScalingGroup,
  since: Date,
  signal: AbortSignal,
): Promise<GroupFailure | undefined> {
  const failed = (await activitiesSince(api, group, since, signal)).find(
    (one) => hasFailed(one) && !isTermination(one),
  );
  if (!failed) return undefined;
  const reason = failed.StatusMessage ?? failed.Description;
  return { kind: kindOfReason(reason), message: `a launch failed: ${truncate(reason, 400)}` };
}

export async function beganTerminating(
  api: Api,
  group: ScalingGroup,
  { id, since }: { id: string; since: Date },
  signal: AbortSignal,
): Promise<boolean> {
  const activities = await activitiesSince(api, group, since, signal);
  return activities.some(
    (one) => isTermination(one) && !hasFailed(one) && one.Description.split(/[^\w-]/).includes(id),
  );
}
