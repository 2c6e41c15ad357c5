import { z } from 'zod';
import type { Runner } from '../runners.js';
import { httpUrl } from '../source/http.js';
import { CiApi, type Connection, countedPageOf } from './api.js';
import { type CiService, labelList, ownerName, repoName, token, withUnlisted } from './service.js';

export const githubSchema = z.strictObject({
  url: httpUrl.default('https://api.github.com'),
  token,
  repos: z.array(repoName).min(1),
  /** Where the runners are registered, if not with each repository. */
  org: ownerName.optional(),
  labels: labelList.min(1),
});

/** GitHub can't pause a runner. With this before each label no job asks for it, and the labels can be put back. */
const CLOSED = 'poolscale-closed-';
/** A run that has begun, or in which one job awaits approval, can have other jobs that wait for a runner. */
const OPEN_RUNS = ['queued', 'in_progress', 'waiting'];

const id = z.number();
const runsPage = countedPageOf('workflow_runs', z.object({ id }));
const jobsPage = countedPageOf(
  'jobs',
  z.object({ id, status: z.string(), labels: z.array(z.string()), runner_name: z.string().nullish() }),
);
const runnerSchema = z.object({
  id,
  name: z.string(),
  busy: z.boolean(),
  labels: z.array(z.object({ name: z.string(), type: z.string().optional() })),
});
const runnersPage = countedPageOf('runners', runnerSchema);

export function github(settings: z.output<typeof githubSchema>, connection: Connection): CiService {
  const api = new CiApi(
    {
      service: 'GitHub',
      url: settings.url,
      headers: {
        authorization: `Bearer ${settings.token}`,
        accept: 'application/vnd.github+json',
        'x-github-api-version': '2022-11-28',
      },
      page: ['per_page', 100],
      needs: `read access to Actions, and write access to ${settings.org ? 'Self-hosted runners' : 'Administration'}`,
      // It also allows only 900 requests a minute.
      leastMsPerRequest: 100,
    },
    connection,
  );
  const repos = [...new Set(settings.repos.map((repo) => `repos/${repo.toLowerCase()}`))];
  const owners = settings.org ? [`orgs/${settings.org}`] : repos;
  const offered = new Set(settings.labels.map((label) => label.toLowerCase()));
  const fits = ({ labels }: { labels: string[] }): boolean =>
    labels.length > 0 && labels.every((label) => offered.has(label.toLowerCase()));

  function runnerOf(owner: string, { id, name, labels }: z.output<typeof runnerSchema>): Runner {
    const path = `${owner}/actions/runners/${id}`;
    const custom = labels.filter(({ type }) => type !== 'read-only').map((label) => label.name);
    const open = custom.map((label) => (label.startsWith(CLOSED) ? label.slice(CLOSED.length) : label));
    return {
      name,
      isOpen: !custom.some((label) => label.startsWith(CLOSED)),
      // Its default labels can't be taken off, and `busy` has been seen false in the middle of a job.
      leaks: true,
      setOpen: (isOpen, signal) =>
        api.change('PUT', `${path}/labels`, { labels: isOpen ? open : open.map((label) => CLOSED + label) }, signal),
      remove: (signal) => api.change('DELETE', path, undefined, signal),
    };
  }

  return {
    api,
    async poll(signal) {
      const jobsOfRepos = repos.map(async (repo) => {
        const runs = new Set<number>();
        for (const status of OPEN_RUNS)
          for (const { id } of await api.list(`${repo}/actions/runs`, { status }, runsPage, signal)) runs.add(id);
        return Promise.all([...runs].map((run) => api.list(`${repo}/actions/runs/${run}/jobs`, {}, jobsPage, signal)));
      });
      const jobs = (await Promise.all(jobsOfRepos)).flat(2);
      const lists = owners.map(async (owner) =>
        (await api.list(`${owner}/actions/runners`, {}, runnersPage, signal)).map((runner) => ({ ...runner, owner })),
      );
      const runners = (await Promise.all(lists)).flat();
      const running = jobs.flatMap((job) =>
        job.status !== 'completed' && job.runner_name ? { runner: job.runner_name, fits: fits(job) } : [],
      );
      return {
        waiting: jobs.filter((job) => job.status === 'queued' && !job.runner_name && fits(job)).length,
        running: withUnlisted(
          running,
          runners.filter(({ busy }) => busy),
        ),
        runners: runners.map((runner) => runnerOf(runner.owner, runner)),
      };
    },
  };
}
