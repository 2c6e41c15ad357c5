import type { Filter } from '@aws-sdk/client-ec2';
import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { hasCode, IaasError, ignore, ignoreKind } from '../../plugin/errors.js';
import { inChunks } from '../api.js';
import type { Confirm, CreateRequest } from '../driver.js';
import { hasLabels, splitChanges } from '../template.js';
import { type Api, kindOfCode } from './api.js';
import { parseTemplate } from './config.js';
import { clientTokenOf, type Lookups, orderOf, toTags } from './order.js';
import type { Instance } from './replies.js';

const PAGE_SIZE = 1000;
const MOST_FILTER_VALUES = 200;
/** How long EC2 may deny knowing an instance that it has launched. */
const LAG_MS = 300_000;
const NOT_FOUND = /^InvalidInstanceID\.NotFound$/;
const FIRST_POLL_MS = 500;
const LONGEST_POLL_MS = 5000;
/** One that is still pending then is handed over as it is, and has until the pool's deadline to join. */
const START_MS = 120_000;

const STATES: Record<string, CloudMachine['state']> = {
  pending: 'starting',
  running: 'running',
  stopping: 'stopped',
  stopped: 'stopped',
  'shutting-down': 'deleting',
};

export const isTerminated = ({ State }: Instance): boolean => State.Name === 'terminated';

/** Matches these values as they are, although EC2 reads `*` and `?` as wildcards. */
export function filter(Name: string, ...values: string[]): Filter {
  return { Name, Values: values.map((value) => value.replace(/[\\*?]/g, '\\$&')) };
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

/** Launches, reads, tags and terminates instances. */
export class Instances {
  /** When this process launched each of its recent instances. */
  private readonly launched = new Map<string, number>();

  constructor(
    private readonly api: Api,
    private readonly lookups: Lookups,
  ) {}

  /** Launches at most one instance for a name. */
  async launch(request: CreateRequest, signal: AbortSignal): Promise<Instance> {
    // The token alone would not do: it holds within one zone, and the template's may have changed since a first try.
    const [earlier] = await this.find(request.name, request.labels, signal);
    const instance = earlier ?? (await this.run(request, signal));
    for (const id of this.launched.keys()) if (!this.mayLag(id)) this.launched.delete(id);
    this.launched.set(instance.InstanceId, this.api.clock.now());
    const started = await this.untilStarted(instance, signal);
    if (['shutting-down', 'terminated'].includes(started.State.Name)) throw deathOf(started);
    return { ...started, Tags: { ...request.labels, Name: request.name, ...started.Tags } };
  }

  async tagged(labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const tags = Object.entries(labels).map(([key, value]) => filter(`tag:${key}`, value));
    const found = await this.matching([...tags, filter('instance-state-name', ...Object.keys(STATES))], signal);
    return found.filter((instance) => hasLabels(instance.Tags, labels) && !isTerminated(instance));
  }

  /** Terminated ones too. A filter is used because one unknown id fails a call by `InstanceIds`. */
  async withIds(ids: string[], signal: AbortSignal): Promise<Instance[]> {
    const found: Instance[] = [];
    for (const some of inChunks(ids, MOST_FILTER_VALUES)) {
      found.push(...(await this.matching([filter('instance-id', ...some)], signal)));
    }
    return found.filter(({ InstanceId }) => ids.includes(InstanceId));
  }

  /** What a launch under this name has made, in any state and zone. It may show before the instance's tags do. */
  private async launchedAs(name: string, signal: AbortSignal): Promise<Instance[]> {
    const Filters = [filter('client-token', clientTokenOf(name))];
    const page = await this.api.ifServed('ec2:DescribeInstances', { Filters }, signal);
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
    if (machine.state === 'deleting') return machine;
    const input = { InstanceId: id, Attribute: 'disableApiTermination' } as const;
    const reply = await this.api.ifServed('ec2:DescribeInstanceAttribute', input, signal).catch(ignore(NOT_FOUND));
    return { ...machine, protected: reply?.DisableApiTermination.Value };
  }

  /** One id a call: a batch fails as a whole. */
  async terminate(id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const attempt = async (): Promise<void> => {
      try {
        await this.api.once('ec2:TerminateInstances', { InstanceIds: [id] }, signal);
      } catch (error) {
        if (hasCode(error, /^OperationNotPermitted$/)) error.message += '; turn its termination protection off first';
        if (!hasCode(error, NOT_FOUND)) throw error;
        if (this.mayLag(id)) throw notShownYet(id);
      }
    };
    await this.api.retry(attempt, signal, { confirm });
  }

  async setLabels(id: string, changes: Record<string, string | null>, signal: AbortSignal): Promise<void> {
    const { set, removed } = splitChanges(changes);
    const [added, keys] = [toTags(set), removed.map((Key) => ({ Key }))];
    if (added.length > 0) await this.api.retrying('ec2:CreateTags', { Resources: [id], Tags: added }, signal);
    // With an empty list it would delete every tag.
    if (keys.length > 0) await this.api.retrying('ec2:DeleteTags', { Resources: [id], Tags: keys }, signal);
  }

  async readConsole(InstanceId: string, signal: AbortSignal): Promise<string> {
    const read = async (Latest: boolean): Promise<string> =>
      (await this.api.once('ec2:GetConsoleOutput', { InstanceId, Latest }, signal)).Output;
    // Only Nitro instances have the latest output. The others' is some minutes old.
    const output = (await read(true).catch(ignore('UnsupportedOperation'))) ?? (await read(false));
    const text = Buffer.from(output, 'base64').toString();
    const own = [...text.matchAll(/cloud-init\[\d+\]: (.*)/g)].map(([, line]) => line);
    return own.length > 0 ? own.join('\n') : text;
  }

  private async run(request: CreateRequest, signal: AbortSignal): Promise<Instance> {
    const { name, labels, template } = request;
    const order = await orderOf(request, parseTemplate(template), this.lookups, signal);
    const reply = await this.api.once('ec2:RunInstances', order, signal).catch(ignore('IdempotentParameterMismatch'));
    if (reply) return reply.Instances[0];
    // An earlier call with other user data has made the instance, which may not show yet.
    return this.api.retry(async () => {
      const [instance] = await this.launchedAs(name, signal);
      if (!instance) throw new IaasError('retry', `EC2 has launched ${name} already, and does not show it yet`);
      if (mayHaveLabels(instance, labels)) return instance;
      throw new IaasError('fatal', `instance ${instance.InstanceId} was launched as ${name}, but is not this pool's`);
    }, signal);
  }

  /** A shortage of capacity or of volumes may show only when the pending instance dies. */
  private async untilStarted(launched: Instance, signal: AbortSignal): Promise<Instance> {
    const { clock } = this.api;
    const deadline = clock.now() + START_MS;
    let instance = launched;
    for (let waitMs = FIRST_POLL_MS; instance.State.Name === 'pending' && clock.now() < deadline; waitMs *= 2) {
      await clock.sleep(Math.min(waitMs, LONGEST_POLL_MS), signal);
      // The instance exists, and its id is worth more to the caller than a read's error.
      const read = await this.withIds([launched.InstanceId], signal).catch(ignoreKind());
      if (!read) break;
      instance = read[0] ?? launched;
    }
    return instance;
  }

  private async matching(Filters: Filter[], signal: AbortSignal): Promise<Instance[]> {
    const found = await this.api.all('ec2:DescribeInstances', { Filters, MaxResults: PAGE_SIZE }, signal);
    return [...new Map(found.map((instance) => [instance.InstanceId, instance])).values()];
  }

  private mayLag(id: string): boolean {
    return this.api.clock.now() - (this.launched.get(id) ?? -Infinity) < LAG_MS;
  }
}

/** A new instance may show before its tags do. */
function mayHaveLabels({ Tags }: Instance, labels: Labels): boolean {
  return Object.keys(Tags).length === 0 || hasLabels(Tags, labels);
}

function notShownYet(id: string): IaasError {
  return new IaasError('retry', `EC2 does not show the new instance ${id} yet`);
}

function deathOf({ InstanceId, StateReason }: Instance): IaasError {
  const { Code = '', Message = 'no reason given' } = StateReason ?? {};
  const kind = kindOfCode(Code.replace(/^(Server|Client)\./, ''));
  // Trying again is no use, because the same token would give the same dead instance.
  const final = kind === 'quota' ? kind : Code.startsWith('Server.') ? 'capacity' : 'fatal';
  return new IaasError(final, `EC2 ended instance ${InstanceId} before it could be used: ${Message}`);
}
