import type { Answer, Asked } from '../http.js';
import { type CiSite, conditional, type Job, jsonOf, pageOf, type Runner, TOKEN } from './site.js';

// Stand-ins for the parts of four APIs that poolscale uses, written from their documentation and source.

const PROJECTS = ['acme/shop', 'acme/docs'];
const refusal = (status: number, message: string) => ({ status, body: { message } });
const runnerIn = (site: CiSite, id: string | undefined) => site.runners.find((runner) => `${runner.id}` === id);

/** Each 150 ids share a run. */
const runOf = (job: Job) => Math.ceil(job.id / 150);

export function github(site: CiSite, asked: Asked): Answer {
  if (!asked.headers['user-agent']) return { status: 403, body: 'A User-Agent header is required.' };
  if (asked.headers.authorization !== `Bearer ${TOKEN}`) return refusal(401, 'Bad credentials');
  const answer = conditional(asked, githubRoute(site, asked));
  const { headers, wait } = site.charge('x-ratelimit', answer.status === 304);
  if (wait) return { ...refusal(403, 'API rate limit exceeded for user ID 1.'), headers };
  return { ...answer, headers: { ...answer.headers, ...headers } };
}

function githubRoute(site: CiSite, asked: Asked): Answer {
  const { method, url } = asked;
  const page = (key: string, items: unknown[]) => ({
    body: { total_count: items.length, [key]: pageOf(items, asked, 'per_page', 30, 100) },
  });
  const [, project = '', run] = /^\/repos\/(.+)\/actions\/runs(?:\/(\d+)\/jobs)?$/.exec(url.pathname) ?? [];
  if (method === 'GET' && PROJECTS.includes(project)) {
    const jobs = site.jobs.filter((job) => job.project === project);
    const jobsOf = (id: number) => jobs.filter((job) => runOf(job) === id);
    const statuses = { blocked: 'waiting', waiting: 'queued', running: 'in_progress', done: 'completed' };
    if (run) {
      const shown = jobsOf(Number(run)).map(({ id, labels, state, runner }) => {
        return { id, labels, status: statuses[state], runner_name: runner?.name ?? null };
      });
      return page('jobs', shown);
    }
    const statusOf = (id: number) =>
      statuses[
        (['blocked', 'running', 'waiting'] as const).find((s) => jobsOf(id).some((job) => job.state === s)) ?? 'done'
      ];
    const runs = [...new Set(jobs.map(runOf))].map((id) => ({ id, status: statusOf(id) }));
    return page(
      'workflow_runs',
      runs.filter(({ status }) => status === (url.searchParams.get('status') ?? status)),
    );
  }
  const [isRunners, id, labels] = /^\/orgs\/acme\/actions\/runners(?:\/(\d+)(\/labels)?)?$/.exec(url.pathname) ?? [];
  const shown = (runner: Runner) => ({
    id: runner.id,
    name: runner.name,
    busy: site.isBusy(runner),
    labels: [{ name: 'self-hosted', type: 'read-only' }, ...runner.labels.map((name) => ({ name, type: 'custom' }))],
  });
  if (isRunners && !id && method === 'GET') return page('runners', site.runners.map(shown));
  const runner = runnerIn(site, id);
  if (!runner || method !== (labels ? 'PUT' : 'DELETE')) return refusal(404, 'Not Found');
  if (site.isReadOnly) return refusal(403, 'Resource not accessible by personal access token');
  if (labels) {
    const wanted = jsonOf(asked).labels;
    if (!Array.isArray(wanted) || wanted.includes('self-hosted')) return refusal(422, 'Validation Failed');
    runner.labels = wanted;
    return { body: { labels: shown(runner).labels } };
  }
  if (site.isBusy(runner)) return refusal(422, `Bad request - Runner "${runner.name}" is still running a job`);
  site.remove(runner);
  return { status: 204 };
}

export function gitlab(site: CiSite, asked: Asked): Answer {
  if (asked.headers['private-token'] !== TOKEN) return refusal(401, '401 Unauthorized');
  const { headers, wait } = site.charge('ratelimit');
  if (wait) return { status: 429, headers: { ...headers, 'retry-after': `${wait}` }, body: 'Retry later\n' };
  const answer = conditional(asked, gitlabRoute(site, asked));
  return { ...answer, headers: { ...answer.headers, ...headers } };
}

function gitlabRoute(site: CiSite, asked: Asked): Answer {
  const { method, url } = asked;
  const page = (items: unknown[]) => ({ body: pageOf(items, asked, 'per_page', 20, 100) });
  const statuses = { blocked: 'created', waiting: 'pending', running: 'running', done: 'success' };
  const jobs = (wanted: string[], isOwn: (job: Job) => boolean) =>
    site.jobs
      .filter((job) => isOwn(job) && (wanted.length === 0 || wanted.includes(statuses[job.state])))
      .map(({ id, labels, runner }) => ({
        id,
        tag_list: labels,
        runner: runner ? { description: runner.name } : null,
      }));
  const [, kind, id = '', part] =
    /^\/api\/v4\/(projects|runners)\/([^/]+)(?:\/(jobs|runners))?$/.exec(url.pathname) ?? [];
  if (kind === 'projects' && part && method === 'GET') {
    const project = decodeURIComponent(id);
    if (!PROJECTS.includes(project)) return refusal(404, '404 Project Not Found');
    if (part === 'jobs') return page(jobs(url.searchParams.getAll('scope[]'), (job) => job.project === project));
    return page(site.runners.map(({ id, name, paused }) => ({ id, description: name, name: null, paused })));
  }
  const runner = kind === 'runners' && runnerIn(site, id);
  if (!runner) return { status: 404, body: { error: '404 Not Found' } };
  if (part === 'jobs') return page(jobs(url.searchParams.getAll('status'), (job) => job.runner === runner));
  if (site.isReadOnly) return { status: 403, body: { error: 'insufficient_scope' } };
  if (method === 'DELETE') return (site.remove(runner), { status: 204 });
  const { paused } = jsonOf(asked);
  if (method !== 'PUT' || typeof paused !== 'boolean') return { status: 400, body: { error: 'paused is missing' } };
  runner.paused = paused;
  return { body: { id: runner.id, paused } };
}

export function woodpecker(site: CiSite, asked: Asked): Answer {
  const { method, url } = asked;
  if (asked.headers.authorization !== `Bearer ${TOKEN}`) return { status: 401, body: 'User not authorized' };
  const tasks = (state: Job['state']) => {
    const shown = site.jobs
      .filter((job) => job.state === state)
      .map(({ id, labels, project, runner, more }) => {
        const given = { repo: project, 'org-id': '1', 'woodpecker-ci.org/branch': 'main' };
        const own = Object.fromEntries(labels.map((label) => [...label.split('='), 'yes']));
        return { id: `${id}`, labels: { ...given, ...own }, agent_id: runner?.id ?? 0, ...more };
      });
    return shown.length > 0 ? shown : null;
  };
  if (method === 'GET' && url.pathname === '/api/queue/info')
    return {
      body: { pending: tasks('waiting'), waiting_on_deps: tasks('blocked'), running: tasks('running'), paused: false },
    };
  const shown = ({ id, name, paused }: Runner) => ({ id, name, no_schedule: paused, token: 'agent-secret' });
  if (method === 'GET' && url.pathname === '/api/agents')
    return { body: pageOf(site.runners.map(shown), asked, 'perPage', 50, 50) };
  const runner = runnerIn(site, /^\/api\/agents\/(\d+)$/.exec(url.pathname)?.[1]);
  if (!runner || !['PATCH', 'DELETE'].includes(method)) return { status: 404 };
  if (site.isReadOnly) return { status: 403, body: 'User not authorized' };
  if (method === 'DELETE') {
    if (site.isBusy(runner)) return { status: 409, body: 'Agent has running tasks' };
    return (site.remove(runner), { status: 204 });
  }
  const { name = '', no_schedule: paused = false } = jsonOf(asked);
  Object.assign(runner, { name, paused });
  return { body: shown(runner) };
}

/** Version 1.26, with pages that its administrator has made smaller. test/real/gitea.test.ts has the real 1.25. */
export function gitea(site: CiSite, asked: Asked): Answer {
  const { method, url } = asked;
  if (asked.headers.authorization !== `token ${TOKEN}`) return refusal(401, 'invalid username, password or token');
  const page = (key: string, items: unknown[]) => ({
    body: { total_count: items.length, [key]: pageOf(items, asked, 'limit', 30, 40) },
  });
  const [, kind, id] = /^\/api\/v1\/orgs\/acme\/actions\/(jobs|runners)(?:\/(\d+))?$/.exec(url.pathname) ?? [];
  const statuses = { blocked: 'waiting', waiting: 'queued', running: 'in_progress', done: 'completed' };
  if (kind === 'jobs' && method === 'GET') {
    const jobs = site.jobs.filter(({ state }) => statuses[state] === url.searchParams.get('status'));
    return page(
      'jobs',
      jobs.map(({ id, labels, runner }) => ({ id, labels, runner_name: runner?.name })),
    );
  }
  // `busy` tells only of a report in the last seconds.
  const shown = ({ id, name, paused }: Runner) => ({ id, name, status: 'online', busy: false, disabled: paused });
  if (kind === 'runners' && !id && method === 'GET') return page('runners', site.runners.map(shown));
  const runner = runnerIn(site, id);
  if (!runner) return refusal(404, 'not found');
  if (site.isReadOnly) return refusal(403, 'token does not have at least one of required scope(s)');
  if (method === 'DELETE') return (site.remove(runner), { status: 204 });
  const { disabled } = jsonOf(asked);
  if (method !== 'PATCH' || typeof disabled !== 'boolean') return refusal(422, '[Disabled]: Required');
  runner.paused = disabled;
  return { body: shown(runner) };
}
