import { z } from 'zod';
import type { Runner } from '../runners.js';
import { httpUrl, urlUnder } from '../source/http.js';
import { CiApi, type Connection, pageOf } from './api.js';
import { type CiService, labelList, PATH_PART, token, withUnlisted } from './service.js';

const PROJECT = "must be a project's id, or its path such as acme/shop";
const project = z.union([z.int().positive(), z.string().regex(new RegExp(`^${PATH_PART}(/${PATH_PART})*$`), PROJECT)], {
  error: PROJECT,
});

export const gitlabSchema = z
  .strictObject({
    url: httpUrl.default('https://gitlab.com'),
    token,
    projects: z.array(project).min(1),
    tags: labelList.default([]),
    runUntagged: z.boolean().optional(),
  })
  .refine(({ tags, runUntagged }) => tags.length > 0 || runUntagged !== false, {
    path: ['tags'],
    error: "is empty and runUntagged is false, so no job would count; list the runners' tags",
  });

const id = z.number();
const description = z.string().nullish();
const jobsPage = pageOf(z.object({ id, tag_list: z.array(z.string()), runner: z.object({ description }).nullish() }));
const idsPage = pageOf(z.object({ id }));
const runnerSchema = z.object({ id, description, paused: z.boolean(), job_execution_status: z.string().nullish() });
const runnersPage = pageOf(runnerSchema);

export function gitlab(settings: z.output<typeof gitlabSchema>, connection: Connection): CiService {
  const api = new CiApi(
    {
      service: 'GitLab',
      url: urlUnder(settings.url, 'api/v4').href,
      headers: { 'private-token': settings.token },
      page: ['per_page', 100],
      needs: 'the scope api, and a role that may change the runners',
    },
    connection,
  );
  const { tags, runUntagged = tags.length === 0 } = settings;
  const projects = [...new Set(settings.projects.map((name) => `projects/${encodeURIComponent(name)}`))];
  const fits = ({ tag_list: wanted }: { tag_list: string[] }): boolean =>
    wanted.length === 0 ? runUntagged : wanted.every((tag) => tags.includes(tag));

  function runnerOf({ id, description, paused }: z.output<typeof runnerSchema>): Runner {
    const path = `runners/${id}`;
    const name = description ?? '';
    return {
      name,
      isOpen: !paused,
      leaks: false,
      setOpen: (isOpen, signal) => api.change('PUT', path, { paused: !isOpen }, signal),
      hasUnlistedJob: async (signal) =>
        (await api.list(`${path}/jobs`, { status: 'running' }, idsPage, signal)).length > 0,
      remove: (signal) => api.change('DELETE', path, undefined, signal),
    };
  }

  return {
    api,
    async poll(signal) {
      const jobsThatAre = async (scope: string): Promise<z.output<typeof jobsPage>['items']> => {
        const lists = projects.map((each) => api.list(`${each}/jobs`, { 'scope[]': scope }, jobsPage, signal));
        return (await Promise.all(lists)).flat();
      };
      const pending = await jobsThatAre('pending');
      const running = await jobsThatAre('running');
      // The pool's runners serve each of the projects, so one list has them all.
      const runners = await api.list(`${projects[0]}/runners`, {}, runnersPage, signal);
      const busy = runners.filter(({ job_execution_status: status }) => status && status !== 'idle').map(runnerOf);
      return {
        waiting: pending.filter(fits).length,
        running: withUnlisted(
          running.map((job) => ({ runner: job.runner?.description ?? '', fits: fits(job) })),
          busy,
        ),
        runners: runners.map(runnerOf),
      };
    },
  };
}
