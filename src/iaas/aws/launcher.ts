import { hasCode, IaasError, kindOf } from '../../plugin/errors.js';
import { withRetry } from '../../plugin/retry.js';
import type { Clock } from '../../util/clock.js';
import type { CreateRequest } from '../driver.js';
import type { Api } from './api.js';
import { kindOfCode } from './errors.js';
import { type Instances, mayHaveLabels } from './instances.js';
import type { Orders } from './order.js';
import { type Instance, launchReply } from './replies.js';
import { parseTemplate } from './template.js';

const FIRST_POLL_MS = 500;
const LONGEST_POLL_MS = 5000;
/** One that is still pending then is handed over as it is, and has until the pool's deadline to join. */
const START_MS = 120_000;

function deathOf({ InstanceId, StateReason }: Instance): IaasError {
  const { Code = '', Message = 'no reason given' } = StateReason ?? {};
  const kind = kindOfCode(Code.replace(/^(Server|Client)\./, ''));
  // Trying again is no use, because the same token would give the same dead instance.
  const final = kind === 'quota' ? kind : Code.startsWith('Server.') ? 'capacity' : 'fatal';
  return new IaasError(final, `EC2 ended instance ${InstanceId} before it could be used: ${Message}`);
}

/** Launches at most one instance for a name. */
export class Launcher {
  constructor(
    private readonly api: Api,
    private readonly instances: Instances,
    private readonly orders: Orders,
    private readonly clock: Clock,
  ) {}

  async launch(request: CreateRequest, signal: AbortSignal): Promise<Instance> {
    // The token alone would not do: it holds within one zone, and the template's may have changed since a first try.
    const [earlier] = await this.instances.find(request.name, request.labels, signal);
    const instance = earlier ?? (await this.run(request, signal));
    this.instances.expect(instance.InstanceId);
    const started = await this.untilStarted(instance, signal);
    if (['shutting-down', 'terminated'].includes(started.State.Name)) throw deathOf(started);
    return { ...started, Tags: { ...request.labels, Name: request.name, ...started.Tags } };
  }

  private async run(request: CreateRequest, signal: AbortSignal): Promise<Instance> {
    const order = await this.orders.resolve(request, parseTemplate(request.template), signal);
    try {
      return (await this.api.ec2.once(['RunInstances', order, launchReply], signal)).Instances[0];
    } catch (error) {
      if (!hasCode(error, /^IdempotentParameterMismatch$/)) throw error;
      return withRetry(() => this.firstLaunch(request, signal), { clock: this.clock, signal });
    }
  }

  /** An earlier call with other user data has made the instance, which may not show yet. */
  private async firstLaunch({ name, labels }: CreateRequest, signal: AbortSignal): Promise<Instance> {
    const [instance] = await this.instances.launchedAs(name, signal);
    if (!instance) throw new IaasError('retry', `EC2 has launched ${name} already, and does not show it yet`);
    if (mayHaveLabels(instance, labels)) return instance;
    throw new IaasError('fatal', `instance ${instance.InstanceId} was launched as ${name}, but is not this pool's`);
  }

  /** A shortage of capacity or of volumes may show only when the pending instance dies. */
  private async untilStarted(launched: Instance, signal: AbortSignal): Promise<Instance> {
    const deadline = this.clock.now() + START_MS;
    let instance = launched;
    for (let waitMs = FIRST_POLL_MS; instance.State.Name === 'pending' && this.clock.now() < deadline; waitMs *= 2) {
      await this.clock.sleep(Math.min(waitMs, LONGEST_POLL_MS), signal);
      try {
        [instance = launched] = await this.instances.withIds([launched.InstanceId], signal);
      } catch (error) {
        // The instance exists, and its id is worth more to the caller than this error.
        if (kindOf(error)) break;
        throw error;
      }
    }
    return instance;
  }
}
