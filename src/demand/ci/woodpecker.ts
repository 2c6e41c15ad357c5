import { z } from 'zod';
import { sum } from '../../model/numbers.js';
import { groupBy } from '../../util/collections.js';
import { labels } from '../../util/input/quantities.js';
import { httpUrl, urlUnder } from '../source/http.js';
import { CiApi, type Connection, pageOf } from './api.js';
import { type CiService, token } from './service.js';

export const woodpeckerSchema = z.strictObject({ url: httpUrl, token, labels: labels.default({}) });

/** What an agent on a common Docker host has without being told. */
const AGENT_LABELS = { repo: '*', 'org-id': '*', platform: 'linux/amd64', backend: 'docker' };
const INTERNAL_PREFIX = 'woodpecker-ci.org';

const taskSchema = z.object({
  labels: z.record(z.string(), z.string()).nullish(),
  agent_id: z.number().optional(),
  concurrency_group: z.string().optional(),
  concurrency_limit: z.number().optional(),
});
const tasks = z
  .array(taskSchema)
  .nullable()
  .transform((list) => list ?? []);
const queueSchema = z.object({ pending: tasks, running: tasks, paused: z.boolean().optional() });
const agentsPage = pageOf(z.object({ id: z.number(), name: z.string(), no_schedule: z.boolean() }));

type Task = z.output<typeof taskSchema>;

export function woodpecker(settings: z.output<typeof woodpeckerSchema>, connection: Connection): CiService {
  const api = new CiApi(
    {
      service: 'Woodpecker',
      url: urlUnder(settings.url, 'api').href,
      headers: { authorization: `Bearer ${settings.token}` },
      page: ['perPage', 50],
      needs: "an administrator's rights",
    },
    connection,
  );
  const offered = new Map(Object.entries({ ...AGENT_LABELS, ...settings.labels }));
  const fits = ({ labels }: Task): boolean => matches(new Map(Object.entries(labels ?? {})), offered);
  return {
    api,
    async poll(signal) {
      const { pending, running, paused } = await api.get('queue/info', {}, queueSchema, signal);
      const agents = await api.list('agents', {}, agentsPage, signal);
      const names = new Map(agents.map(({ id, name }) => [id, name]));
      return {
        waiting: paused ? 0 : startable(pending.filter(fits), running),
        running: running.map((task) => ({ runner: names.get(task.agent_id ?? 0) ?? '', fits: fits(task) })),
        runners: agents.map(({ id, name, no_schedule: isClosed }) => ({
          name,
          isOpen: !isClosed,
          leaks: false,
          // A name that is left out is blanked.
          setOpen: (isOpen, signal) => api.change('PATCH', `agents/${id}`, { name, no_schedule: !isOpen }, signal),
          remove: (signal) => api.change('DELETE', `agents/${id}`, undefined, signal),
        })),
      };
    },
  };
}

/** The agent has each label that the task asks for, and the task each one that the agent marks with `!`. */
function matches(asked: Map<string, string>, offered: Map<string, string>): boolean {
  const isOffered = ([key, value]: [string, string]): boolean =>
    value === '' ||
    key.startsWith(INTERNAL_PREFIX) ||
    ['*', value].includes(offered.get(key) ?? offered.get(`!${key}`) ?? '');
  const isAsked = ([key, value]: [string, string]): boolean =>
    !key.startsWith('!') || asked.get(key.slice(1)) === value;
  return [...asked].every(isOffered) && [...offered].every(isAsked);
}

/** No new agent helps a task that its group's limit holds back. */
function startable(pending: Task[], running: Task[]): number {
  const groups = groupBy(pending, (task) => ((task.concurrency_limit ?? 0) > 0 && task.concurrency_group) || undefined);
  return sum([...groups], ([group, waiting]) => {
    if (group === undefined) return waiting.length;
    const free =
      (waiting[0]?.concurrency_limit ?? 0) - running.filter((task) => task.concurrency_group === group).length;
    return Math.max(0, Math.min(waiting.length, free));
  });
}
