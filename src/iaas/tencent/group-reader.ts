import type { CloudMachine, GroupSizes } from '../../model/machine.js';
import { firstMatch, IaasError, ignore } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import type { Standing } from '../group.js';
import { type Api, filter } from './api.js';
import { idOf, tkeProviderId } from './ids.js';
import { exists, type Instances, isPrepaid, toMachine } from './instances.js';
import type { Catalogue } from './order.js';
import type { Instance, LaunchConfiguration, Member, NodePool, ScalingGroup } from './replies.js';

const STANDINGS: [RegExp, Standing][] = [
  [/^(CREATING|STARTING|ATTACHING(_LB)?|IN_LAUNCHING_HOOK)$/, 'starting'],
  [/^(TERMINATING|STOPPING|DETACHING(_LB)?|IN_TERMINATING_HOOK)$/, 'leaving'],
  [/^(STOPPED|(CREATION|START|ATTACH)_FAILED)$/, 'outside'],
];

/** One that failed to leave still runs, and is still paid for. */
export function standingOf({ LifeCycleState }: Member): Standing {
  return firstMatch(STANDINGS, LifeCycleState) ?? 'serving';
}

export const isDisabled = (group: ScalingGroup): boolean => group.EnabledStatus === 'DISABLED';
export const stopsMembers = (group: ScalingGroup): boolean =>
  group.ServiceSettings?.ScalingMode === 'WAKE_UP_STOPPED_SCALING';

export function sizesOf(group: ScalingGroup): GroupSizes {
  return { min: group.MinSize, max: group.MaxSize, desired: group.DesiredCapacity };
}

/** Why a member must stay. Tencent's remove call ignores protection, and only detaches what it did not make. */
export function protectionOf(member: Member, instance: Instance | undefined): string | undefined {
  if (member.ProtectedFromScaleIn) return 'is protected from scale-in; turn that off first';
  if (member.CreationType === 'MANUAL_ATTACHING') return 'was attached by hand and would keep running; detach it';
  if (instance?.DisableApiTermination) return 'has termination protection; turn that off first';
  return instance && isPrepaid(instance) ? 'is prepaid; remove it in the console' : undefined;
}

/** Reads Auto Scaling groups and their members, never from a cache. */
export class GroupReader {
  constructor(
    private readonly api: Api,
    private readonly catalogue: Catalogue,
    private readonly instances: Instances,
  ) {}

  async group(id: string, signal: AbortSignal): Promise<ScalingGroup> {
    if (!idOf('asg').safeParse(id).success) {
      throw new IaasError(
        'fatal',
        `group ${truncate(id, 100)} is not an Auto Scaling group's id, such as asg-abcd1234`,
      );
    }
    const found = await this.api
      .retrying('as:DescribeAutoScalingGroups', { AutoScalingGroupIds: [id] }, signal)
      .catch(ignore(/AutoScalingGroup(Id)?NotFound$/, []));
    if (found.length === 0) {
      throw new IaasError('fatal', `group ${id} does not exist in ${this.api.settings.region}; check its id`);
    }
    if (found.length === 1 && found[0]?.AutoScalingGroupId === id) return found[0];
    throw new IaasError('retry', `Tencent answered with other groups than ${id}`);
  }

  async launchConfiguration(group: ScalingGroup, signal: AbortSignal): Promise<LaunchConfiguration> {
    const { AutoScalingGroupId, LaunchConfigurationId: id } = group;
    const found = id
      ? await this.api.retrying('as:DescribeLaunchConfigurations', { LaunchConfigurationIds: [id] }, signal)
      : [];
    if (found[0] && found.length === 1) return found[0];
    throw new IaasError('fatal', `group ${AutoScalingGroupId} has ${found.length} launch configurations; give it one`);
  }

  /** In any state. */
  async members(group: string, signal: AbortSignal): Promise<Member[]> {
    const Filters = [filter('auto-scaling-group-id', group)];
    const found = await this.api.all('as:DescribeAutoScalingInstances', { Filters }, signal);
    return found.filter(({ AutoScalingGroupId }) => AutoScalingGroupId === group);
  }

  /** The instance as a member, while it counts toward this group's size. */
  async member(group: string, id: string, signal: AbortSignal): Promise<Member | undefined> {
    const found = await this.api.all('as:DescribeAutoScalingInstances', { InstanceIds: [id] }, signal);
    const member = found.find(({ InstanceId }) => InstanceId === id);
    return member?.AutoScalingGroupId === group && ['starting', 'serving'].includes(standingOf(member))
      ? member
      : undefined;
  }

  /** Auto Scaling knows no addresses, so CVM is asked too. */
  async machines(group: string, signal: AbortSignal): Promise<CloudMachine[]> {
    const counted = (await this.members(group, signal)).filter((member) => standingOf(member) !== 'outside');
    const members = new Map(counted.flatMap((member) => (member.InstanceId ? [[member.InstanceId, member]] : [])));
    const found = await this.instances.withIds([...members.keys()], signal);
    const instances = new Map(found.map((instance) => [instance.InstanceId, instance]));
    const machines: CloudMachine[] = [];
    for (const [id, member] of members) {
      const machine = asMachine(id, member, instances.get(id));
      if (!machine) continue;
      const providerId = machine.zone && tkeProviderId(await this.catalogue.zoneNumber(machine.zone, signal), id);
      machines.push({ ...machine, providerId });
    }
    return machines;
  }

  async busyWith(group: ScalingGroup, signal: AbortSignal): Promise<string | undefined> {
    if (isDisabled(group)) return 'it is disabled';
    if (group.InActivityStatus === 'IN_ACTIVITY') return 'a scaling activity is running';
    const { LifeState = 'normal' } = (await nodePoolOf(this.api, group.AutoScalingGroupId, signal)) ?? {};
    return LifeState === 'normal' ? undefined : `its node pool is ${LifeState}`;
  }
}

/** CVM may not show a new member yet. Members share an instance name, so the id serves as the name. */
function asMachine(id: string, member: Member, instance: Instance | undefined): CloudMachine | undefined {
  if (instance && !exists(instance)) return undefined;
  const { InstanceType: type, Zone: zone, AddTime: createdAt } = member;
  const unseen: CloudMachine = { id, name: id, state: 'starting', addresses: {}, labels: {}, type, zone, createdAt };
  const machine = instance ? toMachine(instance) : unseen;
  const standing = standingOf(member);
  if (standing === 'leaving') machine.state = 'deleting';
  if (standing === 'starting' && machine.state !== 'deleting') machine.state = 'starting';
  if (machine.state === 'stopped') return undefined;
  return { ...machine, name: id, protected: protectionOf(member, instance) !== undefined };
}

/** The group as a node pool of the config's TKE cluster, if there is one. */
export async function nodePoolOf(api: Api, group: string, signal: AbortSignal): Promise<NodePool | undefined> {
  const { clusterId: ClusterId } = api.settings;
  const pools = ClusterId ? await api.retrying('tke:DescribeClusterNodePools', { ClusterId }, signal) : [];
  return pools.find(({ AutoscalingGroupId }) => AutoscalingGroupId === group);
}
