import type { ObservedService, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import type { ActionContext, ScaleRequest } from '../provisioner.js';
import type { Manager } from './manager.js';
import { isDaemon, wholeServiceReply } from './replies.js';
import type { Swarm } from './swarm.js';
import { needsOf } from './units.js';

/** By an update's state. Any change to a service, its count included, would set a paused update going again. */
const HOLDS: Record<string, string> = {
  updating: 'is being deployed',
  paused: 'has an update that failed and is paused',
  rollback_started: 'is being rolled back',
  rollback_paused: 'has a rollback that failed and is paused',
};

/** All but those that a constraint ties to another pool. */
export function servicesIn(swarm: Swarm, pool: string): ObservedService[] {
  return [...swarm.state.services.values()].flatMap((service) => {
    const { Name, Mode, TaskTemplate } = service.Spec;
    const where = swarm.whereaboutsOf(TaskTemplate);
    if ((where.pool ?? pool) !== pool) return [];
    return defined({
      name: Name,
      replicas: Mode.Replicated?.Replicas ?? 0,
      unit: needsOf({ Spec: TaskTemplate, ServiceID: service.ID }, service, where),
      version: String(service.Version.Index),
      global: Mode.Replicated ? undefined : true,
      held: HOLDS[service.UpdateStatus?.State ?? ''],
    });
  });
}

/** What each global service would take of a new node, which is known even while the pool has none. */
export function daemonsIn(swarm: Swarm): Unit[] {
  return [...swarm.state.services.values()].filter(isDaemon).map((service) => {
    const { ID, Spec } = service;
    const needs = needsOf({ Spec: Spec.TaskTemplate, ServiceID: ID }, service, swarm.whereaboutsOf(Spec.TaskTemplate));
    return { id: ID, ...needs, daemon: true };
  });
}

/** An index is the swarm's own, so a service that was made again under the same name has another. */
export async function scaleService(
  manager: Manager,
  { service: { name, version }, replicas }: ScaleRequest,
  action: ActionContext,
): Promise<boolean> {
  const whole = await manager.service(name, wholeServiceReply, action.signal);
  if (!whole || String(whole.Version.Index) !== version) return false;
  if (!whole.Spec.Mode.Replicated) throw new Error(`${name} is not a replicated service, so it has no count to set`);
  const Spec = { ...whole.Spec, Mode: { Replicated: { Replicas: replicas } } };
  await action.fence();
  return manager.updateUnlessChanged(whole, Spec, action.signal);
}
