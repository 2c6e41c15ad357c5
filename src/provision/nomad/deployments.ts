import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { z } from 'zod';
import { tolerate } from '../http.js';
import { type Call, type NomadApi, unlessAbsent } from './api.js';
import { jobRights } from './reader.js';
import { isLive, type Job, jobKey, listOf, type NomadState } from './state.js';

// Nomad makes a deployment for a change of count too, and its scaling call refuses another until the new allocations are
// healthy. With a machine to boot first that takes minutes. Submitting the job again is not refused, and takes over.

const ENDED = ['successful', 'failed', 'cancelled'];
const JOBS_AT_ONCE = 4;
const VERDICT_KEPT_MS = 60_000;
const SCALING =
  'is still starting the replicas of its last change of count; with the capability submit-job, poolscale need not wait for that';

const deploymentEntry = z.object({
  Namespace: z.string(),
  JobID: z.string(),
  JobCreateIndex: z.number(),
  CreateIndex: z.number(),
  Status: z.string(),
});

/** Every field is kept, to be sent back. */
const wholeJobReply = z.looseObject({
  ID: z.string(),
  Namespace: z.string(),
  JobModifyIndex: z.number(),
  TaskGroups: z.array(z.looseObject({ Name: z.string() })),
});
type WholeJob = z.output<typeof wholeJobReply>;
type JobRef = Pick<Job, 'ID' | 'Namespace' | 'JobModifyIndex'>;

const change = z.object({ Type: z.string(), Name: z.string().optional() });
const parts = { Fields: listOf(change), Objects: listOf(change) };
const versionsReply = z.object({
  Versions: listOf(z.object({ JobModifyIndex: z.number() })),
  /** The newest first. */
  Diffs: listOf(z.object({ ...parts, TaskGroups: listOf(change.extend({ ...parts, Tasks: listOf(change) })) })),
});

function jobCall({ ID, Namespace }: JobRef, below = '', query = {}): Call {
  const path = `job/${encodeURIComponent(ID)}${below}`;
  return { path, query: { namespace: Namespace, ...query }, needs: jobRights(Namespace) };
}

export function wholeJob(api: NomadApi, job: JobRef, signal: AbortSignal): Promise<WholeJob> {
  return api.read(jobCall(job), wholeJobReply, signal);
}

/** Submits a job, on condition that it has not changed since it was read. */
export function resubmission(job: WholeJob): Call {
  const needs = `namespace "${job.Namespace}" { capabilities = ["submit-job"] }`;
  return { ...jobCall(job), body: { Job: job, EnforceIndex: true, JobModifyIndex: job.JobModifyIndex }, needs };
}

/** Why a job's counts must stay, as a phrase. */
export type HoldOn = (job: Job) => string | undefined;

type Verdict = 'deploy' | 'must-wait' | 'may-supersede';

/** Tells which jobs must keep their counts for the sake of a deployment. */
export class Deployments {
  private readonly verdicts = new LRUCache<string, Verdict>({ max: 1000, ttl: VERDICT_KEPT_MS });

  constructor(private readonly api: NomadApi) {}

  async holds(state: NomadState, signal: AbortSignal): Promise<HoldOn> {
    const call = { path: 'deployments', query: { namespace: '*' }, needs: jobRights('*') };
    const { items } = await this.api.list(call, deploymentEntry, signal);
    const latest = new Map<Job, string>();
    for (const { Namespace, JobID, JobCreateIndex, Status } of items.sort((a, b) => a.CreateIndex - b.CreateIndex)) {
      const job = state.jobs.get(jobKey(Namespace, JobID));
      if (job?.CreateIndex === JobCreateIndex && job.Type === 'service') latest.set(job, Status);
    }
    const outdated = new Set(
      state.allocations.filter(isLive).flatMap(({ Namespace, JobID, JobVersion }) => {
        const job = state.jobs.get(jobKey(Namespace, JobID));
        return job && job.Version !== JobVersion ? job : [];
      }),
    );
    const holdOn = async (job: Job, status: string): Promise<string | undefined> => {
      // A new count is a new version, which would roll out what has failed once more.
      if (status === 'failed' && outdated.has(job)) return 'has a deployment that failed part of the way';
      if (ENDED.includes(status)) return undefined;
      if (status === 'paused') return 'has a deployment that is paused';
      const verdict = outdated.has(job) ? 'deploy' : await this.verdictOn(job, signal);
      return { deploy: 'is being deployed', 'must-wait': SCALING, 'may-supersede': undefined }[verdict];
    };
    const holds = new Map(
      await pLimit(JOBS_AT_ONCE).map(latest, async ([job, status]) => [job, await holdOn(job, status)] as const),
    );
    return (job) => holds.get(job);
  }

  /** Whether this version of the job only changed a count, and the token may submit another. */
  async maySupersede(job: JobRef, signal: AbortSignal): Promise<boolean> {
    return (await this.verdictOn(job, signal)) === 'may-supersede';
  }

  private async verdictOn(job: JobRef, signal: AbortSignal): Promise<Verdict> {
    const key = `${jobKey(job.Namespace, job.ID)}@${job.JobModifyIndex}`;
    const known = this.verdicts.get(key);
    if (known) return known;
    const verdict = (await this.judge(job, signal).catch(unlessAbsent)) ?? 'deploy';
    this.verdicts.set(key, verdict);
    return verdict;
  }

  private async judge(job: JobRef, signal: AbortSignal): Promise<Verdict> {
    const { api } = this;
    const { Versions, Diffs } = await api.read(jobCall(job, '/versions', { diffs: 'true' }), versionsReply, signal);
    const diff = Diffs[Versions.findIndex(({ JobModifyIndex }) => JobModifyIndex === job.JobModifyIndex)];
    if (!diff || !changesOnlyCounts(diff)) return 'deploy';
    // A dry run needs the same right as a submission.
    const dryRun = { ...jobCall(job, '/plan'), body: { Job: await wholeJob(api, job, signal) } };
    return (await api.send(dryRun, signal).catch(tolerate(403))) ? 'may-supersede' : 'must-wait';
  }
}

function changesOnlyCounts({ Fields, Objects, TaskGroups }: z.output<typeof versionsReply>['Diffs'][number]): boolean {
  const changes = [
    ...Fields,
    ...Objects,
    ...TaskGroups.flatMap((group) => [...group.Fields.filter(({ Name }) => Name !== 'Count'), ...group.Objects]),
    ...TaskGroups.flatMap(({ Tasks }) => Tasks),
  ];
  return changes.every(({ Type }) => Type === 'None');
}
