import type { CloudMachine } from '../../model/machine.js';
import { hasCode, IaasError, kindOf } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import type { CreateRequest } from '../driver.js';
import { hasLabels } from '../template.js';
import type { Api } from './api.js';
import type { Catalogue } from './catalogue.js';
import { kindOfFailure, pointAtTemplate } from './errors.js';
import { failedToLaunch, type Instances, labelsOf, toMachine } from './instances.js';
import { type Order, orderOf } from './order.js';
import type { Instance } from './replies.js';
import { parseTemplate } from './template.js';

/** Tencent does not document its answer to a known token with other parameters. */
const TOKEN_USED = /Idempoten|ClientToken(?!\.TooLong)/;
const POLL_MS = { first: 250, longest: 4000 };
/** After this long the instance is handed over as it is, and the pool's deadline for joining takes over. */
const PATIENCE_MS = 120_000;

/** Buys at most one instance for a name. */
export class Launcher {
  constructor(
    private readonly api: Api,
    private readonly instances: Instances,
    private readonly catalogue: Catalogue,
  ) {}

  async launch(request: CreateRequest, signal: AbortSignal): Promise<CloudMachine> {
    const { name, labels } = request;
    const order = await orderOf(request, parseTemplate(request.template), this.catalogue, signal);
    // The token alone would not do: Tencent does not say how long it keeps one.
    const id = (await this.earlier(request, signal)) ?? (await this.buy(request, order, signal));
    const instance = await this.untilLaunched(id, signal);
    if (instance && instance.Tags.length > 0 && !hasLabels(labelsOf(instance), labels)) {
      throw new IaasError('fatal', `instance ${id} was launched as ${name}, but is not this pool's`);
    }
    this.instances.noteBought(id, name, labels, instance !== undefined);
    if (!instance) return { id, name, labels, state: 'starting', addresses: {}, type: order.InstanceType };
    if (failedToLaunch(instance)) throw await this.discard(instance, signal);
    const machine = toMachine(instance);
    if (machine.state === 'deleting') throw new IaasError('fatal', `instance ${id} was terminated as it launched`);
    return { ...machine, labels: { ...labels, ...machine.labels } };
  }

  private async earlier({ name, labels }: CreateRequest, signal: AbortSignal): Promise<string | undefined> {
    return (await this.instances.named(name, labels, signal))[0]?.InstanceId;
  }

  private async buy(request: CreateRequest, order: Order, signal: AbortSignal): Promise<string> {
    try {
      return (await this.api.once('cvm:RunInstances', order, signal)).InstanceIdSet[0];
    } catch (error) {
      if (!hasCode(error, TOKEN_USED)) return pointAtTemplate(error);
    }
    return this.api.retry(async () => {
      const id = await this.earlier(request, signal);
      if (!id) throw new IaasError('retry', `Tencent has launched ${request.name} already, and does not show it yet`);
      return id;
    }, signal);
  }

  /** An id proves no launch: the instance shows late, its address later, and it may yet fail. */
  private async untilLaunched(id: string, signal: AbortSignal): Promise<Instance | undefined> {
    const { clock } = this.api.context;
    const giveUpAt = clock.now() + PATIENCE_MS;
    let instance: Instance | undefined;
    for (let pauseMs = POLL_MS.first; clock.now() < giveUpAt; pauseMs = Math.min(2 * pauseMs, POLL_MS.longest)) {
      // The instance is bought, so a failed read must not cost the caller its id.
      const read = await this.instances.withIds([id], signal).catch((error: unknown) => {
        if (!kindOf(error)) throw error;
      });
      if (!read) break;
      instance = read[0] ?? instance;
      const lacksAddress = instance?.InstanceState === 'RUNNING' && instance.PrivateIpAddresses.length === 0;
      if (instance && instance.InstanceState !== 'PENDING' && !lacksAddress) break;
      await clock.sleep(pauseMs, signal);
    }
    return instance;
  }

  private async discard({ InstanceId, LatestOperationErrorMsg }: Instance, signal: AbortSignal): Promise<IaasError> {
    await this.instances.terminate(InstanceId, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      this.api.context.log.warn(`The failed instance ${InstanceId} stays listed: ${messageOf(error)}`);
    });
    const reason = LatestOperationErrorMsg ?? 'no reason given';
    // The order was valid, so short of a quota another type or zone is worth a try. The same token is not.
    const kind = kindOfFailure([], reason) === 'quota' ? 'quota' : 'capacity';
    return new IaasError(kind, `Tencent failed to launch ${InstanceId}: ${reason}`);
  }
}
