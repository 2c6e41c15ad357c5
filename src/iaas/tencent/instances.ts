import { isIPv4 } from 'node:net';
import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, kindOf } from '../../plugin/errors.js';
import type { Confirm } from '../driver.js';
import { hasLabels } from '../template.js';
import { type Api, filter, inChunks } from './api.js';
import { controllerProviderId, instanceIdOf } from './ids.js';
import type { Instance } from './replies.js';

const MOST_FILTERS = 10;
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
export const failedToLaunch = ({ InstanceState }: Instance): boolean => InstanceState === 'LAUNCH_FAILED';

/** A failed launch, and a prepaid instance in the recycle bin, stay listed although neither is a machine. */
export function exists(instance: Instance): boolean {
  return !failedToLaunch(instance) && !(isPrepaid(instance) && instance.InstanceState === 'SHUTDOWN');
}

export function labelsOf({ Tags }: Instance): Labels {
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

/** Reads and terminates CVM instances. */
export class Instances {
  /** What this process has lately bought, by id. */
  private readonly bought = new Map<string, { name: string; labels: Labels; at: number; seen: boolean }>();

  constructor(private readonly api: Api) {}

  noteBought(id: string, name: string, labels: Labels, seen: boolean): void {
    const now = this.api.context.clock.now();
    for (const [other, { at }] of this.bought) if (now - at >= LAG_MS) this.bought.delete(other);
    this.bought.set(id, { name, labels, at: now, seen });
  }

  async tagged(labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const tags = Object.entries(labels).map(([key, value]) => filter(`tag:${key}`, value));
    const found = await this.read(tags.length > 0 ? { Filters: tags.slice(0, MOST_FILTERS) } : {}, signal);
    return found.filter((instance) => exists(instance) && hasLabels(labelsOf(instance), labels));
  }

  /** With no id there is no request, as an empty list would mean every instance. */
  async withIds(ids: string[], signal: AbortSignal): Promise<Instance[]> {
    const found: Instance[] = [];
    for (const InstanceIds of inChunks(ids)) found.push(...(await this.read({ InstanceIds }, signal)));
    return found.filter(({ InstanceId }) => ids.includes(InstanceId));
  }

  /** Asks by name and not by tag, because the index of tags lags. What this process bought is also asked for by id. */
  async named(name: string, labels: Labels, signal: AbortSignal): Promise<Instance[]> {
    const ids = [...this.bought].flatMap(([id, one]) => (one.name === name && hasLabels(one.labels, labels) ? id : []));
    const found = [
      ...(await this.read({ Filters: [filter('instance-name', name)] }, signal)).filter(
        (instance) => instance.InstanceName === name && hasLabels(labelsOf(instance), labels),
      ),
      ...(await this.withIds(ids, signal)),
    ];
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
    const attempt = async (): Promise<IaasError | undefined> => {
      const instance = await this.withId(id, signal);
      if (instance?.InstanceState === 'TERMINATING') return undefined;
      // A second call would take a prepaid instance out of the recycle bin, for good.
      const onlyOnce = instance !== undefined && isPrepaid(instance);
      if (onlyOnce && instance.InstanceState === 'SHUTDOWN') return undefined;
      if (instance?.DisableApiTermination) {
        throw new IaasError('fatal', `${id} has termination protection; turn that off first`);
      }
      await confirm?.();
      try {
        await this.api.once('cvm:TerminateInstances', { InstanceIds: [id] }, signal);
      } catch (error) {
        if (onlyOnce && error instanceof IaasError && error.kind === 'retry') return error;
        if (kindOf(error) !== 'gone') throw error;
      }
      return undefined;
    };
    const unrepeatable = await this.api.retry(attempt, signal);
    if (unrepeatable) throw unrepeatable;
  }

  private async withId(id: string, signal: AbortSignal): Promise<Instance | undefined> {
    const [instance] = await this.withIds([id], signal);
    const { at = -Infinity, seen } = this.bought.get(id) ?? {};
    if (instance || seen || this.api.context.clock.now() - at >= LAG_MS) return instance;
    throw new IaasError('retry', `Tencent does not show the new instance ${id} yet`);
  }

  private async at(address: string, signal: AbortSignal): Promise<Instance | undefined> {
    const { settings } = this.api;
    const inVpc = settings.vpcId ? [filter('vpc-id', settings.vpcId)] : [];
    const found = await this.read({ Filters: [filter('private-ip-address', address), ...inVpc] }, signal);
    const exact = found.filter((instance) => exists(instance) && instance.PrivateIpAddresses.includes(address));
    if (exact.length <= 1) return exact[0];
    const ids = exact.map(({ InstanceId }) => InstanceId).join(' and ');
    throw new IaasError('fatal', `${ids} share the address ${address}; use an id, or set ${settings.nameOf('vpcId')}`);
  }

  private async read(
    query: { InstanceIds?: string[]; Filters?: ReturnType<typeof filter>[] },
    signal: AbortSignal,
  ): Promise<Instance[]> {
    const found = await this.api.all('cvm:DescribeInstances', query, signal);
    for (const { InstanceId } of query.InstanceIds ? found : []) {
      const purchase = this.bought.get(InstanceId);
      if (purchase) purchase.seen = true;
    }
    return found;
  }
}
