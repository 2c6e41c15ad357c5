import { IaasError, kindOf } from '../../plugin/errors.js';
import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { failedLaunch } from './activities.js';
import type { Api } from './api.js';
import { kindOfReason } from './errors.js';
import { type GroupReader, isSuspended } from './group-reader.js';
import { standingOf } from './members.js';
import { type Nodegroup, type ScalingGroup, type Update, updateReply } from './replies.js';
import type { NodegroupName } from './stacks.js';

const FIRST_POLL_MS = 1000;
const LONGEST_POLL_MS = 10_000;
/** Reads that show another size than the one asked for are taken for lag, up to this many in a row. */
const MOST_LAGGING_READS = 10;

export interface AcceptedResize {
  group: string;
  desired: number;
  since: Date;
  /** For a managed node group. */
  eks?: { name: NodegroupName; update: Update };
}

interface Step {
  message: string;
  done?: boolean;
}

function failure(what: string, reasons: (string | undefined)[][]): IaasError {
  const text = reasons.map((parts) => parts.filter(Boolean).join(': ')).join('; ') || 'no reason given';
  return new IaasError(kindOfReason(text), `${what}: ${truncate(text, 400)}`);
}

export function ailmentOf({ status, health }: Nodegroup): IaasError | undefined {
  if (!/^(DEGRADED|CREATE_FAILED|DELET)/.test(status)) return undefined;
  return failure(`the node group is ${status}`, health?.issues?.map(({ code, message }) => [code, message]) ?? []);
}

/** Follows one resize: EKS's update first, then the members. The SDK's waiters are slow and swallow errors. */
export class ResizeWatch {
  private laggingReads = 0;

  constructor(
    private readonly api: Api,
    private readonly reader: GroupReader,
    private readonly clock: Clock,
    private readonly resize: AcceptedResize,
  ) {}

  async wait(progress: (message: string) => void, signal: AbortSignal): Promise<void> {
    let last: string | undefined;
    for (let waitMs = FIRST_POLL_MS; ; waitMs = Math.min(waitMs * 2, LONGEST_POLL_MS)) {
      const { message, done } = await this.look(signal).catch((error: unknown): Step => {
        if (kindOf(error) !== 'retry') throw error;
        return { message: `the group can't be read at present: ${messageOf(error)}` };
      });
      if (message !== last) progress((last = message));
      if (done) return;
      await this.clock.sleep(waitMs, signal);
    }
  }

  private async look(signal: AbortSignal): Promise<Step> {
    const { group, eks } = this.resize;
    if (eks && !(await this.updated(eks, signal))) return { message: `update ${eks.update.id} is in progress` };
    const { nodegroup, scalingGroup } = await this.reader.view(group, signal);
    if (nodegroup && nodegroup.status !== 'ACTIVE') {
      const ailment = ailmentOf(nodegroup);
      if (ailment) throw ailment;
      return { message: `the node group is ${nodegroup.status}` };
    }
    if (scalingGroup) return this.countMembers(scalingGroup, signal);
    return {
      done: true,
      message: 'the node group is ACTIVE; without an Auto Scaling group its members were not counted',
    };
  }

  private async updated(eks: NonNullable<AcceptedResize['eks']>, signal: AbortSignal): Promise<boolean> {
    if (eks.update.status === 'InProgress') {
      const input = { name: eks.name.clusterName, nodegroupName: eks.name.nodegroupName, updateId: eks.update.id };
      eks.update = (await this.api.eks.retrying(['DescribeUpdate', input, updateReply], signal)).update;
    }
    const { id, status, errors } = eks.update;
    if (status === 'Successful' || status === 'InProgress') return status === 'Successful';
    throw failure(
      `update ${id} is ${status}`,
      errors.map(({ errorCode, errorMessage }) => [errorCode, errorMessage]),
    );
  }

  private async countMembers(group: ScalingGroup, signal: AbortSignal): Promise<Step> {
    const { desired, since } = this.resize;
    this.laggingReads = group.DesiredCapacity === desired ? 0 : this.laggingReads + 1;
    if (this.laggingReads > MOST_LAGGING_READS) {
      throw new IaasError('fatal', `something else has set its size to ${group.DesiredCapacity}, not ${desired}`);
    }
    const weightsOf = (standing: string): number[] =>
      group.Instances.filter((one) => standingOf(one) === standing).map((one) => Number(one.WeightedCapacity ?? 1));
    const sum = (weights: number[]): number => weights.reduce((total, weight) => total + weight, 0);
    const serving = sum(weightsOf('serving'));
    const starting = sum(weightsOf('starting'));
    if (serving + starting < desired) {
      if (isSuspended(group, 'Launch')) throw new IaasError('fatal', 'its Launch process is suspended; resume it');
      const failed = await failedLaunch(this.api, group, since, signal);
      if (failed) throw new IaasError(failed.kind, failed.message);
    }
    // With weights, a group may rest above its size by less than one member.
    const reached = serving >= desired && serving - Math.max(1, ...weightsOf('serving')) < desired;
    const message = `${serving} of ${desired} in service${starting > 0 ? `, ${starting} starting` : ''}`;
    return { message, done: reached && starting === 0 && this.laggingReads === 0 };
  }
}
