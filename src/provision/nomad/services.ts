import type { ObservedService } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { HttpError } from '../http.js';
import type { ActionContext, ScaleRequest } from '../provisioner.js';
import { type Call, type NomadApi, unlessAbsent } from './api.js';
import { type Deployments, type HoldOn, resubmission, wholeJob } from './deployments.js';
import { ALL_POOLS, appOf, groupsOf, type NomadState } from './state.js';
import type { Units } from './units.js';

const CONFLICT = /enforcing job modify index|job .*not found/i;
const DEPLOYING = /blocked due to active deployment/i;

/** Each group of the jobs that may run in the pool. */
export function servicesIn(
  state: NomadState,
  pool: string,
  { units, mhzPerCore, holdOn }: { units: Units; mhzPerCore: number; holdOn: HoldOn },
): ObservedService[] {
  return groupsOf(state)
    .filter(({ job }) => [pool, ALL_POOLS].includes(job.NodePool || 'default'))
    .map(({ job, group }) => {
      const isOff = group.Scaling?.Enabled === false;
      return defined({
        name: appOf({ job, group }),
        replicas: job.Stop ? 0 : group.Count,
        unit: units.demandOf({ job, group }, mhzPerCore),
        version: String(job.JobModifyIndex),
        global: job.Type === 'service' ? undefined : true,
        held: job.Stop ? 'is stopped' : isOff ? 'has a scaling block with enabled = false' : holdOn(job),
        min: group.Scaling?.Min,
        max: group.Scaling?.Max,
      });
    });
}

export async function scaleGroup(
  state: NomadState,
  { service, replicas }: ScaleRequest,
  action: ActionContext,
  { api, deployments }: { api: NomadApi; deployments: Deployments },
): Promise<boolean> {
  const { signal } = action;
  const spec = groupsOf(state).find((each) => appOf(each) === service.name);
  if (!spec) return false;
  const { job, group } = spec;
  // An older Nomad takes no index with a count, so it is compared here too.
  const whole = await wholeJob(api, job, signal).catch(unlessAbsent);
  if (!whole || String(whole.JobModifyIndex) !== service.version) return false;

  async function send(call: Call): Promise<'done' | 'conflict' | 'deploying'> {
    await action.fence();
    try {
      await api.send(call, signal);
      return 'done';
    } catch (error) {
      if (error instanceof HttpError && DEPLOYING.test(error.message)) return 'deploying';
      if (error instanceof HttpError && CONFLICT.test(error.message)) return 'conflict';
      throw error;
    }
  }

  const { JobModifyIndex } = whole;
  const outcome = await send({
    path: `job/${encodeURIComponent(job.ID)}/scale`,
    query: { namespace: job.Namespace },
    body: { Count: replicas, Target: { Group: group.Name }, Message: 'scaled by poolscale', JobModifyIndex },
    needs: `namespace "${job.Namespace}" { capabilities = ["scale-job"] }`,
  });
  if (outcome !== 'deploying') return outcome === 'done';
  if (!(await deployments.maySupersede(whole, signal))) return false;
  const TaskGroups = whole.TaskGroups.map((each) => (each.Name === group.Name ? { ...each, Count: replicas } : each));
  return (await send(resubmission({ ...whole, TaskGroups }))) === 'done';
}
