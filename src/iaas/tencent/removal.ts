import { hasCode, IaasError } from '../../plugin/errors.js';
import type { Confirm } from '../driver.js';
import { awaitActivity, pollFor } from './activities.js';
import type { Api } from './api.js';
import { BusyError, whenFree } from './busy.js';
import { orElse } from './errors.js';
import { type GroupReader, isDisabled, protectionOf, standingOf, stopsMembers } from './group-reader.js';
import { instanceIdsIn } from './ids.js';
import type { Instances } from './instances.js';
import type { Member, ScalingGroup } from './replies.js';

const NO_MEMBER = /^ResourceNotFound\.Instances(NotFound|NotInAutoScalingGroup)$/;
const CHARGING_REFUSED =
  /^ResourceUnavailable\.(InstanceNotSupportStopCharging|StoppedInstanceWithInconsistentChargingMode)$/;

/** Waits for the end of what Tencent has accepted. */
type FollowUp = () => Promise<void>;

/** Takes one member out of its group by its id: stopped where the group wakes stopped members, else destroyed. */
export class Removal {
  constructor(
    private readonly parts: { api: Api; reader: GroupReader; instances: Instances },
    private readonly group: string,
    private readonly id: string,
    private readonly signal: AbortSignal,
  ) {}

  async run(confirm?: Confirm): Promise<void> {
    const followUp = await whenFree(this.parts.api, () => this.attempt(confirm), this.signal);
    await followUp?.();
  }

  private async attempt(confirm: Confirm | undefined): Promise<FollowUp | undefined> {
    const { api, reader } = this.parts;
    const { id, signal } = this;
    const group = await reader.group(this.group, signal);
    if (!(await this.mustGo(group))) return undefined;
    await confirm?.();
    if (!stopsMembers(group) && (await reader.cluster?.deleteNode(id, signal))) return () => this.untilLeaving();
    const activity = await (stopsMembers(group) ? this.stop() : this.destroy()).catch(orElse(NO_MEMBER, undefined));
    return activity === undefined ? undefined : () => awaitActivity(api, activity, signal);
  }

  /** Whether the call is still to be sent. Throws if the member must stay. */
  private async mustGo(group: ScalingGroup): Promise<boolean> {
    const { reader, instances } = this.parts;
    const { id, signal } = this;
    const member = await reader.membership(id, signal);
    if (!this.counts(member)) return false;
    const [instance] = await instances.withIds([id], signal);
    if (instance?.InstanceState === 'TERMINATING') return false;
    const stays = (reason: string): IaasError => new IaasError('fatal', `${id} of group ${this.group} ${reason}`);
    const protection = protectionOf(member, instance);
    if (protection) throw stays(protection);
    if (isDisabled(group)) throw stays("can't be removed while the group is disabled; enable it");
    const busy = await reader.busyWith(group, signal);
    if (busy) throw new BusyError(`${id} can't be removed from group ${this.group} while ${busy}`);
    if (group.DesiredCapacity <= group.MinSize)
      throw stays(`is needed for the min of ${group.MinSize}; lower min first`);
    return true;
  }

  private counts(member: Member | undefined): member is Member {
    return member?.AutoScalingGroupId === this.group && ['starting', 'serving'].includes(standingOf(member));
  }

  private async destroy(): Promise<string> {
    const input = { AutoScalingGroupId: this.group, InstanceIds: [this.id] };
    return (await this.parts.api.once('as:RemoveInstances', input, this.signal)).ActivityId;
  }

  /** Without charges if Tencent allows that. A refusal that names only other instances earns it a second try. */
  private async stop(): Promise<string> {
    const { api } = this.parts;
    const stopAs = async (StoppedMode: string): Promise<string> => {
      const input = { AutoScalingGroupId: this.group, InstanceIds: [this.id], StoppedMode };
      return (await api.once('as:StopAutoScalingInstances', input, this.signal)).ActivityId;
    };
    for (let tries = 1; ; tries++) {
      try {
        return await stopAs('STOP_CHARGING');
      } catch (error) {
        if (!hasCode(error, CHARGING_REFUSED)) throw error;
        const named = instanceIdsIn(error.message);
        if (tries === 1 && named.length > 0 && !named.includes(this.id)) continue;
        const activity = await stopAs('KEEP_CHARGING');
        api.context.log.warn(`${this.id} is still charged for while it is stopped: ${error.message}`);
        return activity;
      }
    }
  }

  /** TKE names no activity, and tells the group in its own time. */
  private async untilLeaving(): Promise<void> {
    const { api, reader } = this.parts;
    const look = async (): Promise<true | undefined> =>
      this.counts(await reader.membership(this.id, this.signal)) ? undefined : true;
    await pollFor(api, `TKE's deletion of ${this.id}`, look, this.signal);
  }
}
