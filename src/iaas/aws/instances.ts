import { createHash } from 'node:crypto';
import type { Filter } from '@aws-sdk/client-ec2';
import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { hasCode, IaasError, ignore } from '../../plugin/errors.js';
import { withRetry } from '../../plugin/retry.js';
import type { Clock } from '../../util/clock.js';
import type { Confirm } from '../driver.js';
import { hasLabels } from '../template.js';
import type { Api } from './api.js';
import { anyReply, type Instance, instancePage, protectionReply, terminateReply } from './replies.js';
import { filter, toTags } from './tags.js';

const PAGE_SIZE = 1000;
const MOST_FILTER_VALUES = 200;
/** How long EC2 may deny knowing an instance that it has launched. */
const LAG_MS = 300_000;
const NOT_FOUND = /^InvalidInstanceID\.NotFound$/;
const STATES: Record<string, CloudMachine['state']> = {
  pending: 'starting',
  running: 'running',
  stopping: 'stopped',
  stopped: 'stopped',
  'shutting-down': 'deleting',
};

export const isTerminated = ({ State }: Instance): boolean => State.Name === 'terminated';

export function clientTokenOf(name: string): string {
  return /^[\w.-]{1,64}$/.test(name) ? name : createHash('sha256').update(name).digest('hex');
}

export function toMachine(instance: Instance): CloudMachine {
  const { InstanceId: id, Tags: labels } = instance;
  const zone = instance.Placement?.AvailabilityZone || undefined;
  return {
    id,
    // A group gives all its members the same Name.
    name: ('aws:autoscaling:groupName' in labels ? id : labels.Name) || id,
    state: STATES[instance.State.Name] ?? 'starting',
    addresses: { private: instance.PrivateIpAddress || undefined, public: instance.PublicIpAddress || undefined },
    labels,
    type: instance.InstanceType,
    zone,
    providerId: zone && `aws:///${zone}/${id}`,
    createdAt: instance.LaunchTime,
  };
}

/** Reads, tags and terminates instances. */
export class Instances {
  /** When this process launched each of its recent instances. */
  private readonly launched = new Map<string, number>();

  constructor(
    private readonly api: Api,
    private readonly clock: Clock,
  ) {}

  expect(id: string): void {
    for (const other of this.launched.keys()) if (!this.mayLag(other)) this.launched.delete(other);
    this.launched.set(id, this.clock.now());
  }

  async tagged(labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const tags = Object.entries(labels).map(([key, value]) => filter(`tag:${key}`, value));
    const found = await this.matching([...tags, filter('instance-state-name', ...Object.keys(STATES))], signal);
    return found.filter((instance) => hasLabels(instance.Tags, labels) && !isTerminated(instance));
  }

  /** Terminated ones too. A filter is used because one unknown id fails a call by `InstanceIds`. */
  async withIds(ids: string[], signal: AbortSignal): Promise<Instance[]> {
    const found: Instance[] = [];
    for (let start = 0; start < ids.length; start += MOST_FILTER_VALUES) {
      const some = ids.slice(start, start + MOST_FILTER_VALUES);
      found.push(...(await this.matching([filter('instance-id', ...some)], signal)));
    }
    return found.filter(({ InstanceId }) => ids.includes(InstanceId));
  }

  /** What a launch under this name has made, in any state and zone. It may show before the instance's tags do. */
  async launchedAs(name: string, signal: AbortSignal): Promise<Instance[]> {
    const Filters = [filter('client-token', clientTokenOf(name))];
    const page = await this.api.ec2.ifServed(['DescribeInstances', { Filters }, instancePage], signal);
    return page?.next ? this.matching(Filters, signal) : (page?.items ?? []);
  }

  async find(name: string, labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const wanted = { ...labels, Name: name };
    const tagged = await this.tagged(wanted, signal);
    if (tagged.length > 0) return tagged;
    const made = await this.launchedAs(name, signal);
    return made.filter((instance) => !isTerminated(instance) && mayHaveLabels(instance, labels));
  }

  async get(id: string, signal: AbortSignal): Promise<CloudMachine | undefined> {
    const [instance] = await this.withIds([id], signal);
    if (!instance && this.mayLag(id)) throw notShownYet(id);
    if (!instance || isTerminated(instance)) return undefined;
    const machine = toMachine(instance);
    return machine.state === 'deleting' ? machine : { ...machine, protected: await this.isProtected(id, signal) };
  }

  /** One id a call: a batch fails as a whole. */
  async terminate(id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const attempt = async (): Promise<void> => {
      try {
        await this.api.ec2.once(['TerminateInstances', { InstanceIds: [id] }, terminateReply], signal);
      } catch (error) {
        if (hasCode(error, /^OperationNotPermitted$/)) error.message += '; turn its termination protection off first';
        if (!hasCode(error, NOT_FOUND)) throw error;
        if (this.mayLag(id)) throw notShownYet(id);
      }
    };
    await withRetry(attempt, { clock: this.clock, signal, confirm });
  }

  async setLabels(id: string, changes: Record<string, string | null>, signal: AbortSignal): Promise<void> {
    const entries = Object.entries(changes);
    const added = toTags(Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null)));
    const removed = entries.filter(([, value]) => value === null).map(([Key]) => ({ Key }));
    const { ec2 } = this.api;
    if (added.length > 0) await ec2.retrying(['CreateTags', { Resources: [id], Tags: added }, anyReply], signal);
    // With an empty list it would delete every tag.
    if (removed.length > 0) await ec2.retrying(['DeleteTags', { Resources: [id], Tags: removed }, anyReply], signal);
  }

  private async matching(Filters: Filter[], signal: AbortSignal): Promise<Instance[]> {
    const found = await this.api.ec2.all(
      ['DescribeInstances', { Filters, MaxResults: PAGE_SIZE }, instancePage],
      signal,
    );
    return [...new Map(found.map((instance) => [instance.InstanceId, instance])).values()];
  }

  private async isProtected(InstanceId: string, signal: AbortSignal): Promise<boolean | undefined> {
    const reply = await this.api.ec2
      .ifServed(
        ['DescribeInstanceAttribute', { InstanceId, Attribute: 'disableApiTermination' }, protectionReply],
        signal,
      )
      .catch(ignore(NOT_FOUND));
    return reply?.DisableApiTermination.Value;
  }

  private mayLag(id: string): boolean {
    return this.clock.now() - (this.launched.get(id) ?? -Infinity) < LAG_MS;
  }
}

/** A new instance may show before its tags do. */
export function mayHaveLabels({ Tags }: Instance, labels: Labels): boolean {
  return Object.keys(Tags).length === 0 || hasLabels(Tags, labels);
}

function notShownYet(id: string): IaasError {
  return new IaasError('retry', `EC2 does not show the new instance ${id} yet`);
}
