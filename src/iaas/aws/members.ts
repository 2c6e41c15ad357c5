import type { CloudMachine } from '../../model/machine.js';
import type { GroupView } from './group-reader.js';
import { type Instances, isTerminated, toMachine } from './instances.js';
import type { Instance, Member } from './replies.js';

/** AWS adds states from time to time, and one that is not known here counts toward the group's size. */
export function standingOf({ LifecycleState: state }: Member): 'outside' | 'leaving' | 'starting' | 'serving' {
  if (/^(Warmed|Standby|EnteringStandby|Detach|Terminated)/.test(state)) return 'outside';
  if (state.startsWith('Terminating')) return 'leaving';
  return state.startsWith('Pending') ? 'starting' : 'serving';
}

/** EC2 may not show a member yet that its group has. */
function asInstance({ InstanceId, InstanceType, AvailabilityZone }: Member): Instance {
  return { InstanceId, InstanceType, Placement: { AvailabilityZone }, State: { Name: 'pending' }, Tags: {} };
}

async function inScalingGroup(all: Member[], instances: Instances, signal: AbortSignal): Promise<CloudMachine[]> {
  const members = all.filter((member) => standingOf(member) !== 'outside');
  const ids = members.map(({ InstanceId }) => InstanceId);
  const known = new Map((await instances.withIds(ids, signal)).map((one) => [one.InstanceId, one]));
  return members.flatMap((member) => {
    const instance = known.get(member.InstanceId) ?? asInstance(member);
    const machine = { ...toMachine(instance), name: member.InstanceId, protected: member.ProtectedFromScaleIn };
    if (isTerminated(instance) || machine.state === 'stopped') return [];
    const standing = standingOf(member);
    if (standing === 'leaving') machine.state = 'deleting';
    if (standing === 'starting' && machine.state === 'running') machine.state = 'starting';
    return [machine];
  });
}

export async function membersOf(view: GroupView, instances: Instances, signal: AbortSignal): Promise<CloudMachine[]> {
  const { scalingGroup, location } = view;
  if (scalingGroup || location.kind === 'plain')
    return inScalingGroup(scalingGroup?.Instances ?? [], instances, signal);
  // A missing Auto Scaling group does not prove that the node group has no instances.
  const { clusterName, nodegroupName } = location.eks;
  const tagged = await instances.tagged(
    { 'eks:cluster-name': clusterName, 'eks:nodegroup-name': nodegroupName },
    signal,
  );
  return tagged.map(toMachine).filter(({ state }) => state !== 'stopped');
}
