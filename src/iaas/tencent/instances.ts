import { isIPv4 } from 'node:net';
import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, ignore, ignoreKind, kindOf } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import { inChunks } from '../api.js';
import type { Confirm, CreateRequest } from '../driver.js';
import { hasLabels, splitChanges } from '../template.js';
import { type Api, blameTemplate, filter, kindOfFailure, PAGE_SIZE, type Reply } from './api.js';
import { parseTemplate } from './config.js';
import { controllerProviderId, instanceIdOf } from './ids.js';
import { type Catalogue, type Order, ordersOf, toTags } from './order.js';
import type { Instance } from './replies.js';

/** Tencent does not document its answer to a known token with other parameters. */
const TOKEN_USED = /Idempoten|ClientToken(?!\.TooLong)/;
const POLL_MS = { first: 250, longest: 4000 };
/** After this long the instance is handed over as it is, and the pool's deadline for joining takes over. */
const PATIENCE_MS = 120_000;
const MOST_FILTERS = 10;
const TAGS_PER_CALL = 10;
/** How long CVM may deny knowing an instance that it has sold. */
const LAG_MS = 300_000;

/** The rescue and migration states, and any that Tencent adds, count as running. */
const STATES: Record<string, CloudMachine['state']> = {
  PENDING: 'starting',
  STARTING: 'starting',
  STOPPING: 'stopped',
  STOPPED: 'stopped',
  SHUTDOWN: 'deleting',
  TERMINATING: 'deleting',
};

export const isPrepaid = ({ InstanceChargeType }: Instance): boolean => InstanceChargeType === 'PREPAID';
const failedToLaunch = ({ InstanceState }: Instance): boolean => InstanceState === 'LAUNCH_FAILED';

/** A failed launch, and a prepaid instance in the recycle bin, stay listed although neither is a machine. */
export function exists(instance: Instance): boolean {
  return !failedToLaunch(instance) && !(isPrepaid(instance) && instance.InstanceState === 'SHUTDOWN');
}

function labelsOf({ Tags }: Instance): Labels {
  return Object.fromEntries(Tags.map(({ Key, Value = '' }) => [Key, Value]));
}

export function toMachine(instance: Instance): CloudMachine {
  const { InstanceId: id, Placement } = instance;
  return {
    id,
    name: instance.InstanceName ?? id,
    state: STATES[instance.InstanceState] ?? 'running',
    addresses: { private: instance.PrivateIpAddresses[0], public: instance.PublicIpAddresses[0] },
    labels: labelsOf(instance),
    type: instance.InstanceType,
    zone: Placement?.Zone,
    providerId: Placement?.Zone && controllerProviderId(Placement.Zone, id),
    createdAt: instance.CreatedTime,
    protected: instance.DisableApiTermination,
  };
}

/** Buys, reads, tags and terminates CVM instances. */
export class Instances {
  /** What this process has lately bought, by id. */
  private readonly bought = new Map<string, { name: string; labels: Labels; at: number; seen: boolean }>();

  constructor(
    private readonly api: Api,
    private readonly catalogue: Catalogue,
  ) {}

  /** Buys at most one instance for a name. */
  async launch(request: CreateRequest, signal: AbortSignal): Promise<CloudMachine> {
    const { name, labels } = request;
    const orders = await ordersOf(request, parseTemplate(request.template), this.catalogue, signal);
    const id = await this.buyOnce(request, orders, signal);
    const instance = await this.untilLaunched(id, signal);
    if (instance && instance.Tags.length > 0 && !hasLabels(labelsOf(instance), labels)) {
      throw new IaasError('fatal', `instance ${id} was launched as ${name}, but is not this pool's`);
    }
    const now = this.api.clock.now();
    for (const [other, { at }] of this.bought) if (now - at >= LAG_MS) this.bought.delete(other);
    this.bought.set(id, { name, labels, at: now, seen: instance !== undefined });
    if (!instance) return { id, name, labels, state: 'starting', addresses: {}, type: request.template.type };
    if (failedToLaunch(instance)) throw await this.discard(instance, signal);
    const machine = toMachine(instance);
    if (machine.state === 'deleting') throw new IaasError('fatal', `instance ${id} was terminated as it launched`);
    return { ...machine, labels: { ...labels, ...machine.labels } };
  }

  async tagged(labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const tags = Object.entries(labels).map(([key, value]) => filter(`tag:${key}`, value));
    const query = tags.length > 0 ? { Filters: tags.slice(0, MOST_FILTERS) } : {};
    const found = await this.api.all('cvm:DescribeInstances', query, signal);
    return found.filter((instance) => exists(instance) && hasLabels(labelsOf(instance), labels));
  }

  /** With no id there is no request, as an empty list would mean every instance. */
  async withIds(ids: string[], signal: AbortSignal): Promise<Instance[]> {
    const found: Instance[] = [];
    for (const InstanceIds of inChunks(ids, PAGE_SIZE)) {
      found.push(...(await this.api.all('cvm:DescribeInstances', { InstanceIds }, signal)));
    }
    for (const [id, purchase] of this.bought) purchase.seen ||= found.some(({ InstanceId }) => InstanceId === id);
    return found.filter(({ InstanceId }) => ids.includes(InstanceId));
  }

  /** Asks by name and not by tag, because the index of tags lags. What this process bought is also asked for by id. */
  async named(name: string, labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const ids = [...this.bought].flatMap(([id, one]) => (one.name === name && hasLabels(one.labels, labels) ? id : []));
    const listed = await this.api.all('cvm:DescribeInstances', { Filters: [filter('instance-name', name)] }, signal);
    const own = listed.filter((instance) => instance.InstanceName === name && hasLabels(labelsOf(instance), labels));
    const found = [...own, ...(await this.withIds(ids, signal))];
    return [...new Map(found.map((instance) => [instance.InstanceId, instance])).values()];
  }

  /** By id, provider id or private address. */
  async get(reference: string, signal: AbortSignal): Promise<Instance | undefined> {
    if (isIPv4(reference)) return this.at(reference, signal);
    const instance = await this.withId(instanceIdOf(reference), signal);
    return instance && exists(instance) ? instance : undefined;
  }

  /** One id a call, since one unknown id fails a batch. */
  async terminate(reference: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const id = instanceIdOf(reference);
    // A second call would take a prepaid instance out of the recycle bin, for good.
    let isRepeatable = true;
    const attempt = async (): Promise<void> => {
      const instance = await this.withId(id, signal);
      if (instance?.InstanceState === 'TERMINATING') return;
      if (instance && isPrepaid(instance) && instance.InstanceState === 'SHUTDOWN') return;
      if (instance?.DisableApiTermination) {
        throw new IaasError('fatal', `${id} has termination protection; turn that off first`);
      }
      await confirm?.();
      isRepeatable = !instance || !isPrepaid(instance);
      await this.api.once('cvm:TerminateInstances', { InstanceIds: [id] }, signal).catch(ignoreKind('gone'));
    };
    await this.api.retry(attempt, signal, { except: () => !isRepeatable });
  }

  /** CVM sets tags only at a launch. Later changes go through the Tag service, which needs the account's number. */
  async setLabels(machine: string, changes: Record<string, string | null>, signal: AbortSignal): Promise<void> {
    const id = instanceIdOf(machine);
    const { set, removed } = splitChanges(changes);
    const added = toTags(set);
    const { AccountId } = await this.api.retrying('sts:GetCallerIdentity', {}, signal);
    const ResourceList = [`qcs::cvm:${this.api.settings.region}:uin/${AccountId}:instance/${id}`];
    const requireDone = ({ FailedResources: [failure] }: Reply<'tag:TagResources'>): void => {
      if (failure) throw new IaasError('fatal', `Tencent left the tags of ${id}: ${failure.Code} (${failure.Message})`);
    };
    for (const some of inChunks(added, TAGS_PER_CALL)) {
      const Tags = some.map(({ Key, Value }) => ({ TagKey: Key, TagValue: Value }));
      requireDone(await this.api.retrying('tag:TagResources', { ResourceList, Tags }, signal));
    }
    for (const TagKeys of inChunks(removed, TAGS_PER_CALL)) {
      requireDone(await this.api.retrying('tag:UnTagResources', { ResourceList, TagKeys }, signal));
    }
  }

  /** The id of the instance for this name. The token alone would not do: Tencent does not say how long it keeps one. */
  private async buyOnce(
    { name, labels }: Pick<CreateRequest, 'name' | 'labels'>,
    [order = {}, ...others]: Order[],
    signal: AbortSignal,
  ): Promise<string> {
    const earlier = async (): Promise<string | undefined> => (await this.named(name, labels, signal))[0]?.InstanceId;
    const found = await earlier();
    if (found) return found;
    const buying = this.api.once('cvm:RunInstances', order, signal);
    try {
      const reply = await buying.catch(ignore(TOKEN_USED)).catch(blameTemplate);
      if (reply) return reply.InstanceIdSet[0];
    } catch (error) {
      if (kindOf(error) !== 'capacity' || others.length === 0) throw error;
      return this.buyOnce({ name, labels }, others, signal);
    }
    return this.api.retry(async () => {
      const id = await earlier();
      if (!id) throw new IaasError('retry', `Tencent has launched ${name} already, and does not show it yet`);
      return id;
    }, signal);
  }

  /** An id proves no launch: the instance shows late, its address later, and it may yet fail. */
  private async untilLaunched(id: string, signal: AbortSignal): Promise<Instance | undefined> {
    const { clock } = this.api;
    const giveUpAt = clock.now() + PATIENCE_MS;
    let instance: Instance | undefined;
    for (let pauseMs = POLL_MS.first; clock.now() < giveUpAt; pauseMs = Math.min(2 * pauseMs, POLL_MS.longest)) {
      // The instance is bought, so a failed read must not cost the caller its id.
      const read = await this.withIds([id], signal).catch(ignoreKind());
      if (!read) break;
      instance = read[0] ?? instance;
      const lacksAddress = instance?.InstanceState === 'RUNNING' && instance.PrivateIpAddresses.length === 0;
      if (instance && instance.InstanceState !== 'PENDING' && !lacksAddress) break;
      await clock.sleep(pauseMs, signal);
    }
    return instance;
  }

  private async discard({ InstanceId, LatestOperationErrorMsg }: Instance, signal: AbortSignal): Promise<IaasError> {
    await this.terminate(InstanceId, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      this.api.log.warn(`The failed instance ${InstanceId} stays listed: ${messageOf(error)}`);
    });
    const reason = LatestOperationErrorMsg ?? 'no reason given';
    // The order was valid, so short of a quota another type or zone is worth a try. The same token is not.
    const kind = kindOfFailure([], reason) === 'quota' ? 'quota' : 'capacity';
    return new IaasError(kind, `Tencent failed to launch ${InstanceId}: ${reason}`);
  }

  private async withId(id: string, signal: AbortSignal): Promise<Instance | undefined> {
    const [instance] = await this.withIds([id], signal);
    const { at = -Infinity, seen } = this.bought.get(id) ?? {};
    if (instance || seen || this.api.clock.now() - at >= LAG_MS) return instance;
    throw new IaasError('retry', `Tencent does not show the new instance ${id} yet`);
  }

  private async at(address: string, signal: AbortSignal): Promise<Instance | undefined> {
    const { settings } = this.api;
    const inVpc = settings.vpcId ? [filter('vpc-id', settings.vpcId)] : [];
    const Filters = [filter('private-ip-address', address), ...inVpc];
    const found = await this.api.all('cvm:DescribeInstances', { Filters }, signal);
    const exact = found.filter((instance) => exists(instance) && instance.PrivateIpAddresses.includes(address));
    if (exact.length <= 1) return exact[0];
    const ids = exact.map(({ InstanceId }) => InstanceId).join(' and ');
    throw new IaasError('fatal', `${ids} share the address ${address}; use an id, or set ${settings.nameOf('vpcId')}`);
  }
}
