import type { Scaling } from '../../model/plan.js';
import type { ObservedService } from '../../model/snapshot.js';
import { messageOf } from '../../util/errors.js';
import { asKey, scaleSubject } from '../pool-store.js';
import type { Reading } from '../read/reading.js';
import type { Decision } from './decision.js';
import { scaling } from './from-plan.js';
import type { Job } from './job.js';

/** Sets replica counts. Each service succeeds or fails by itself. */
export function scaleDecision({ plan, snapshot }: Reading): Decision | undefined {
  const scale = plan?.scale ?? [];
  if (!plan || scale.length === 0) return undefined;
  const services = new Map(snapshot?.services?.map((service) => [service.name, service]));
  const work = async (job: Job): Promise<void> => {
    await job.limit.map(scale, (change) => setCount(job, services.get(change.service) as ObservedService, change));
  };
  return { ...scaling('scale', plan, { scale }), work };
}

async function setCount(job: Job, service: ObservedService, { from, to }: Scaling): Promise<void> {
  const { name } = service;
  const { pool } = job.record;
  job.subjects.add(name);
  try {
    job.signal.throwIfAborted();
    // First, so that the change is not taken for someone else's if the reply is lost.
    await job.context.pools.apply([{ pool, update: { $set: { [`services.${asKey(name)}.asked`]: to } } }]);
    const { provisioner } = job.provisionerOf();
    const isSet = await provisioner.scale?.({ pool, service, replicas: to }, job.actionContext(job.signal));
    if (isSet) {
      await job.event.step(`${name}: replicas set from ${from} to ${to}`);
      return await job.backoffs.reset(({ action, scope }) => action === 'scale' && scope?.service === name);
    }
    // No failure, but a service that is changed all the time must not make an event of every pass.
    const cause = 'it was changed by someone else after it was read';
    await job.event.step(`${name}: left at its count, since ${cause}`);
    await job.backoffs.raise(scaleSubject(name), cause);
  } catch (error) {
    job.checkHolding();
    await job.backoffs.raise(scaleSubject(name), messageOf(error));
    await job.fail(name, messageOf(error));
  }
}
