import { z } from 'zod';
import type { Runner } from '../runners.js';
import { httpUrl, urlUnder } from '../source/http.js';
import { CiApi, type Connection, countedPageOf } from './api.js';
import { type CiService, labelList, ownerName, repoName, token, withUnlisted } from './service.js';

export const giteaSchema = z
  .strictObject({
    url: httpUrl,
    token,
    /** Where the runners are registered. With neither, it is the whole instance. */
    org: ownerName.optional(),
    repo: repoName.optional(),
    labels: labelList.min(1),
  })
  .refine(({ org, repo }) => !org || !repo, 'has both org and repo; keep the one that the runners are registered with');

const id = z.number();
const jobsPage = countedPageOf(
  'jobs',
  z.object({ id, labels: z.array(z.string()).nullable(), runner_name: z.string().optional() }),
);
/** `disabled` came with version 1.26. */
const runnerSchema = z.object({
  id,
  name: z.string(),
  status: z.string(),
  busy: z.boolean(),
  disabled: z.boolean().optional(),
});
const runnersPage = countedPageOf('runners', runnerSchema);

export function gitea(settings: z.output<typeof giteaSchema>, connection: Connection): CiService {
  const { org, repo } = settings;
  const [owner, scope] = repo
    ? [`repos/${repo}`, 'repository']
    : org
      ? [`orgs/${org}`, 'organization']
      : ['admin', 'admin'];
  const api = new CiApi(
    {
      service: 'Gitea',
      url: urlUnder(settings.url, 'api/v1').href,
      headers: { authorization: `token ${settings.token}` },
      page: ['limit', 50],
      needs: `the scope write:${scope}, on Gitea 1.25 or later`,
    },
    connection,
  );
  // A runner's label may go on to say how its jobs run, as in `ubuntu:docker://node:22`.
  const offered = new Set(settings.labels.map((label) => label.split(':')[0]));
  const fits = ({ labels }: { labels: string[] | null }): boolean => (labels ?? []).every((one) => offered.has(one));
  const jobsThatAre = (status: string, signal: AbortSignal): Promise<z.output<typeof jobsPage>['items']> =>
    api.list(`${owner}/actions/jobs`, { status }, jobsPage, signal);

  function runnerOf({ id, name, status, disabled }: z.output<typeof runnerSchema>): Runner {
    const path = `${owner}/actions/runners/${id}`;
    const leaks = disabled === undefined;
    return {
      name,
      isOpen: !disabled,
      leaks,
      async setOpen(isOpen, signal) {
        if (!leaks) await api.change('PATCH', path, { disabled: !isOpen }, signal);
      },
      async remove(signal) {
        // Gitea removes a busy runner too, so this waits for a moment in which there is no job for it to take.
        if (leaks && status === 'online') {
          if ((await jobsThatAre('queued', signal)).some(fits)) throw new Error(`runner ${name} may be taking a job`);
          if ((await jobsThatAre('in_progress', signal)).some((job) => job.runner_name === name))
            throw new Error(`runner ${name} is running a job`);
        }
        await api.change('DELETE', path, undefined, signal);
      },
    };
  }

  return {
    api,
    async poll(signal) {
      const queued = await jobsThatAre('queued', signal);
      const running = await jobsThatAre('in_progress', signal);
      const runners = await api.list(`${owner}/actions/runners`, {}, runnersPage, signal);
      return {
        waiting: queued.filter(fits).length,
        running: withUnlisted(
          running.map((job) => ({ runner: job.runner_name ?? '', fits: fits(job) })),
          runners.filter(({ busy }) => busy),
        ),
        runners: runners.map(runnerOf),
      };
    },
  };
}
