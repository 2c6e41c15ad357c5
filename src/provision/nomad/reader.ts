import { z } from 'zod';
import type { Clock } from '../../util/clock.js';
import { remember } from '../../util/collections.js';
import { Details } from '../details.js';
import { tolerate } from '../http.js';
import type { ClusterSource } from '../scheduler/cache.js';
import { type Call, type ListIndex, type NomadApi, unlessAbsent } from './api.js';
import { causeOf } from './causes.js';
import {
  type Allocation,
  allocationEntry,
  type Evaluation,
  evaluationEntry,
  hostOf,
  type Job,
  JOB_REPLIES,
  jobEntry,
  type JobEntry,
  jobKey,
  membersReply,
  named,
  nodeEntry,
  type NodeEntry,
  nodeReply,
  type NomadNode,
  type NomadState,
  type Placed,
  policyReply,
  type Queue,
  waitingIn,
} from './state.js';

/** Far more than one pass rents for. It keeps a mistyped count from filling the memory. */
const LONGEST_QUEUE = 10_000;

const SHORTEST_REST_MS = 200;
const WAIT_MS = 5000;
/** Only a rule for every namespace covers this one, which need not exist. */
const UNLISTED = 'poolscale-any-namespace';

export const NODE_RIGHTS = 'node { policy = "write" }';
export const jobRights = (namespace: string): string =>
  `namespace "${namespace}" { capabilities = ["list-jobs", "read-job"] }`;

const needs = jobRights('*');
const NODES: Call = { path: 'nodes', needs: NODE_RIGHTS };
const ALLOCATIONS: Call = { path: 'allocations', query: { namespace: '*', task_states: 'false' }, needs };
const JOBS: Call = { path: 'jobs', query: { namespace: '*' }, needs };
const BLOCKED: Call = { path: 'evaluations', query: { namespace: '*', status: 'blocked' }, needs };
const POOLS: Call = { path: 'node/pools', needs: 'node_pool "*" { policy = "read" }' };

interface Listing extends NomadState {
  /** The lists that it was made from, each with its index at the time. */
  indexes: ListIndex[];
}

/** Reads a cluster in full. Lists lack a node's attributes and a job's groups. */
export class Reader {
  private readonly nodes = new Details<NodeEntry, NomadNode>(({ ID, ModifyIndex }) => `${ID}@${ModifyIndex}`);
  private readonly jobs = new Details<JobEntry, Job>((job) => `${jobKey(job.Namespace, job.ID)}@${job.JobModifyIndex}`);
  private readonly earlierJobs = new Details<Allocation, Job>(({ ID, JobVersion }) => `${ID}@${JobVersion}`);

  constructor(private readonly api: NomadApi) {}

  /** Nodes come before allocations: a node that is seen closed then shows all that landed while it was open. */
  async state(signal: AbortSignal): Promise<Listing> {
    const { api } = this;
    const nodeList = await api.list(NODES, nodeEntry, signal);
    const nodes = await this.nodes.load(nodeList.items, ({ ID }) => this.node(ID, signal));
    const allocations = await api.list(ALLOCATIONS, allocationEntry, signal);
    const [entries, blocked, pools, peers, { Members }] = await Promise.all([
      api.list(JOBS, jobEntry, signal),
      api.list(BLOCKED, evaluationEntry, signal),
      api.list(POOLS, named, signal),
      api.read({ path: 'status/peers' }, z.array(z.string()), signal),
      api.read({ path: 'agent/members', needs: NODE_RIGHTS }, membersReply, signal),
      requireFullView(api, signal),
    ]);
    const jobs = await this.latestJobs(entries.items, [...allocations.items, ...blocked.items], signal);
    return {
      nodes: [...nodes.values()].sort((a, b) => a.CreateIndex - b.CreateIndex),
      allocations: await this.withSpecs(allocations.items, jobs, signal),
      jobs,
      queues: queuesOf(entries.items, blocked.items, jobs),
      pools: pools.items.map(({ Name }) => Name),
      servers: peers.map(hostOf),
      recentServers: Members.flatMap(({ Addr, Tags }) => [Addr, Tags.rpc_addr ?? Addr]),
      indexes: [nodeList, allocations, entries, blocked, pools].map(({ call, index }) => ({ call, index })),
    };
  }

  node(id: string, signal: AbortSignal): Promise<NomadNode | undefined> {
    const call = { path: `node/${encodeURIComponent(id)}`, needs: NODE_RIGHTS };
    return this.api.read(call, nodeReply, signal).catch(unlessAbsent);
  }

  /** A job by its own id, or the copy that an allocation holds. */
  private job(
    kind: keyof typeof JOB_REPLIES,
    of: JobEntry | Allocation,
    signal: AbortSignal,
  ): Promise<Job | undefined> {
    const call = { path: `${kind}/${encodeURIComponent(of.ID)}`, query: { namespace: of.Namespace }, needs };
    return this.api.read(call, JOB_REPLIES[kind], signal).catch(unlessAbsent);
  }

  private async latestJobs(entries: JobEntry[], users: OfJob[], signal: AbortSignal): Promise<Map<string, Job>> {
    const inUse = new Set(users.map(keyOfJobOf));
    const wanted = entries.filter(
      ({ ID, Namespace, Type }) => ['service', 'system'].includes(Type) || inUse.has(jobKey(Namespace, ID)),
    );
    const jobs = await this.jobs.load(wanted, (entry) => this.job('job', entry, signal));
    return new Map([...jobs.values()].map((job) => [jobKey(job.Namespace, job.ID), job]));
  }

  /** An allocation holds a copy of its job, which is the only one left once that has been purged or often changed. */
  private async withSpecs(allocations: Allocation[], jobs: Map<string, Job>, signal: AbortSignal): Promise<Placed[]> {
    const latestFor = (allocation: Allocation): Job | undefined => {
      const job = jobs.get(keyOfJobOf(allocation));
      // A job that is purged and run again counts its versions afresh.
      return job?.Version === allocation.JobVersion && job.CreateIndex < allocation.CreateIndex ? job : undefined;
    };
    const outdated = allocations.filter((allocation) => !latestFor(allocation));
    const copies = await this.earlierJobs.load(outdated, (entry) => this.job('allocation', entry, signal));
    return allocations.flatMap((allocation) => {
      const job = latestFor(allocation) ?? copies.get(this.earlierJobs.keyOf(allocation));
      if (!job) return [];
      const group = job.TaskGroups.find(({ Name }) => Name === allocation.TaskGroup);
      if (!group) throw new Error(`allocation ${allocation.ID} is of a group that its job ${job.ID} lacks`);
      return [{ ...allocation, job, group }];
    });
  }
}

type OfJob = Pick<Allocation, 'Namespace' | 'JobID'>;

function keyOfJobOf({ Namespace, JobID }: OfJob): string {
  return jobKey(Namespace, JobID);
}

/** A blocked evaluation shows that Nomad has tried and found no node, and the job's summary has the number. */
function queuesOf(entries: JobEntry[], evaluations: Evaluation[], jobs: Map<string, Job>): Queue[] {
  const blocked = new Map<string, Evaluation>();
  for (const evaluation of evaluations) {
    // No node helps a job that is over its quota.
    if (evaluation.Status !== 'blocked' || evaluation.QuotaLimitReached) continue;
    remember(blocked, keyOfJobOf(evaluation), () => evaluation);
  }
  return entries.flatMap(({ Namespace, ID, JobSummary }) => {
    const job = jobs.get(jobKey(Namespace, ID));
    const evaluation = blocked.get(jobKey(Namespace, ID));
    if (!job || !evaluation || job.Stop || !['service', 'batch'].includes(job.Type)) return [];
    return job.TaskGroups.flatMap((group) => {
      const count = Math.min(JobSummary.Summary[group.Name]?.Queued ?? 0, group.Count, LONGEST_QUEUE);
      return count > 0 ? [{ job, group, count, because: causeOf(evaluation.FailedTGAllocs[group.Name]) }] : [];
    });
  });
}

/** Lists again whenever a blocking query tells of a change. One that times out shows that the listing still holds. */
export function nomadSource(api: NomadApi, reader: Reader, clock: Clock): ClusterSource<NomadState> {
  return {
    list: ({ signal }) => reader.state(signal),
    async follow(publish, signal) {
      for (;;) {
        let asOf = clock.now();
        const listing = await reader.state(signal);
        publish(listing, asOf);
        // However busy the cluster is, its servers rest for as long as they have worked.
        let restMs = clock.now() - asOf;
        for (; ; restMs = 0) {
          await clock.sleep(Math.max(SHORTEST_REST_MS, restMs), signal);
          asOf = clock.now();
          if (await changes(api, listing, signal)) break;
          publish(listing, asOf);
        }
      }
    },
    waiting: ({ queues }) => queues.flatMap(waitingIn).map(({ id }) => id),
    maxLagMs: 4 * WAIT_MS,
  };
}

/** True as soon as one list has changed, and false once every one has been waited for in vain. */
async function changes(api: NomadApi, { indexes }: Listing, signal: AbortSignal): Promise<boolean> {
  const round = new AbortController();
  const end = (): void => round.abort(signal.reason);
  signal.addEventListener('abort', end);
  try {
    return await new Promise<boolean>((resolve, reject) => {
      const waits = indexes.map(async (list) => {
        if (await api.changes(list, WAIT_MS, round.signal)) resolve(true);
      });
      Promise.all(waits).then(() => resolve(false), reject);
    });
  } finally {
    signal.removeEventListener('abort', end);
    end();
  }
}

/**
 * Rejects unless the token may read every namespace. Nomad leaves the others out of a list and says nothing of it, so a
 * busy node would look empty.
 */
async function requireFullView(api: NomadApi, signal: AbortSignal): Promise<void> {
  const [visible, ruled] = await Promise.all([
    api.read({ path: 'namespaces', needs: jobRights('*') }, z.array(named), signal),
    namespacesInPolicies(api, signal),
  ]);
  for (const rule of new Set(['*', ...(ruled ?? visible.map(({ Name }) => Name))])) {
    const query = { namespace: rule.replaceAll('*', UNLISTED), per_page: '1' };
    const needs = `${jobRights(rule)}, since work that it can't see would be destroyed with its node`;
    await Promise.all(['allocations', 'jobs'].map((path) => api.send({ path, query, needs }, signal)));
  }
}

/** The closest rule wins, so each may take away what `*` gives. Unknown without ACLs, and on a Nomad that can't tell. */
async function namespacesInPolicies(api: NomadApi, signal: AbortSignal): Promise<string[] | undefined> {
  const own = { path: 'acl/policy/self' };
  const policies = await api.read(own, z.array(named).nullable(), signal).catch(tolerate(400, 403, 404));
  if (!policies) return undefined;
  const names: string[] = [];
  for (const { Name } of policies) {
    const { RulesJSON } = await api.read({ path: `acl/policy/${encodeURIComponent(Name)}` }, policyReply, signal);
    names.push(...(RulesJSON?.Namespaces ?? []).map((rule) => rule.Name));
  }
  return names;
}
