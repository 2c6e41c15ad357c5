import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { withDeadline } from '../../util/deadline.js';
import { attempt, messageOf } from '../../util/errors.js';
import { listSome, truncate } from '../../util/format.js';
import { sendRequest } from '../http.js';
import type { Source } from '../sampling.js';
import type { Task } from './replies.js';

const TASK = 'container_label_com_docker_swarm_task_id';
/** Prometheus would otherwise give a value for five minutes after its last sample. */
const RECENT = `{${TASK}!=""}[2m]`;
/** cAdvisor may give a series for each core, and two jobs may scrape one cAdvisor. */
const CPU = `max by (${TASK}) (sum without (cpu) (rate(container_cpu_usage_seconds_total${RECENT})))`;
const MEMORY = `max by (${TASK}) (last_over_time(container_memory_working_set_bytes${RECENT}))`;

const vectorReply = z.object({
  data: z.object({
    result: z.array(z.object({ metric: z.object({ [TASK]: z.string() }), value: z.tuple([z.number(), z.string()]) })),
  }),
});

/** The use of these nodes' tasks, from a Prometheus that scrapes cAdvisor on them. */
export function cadvisorSource(prometheus: URL, nodes: { name: string; tasks: Task[] }[], timeoutMs: number): Source {
  return {
    name: 'the workers',
    async read(take, signal) {
      const ask = (query: string): Promise<Map<string, number>> => byTask(prometheus, query, timeoutMs, signal);
      const [cpu, memory] = await Promise.all([ask(CPU), ask(MEMORY)]);
      for (const { ID } of nodes.flatMap(({ tasks }) => tasks)) take(ID, { cpu: cpu.get(ID), memory: memory.get(ID) });
      const missing = nodes.filter(({ tasks }) => !tasks.some(({ ID }) => memory.has(ID))).map(({ name }) => name);
      if (missing.length === 0) return;
      const fix = `have it scrape a cAdvisor there that keeps the label ${TASK}`;
      throw new Error(`Prometheus has no recent figures for the tasks on ${listSome(missing)}; ${fix}`);
    },
  };
}

async function byTask(base: URL, query: string, ms: number, signal: AbortSignal): Promise<Map<string, number>> {
  const url = new URL(base);
  url.pathname = url.pathname.replace(/\/*$/, '/api/v1/query');
  url.searchParams.set('query', query);
  try {
    return await withDeadline({ what: 'it', ms, signal }, async (limit) => {
      const reply = await sendRequest(url, { signal: limit });
      const body = await text(reply);
      const series = attempt(() => vectorReply.parse(JSON.parse(body)))?.data.result;
      if (!series) throw new Error(`it gave ${reply.statusCode} ${truncate(body.trim().replace(/\s+/g, ' '), 200)}`);
      return new Map(series.map(({ metric, value }) => [metric[TASK], Number(value[1])]));
    });
  } catch (error) {
    signal.throwIfAborted();
    const fix = "check that it runs, and that the provisioner's prometheus is its URL";
    throw new Error(`asking Prometheus at ${base.host} failed: ${messageOf(error)}; ${fix}`, { cause: error });
  }
}
