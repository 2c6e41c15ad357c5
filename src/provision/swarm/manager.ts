import type { Readable } from 'node:stream';
import type Docker from 'dockerode';
import { z } from 'zod';
import { firstMatch } from '../../plugin/errors.js';
import type { Clock } from '../../util/clock.js';
import { Engine, withBody } from '../docker/engine/engine.js';
import { HttpError, tolerate } from '../http.js';
import type { ClusterSource, Publish } from '../scheduler/cache.js';
import {
  isWaiting,
  nodeReply,
  serviceReply,
  type SwarmNode,
  type SwarmState,
  type Task,
  taskReply,
  type WholeService,
  wholeServiceReply,
} from './replies.js';

const QUORUM_FIX =
  'the swarm has lost its quorum: bring more than half of its managers back, or run "docker swarm init --force-new-cluster" on one';
const FIXES: [cause: RegExp, fix: string][] = [
  [/Worker nodes can't/i, "set address to a manager's engine"],
  [/not a swarm manager/i, 'set address to the engine of a manager, or run "docker swarm init" on this one'],
  [/does not have a leader|lost leadership/i, QUORUM_FIX],
  [/needs to be unlocked/i, 'unlock the manager'],
  [/EACCES/, "let poolscale's user open the socket, for example through the docker group"],
];
/** The engine has a time limit of its own on what it asks the leader. */
const UNANSWERED = /took over|deadline exceeded/i;

const SHORTEST_GAP_MS = 200;
const LONGEST_GAP_MS = 5000;

/** Whether an update was refused because the object has changed since it was read. */
function isOutOfSequence(error: unknown): boolean {
  return error instanceof HttpError && error.message.includes('update out of sequence');
}

/** Runs `work` again if its update is out of sequence. */
export async function retryOutOfSequence<T>(mostTries: number, work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (!isOutOfSequence(error) || tries === mostTries) throw error;
    }
  }
}

/** The Swarm calls of one manager's engine. What is asked for by id and is not there is `undefined`. */
export class Manager {
  constructor(private readonly engine: Engine) {}

  async state(signal: AbortSignal): Promise<SwarmState> {
    const [nodes, tasks] = await Promise.all([
      // A swarm has at least the manager that answers.
      this.read('listing nodes', z.array(nodeReply).min(1), signal, (docker) => docker.listNodes()),
      this.read('listing tasks', z.array(taskReply), signal, (docker) => docker.listTasks()),
    ]);
    // After the tasks, so that no count is older than they are.
    const services = await this.read('listing services', z.array(serviceReply), signal, (docker) =>
      docker.listServices(),
    );
    return { nodes, tasks, services: new Map(services.map((service) => [service.ID, service])) };
  }

  node(id: string, signal: AbortSignal): Promise<SwarmNode | undefined> {
    return this.find(`node ${id}`, nodeReply, signal, (docker) => docker.getNode(encodeURIComponent(id)).inspect());
  }

  service<T>(id: string, reply: z.ZodType<T>, signal: AbortSignal): Promise<T | undefined> {
    return this.find(`service ${id}`, reply, signal, (docker) => docker.getService(id).inspect());
  }

  servicesLabelled(label: string, signal: AbortSignal): Promise<WholeService[]> {
    const filters = { label: [label] };
    return this.read('listing services', wholeServiceReply.array(), signal, (docker) =>
      docker.listServices({ filters }),
    );
  }

  async tasksOf(serviceId: string, signal: AbortSignal): Promise<Task[]> {
    const list: Work = (docker) => docker.listTasks({ filters: { service: [serviceId] } });
    return (await this.find(`the tasks of ${serviceId}`, taskReply.array(), signal, list)) ?? [];
  }

  /** Swarm refuses it unless the service still has this version. With no credentials in the call, it keeps its own. */
  async update({ ID, Version, Spec }: WholeService, spec: object, signal: AbortSignal): Promise<void> {
    const update = withBody(spec, { version: Version.Index });
    await this.call(`updating service ${Spec.Name}`, signal, (docker) => docker.getService(ID).update(update));
  }

  /** Gives false if the service has changed or gone since it was read. */
  updateUnlessChanged(service: WholeService, spec: object, signal: AbortSignal): Promise<boolean> {
    return this.update(service, spec, signal).then(
      () => true,
      (error: unknown) => (isOutOfSequence(error) ? false : (tolerate(404)(error) ?? false)),
    );
  }

  /** The events of nodes and services from now on. The caller must destroy the stream. */
  async events(signal: AbortSignal): Promise<Readable> {
    const open = (docker: Docker): Promise<unknown> => docker.getEvents({ filters: { type: ['node', 'service'] } });
    return (await this.call('following events', signal, open)) as Readable;
  }

  find<T>(thing: string, reply: z.ZodType<T>, signal: AbortSignal, work: Work): Promise<T | undefined> {
    return this.read(`reading ${thing}`, reply, signal, work).catch(tolerate(404));
  }

  private async read<T>(what: string, reply: z.ZodType<T>, signal: AbortSignal, work: Work): Promise<T> {
    const { data, error } = reply.safeParse(await this.call(what, signal, work));
    if (!error) return data;
    const where = error.issues[0]?.path.join('.') || 'its top';
    throw new Error(
      `${what} on ${this.engine.label} gave a reply that is wrong at ${where}; check that address is a manager's engine`,
    );
  }

  async call(what: string, signal: AbortSignal, work: Work): Promise<unknown> {
    try {
      return await this.engine.request(what, { signal }, work);
    } catch (error) {
      if (!(error instanceof HttpError)) throw error;
      const fix = await this.fixFor(error, signal);
      throw fix ? new HttpError(`${error.message.replace(/\.$/, '')}; ${fix}`, error.status) : error;
    }
  }

  private async fixFor({ message, status }: HttpError, signal: AbortSignal): Promise<string | undefined> {
    const known = firstMatch(FIXES, message);
    if (known) return known;
    if (status === 401 || status === 403) return 'have whatever guards the engine allow this call';
    if (UNANSWERED.test(message) && (await this.answersPing(signal))) {
      return `the engine itself answers, so raise timeout if it is only slow; otherwise ${QUORUM_FIX}`;
    }
    return status ? undefined : 'check that the manager runs, and that address and the way of access are right';
  }

  private answersPing(signal: AbortSignal): Promise<boolean> {
    return this.engine.request('a ping', { signal }, (docker) => docker.ping()).then(Boolean, () => false);
  }
}

type Work = (docker: Docker) => Promise<unknown>;

export function swarmSource(manager: Manager, clock: Clock): ClusterSource<SwarmState> {
  return {
    list: ({ signal }) => manager.state(signal),
    follow: (publish, signal) => follow(manager, publish, clock, signal),
    waiting: ({ tasks }) => tasks.filter(isWaiting).map(({ ID }) => ID),
    maxLagMs: 3 * LONGEST_GAP_MS,
  };
}

/**
 * Swarm has no events for tasks, but they mostly change just after a service or a node has. So an event starts a run of
 * listings at widening gaps, and the listings go on at the widest gap for the rest, such as a task that crashes.
 */
async function follow(
  manager: Manager,
  publish: Publish<SwarmState>,
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  const events = await manager.events(signal);
  let news = new AbortController();
  let broken: Error | undefined;
  const end = (cause: Error): void => {
    broken ??= cause;
    events.destroy();
    news.abort();
  };
  events.on('data', () => news.abort());
  events.on('error', end).on('close', () => end(new Error('the event stream ended')));
  signal.addEventListener('abort', () => end(new Error('the watch was stopped')), { once: true });
  try {
    for (let gapMs = SHORTEST_GAP_MS; broken === undefined;) {
      news = new AbortController();
      const startedAt = clock.now();
      publish(await manager.state(signal), startedAt);
      // However many events there are, the manager rests for as long as it has worked.
      const restMs = Math.max(SHORTEST_GAP_MS, clock.now() - startedAt);
      await clock.sleep(restMs, signal);
      await clock.sleep(gapMs - restMs, news.signal).catch(() => undefined);
      gapMs = news.signal.aborted ? SHORTEST_GAP_MS : Math.min(LONGEST_GAP_MS, 2 * gapMs);
    }
    throw broken;
  } finally {
    events.destroy();
  }
}
