import { hasCode, IaasError, kindOf } from '../../plugin/errors.js';
import { unlessAborted } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { inChunks } from '../api.js';
import type { CreateRequest } from '../driver.js';
import { hasLabels } from '../template.js';
import { type Api, errorOfAction } from './api.js';
import type { Order, Subnet } from './order.js';
import { type Action, actionsReply, createReply, type Server } from './replies.js';
import type { Servers } from './servers.js';

const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 8000;
const IDS_A_REQUEST = 25;
const DELETION_WAIT_MS = 30_000;

interface Waiter {
  actions: Action[];
  deadline: number;
  resolve(isDone: boolean): void;
  reject(error: unknown): void;
}

/** The cloud itself said that the server can't be finished. Only this leads to a deletion; a failed read never does. */
class BuildFailure extends IaasError {}

function failureIn(actions: Action[]): BuildFailure | undefined {
  const error = actions.filter(({ status }) => status === 'error').map(errorOfAction)[0];
  return error && new BuildFailure(error.kind, error.message);
}

const hasSucceeded = ({ status }: Action): boolean => status === 'success';

/** Polls for all waiters together: one by one, twenty creates would spend the project's hourly allowance in minutes. */
class ActionWatcher {
  private readonly waiters = new Set<Waiter>();
  private polling?: AbortController;
  private waitMs = FIRST_WAIT_MS;

  constructor(private readonly api: Api) {}

  /** `false` if the cloud is still at work after the deadline. Rejects if an action fails, or can't be read by then. */
  async wait(actions: Action[], deadline: number, signal: AbortSignal): Promise<boolean> {
    const failure = failureIn(actions);
    if (failure) throw failure;
    if (actions.every(hasSucceeded)) return true;
    let waiter!: Waiter;
    const outcome = new Promise<boolean>((resolve, reject) => (waiter = { actions, deadline, resolve, reject }));
    this.waiters.add(waiter);
    this.waitMs = FIRST_WAIT_MS;
    if (!this.polling) void this.poll((this.polling = new AbortController()).signal);
    try {
      return await unlessAborted(outcome, signal);
    } finally {
      this.waiters.delete(waiter);
      if (this.waiters.size === 0) {
        this.polling?.abort();
        this.polling = undefined;
      }
    }
  }

  private async poll(signal: AbortSignal): Promise<void> {
    let askedMs = 0;
    while (!signal.aborted) {
      const waitMs = Math.max(this.waitMs, askedMs);
      this.waitMs = Math.min(LONGEST_WAIT_MS, this.waitMs * 2);
      try {
        await this.api.clock.sleep(waitMs, signal);
        await this.refresh([...this.waiters], signal);
        askedMs = 0;
      } catch (error) {
        if (!signal.aborted) this.giveUpAfter(error);
        askedMs = (error instanceof IaasError && error.retryAfterMs) || 0;
      }
    }
  }

  private async refresh(waiters: Waiter[], signal: AbortSignal): Promise<void> {
    const asked = this.api.clock.now();
    const running = waiters.flatMap(({ actions }) => actions).filter(({ status }) => status === 'running');
    const latest = new Map<number, Action>();
    for (const id of inChunks([...new Set(running.map(({ id }) => id))], IDS_A_REQUEST)) {
      const request = { method: 'GET', path: '/actions', query: { id }, reply: actionsReply } as const;
      for (const action of (await this.api.once(request, signal)).actions) latest.set(action.id, action);
    }
    for (const waiter of waiters) {
      const unread = waiter.actions.some(({ id, status }) => status === 'running' && !latest.has(id));
      waiter.actions = waiter.actions.map((action) => latest.get(action.id) ?? action);
      const failure = failureIn(waiter.actions);
      if (failure) waiter.reject(failure);
      else if (waiter.actions.every(hasSucceeded)) waiter.resolve(true);
      else if (asked < waiter.deadline) continue;
      else if (unread) waiter.reject(new IaasError('retry', 'Hetzner no longer reports an action that it started'));
      else waiter.resolve(false);
    }
  }

  private giveUpAfter(error: unknown): void {
    const kind = kindOf(error) === 'retry' ? 'retry' : 'fatal';
    for (const waiter of this.waiters) {
      if (kind === 'retry' && this.api.clock.now() < waiter.deadline) continue;
      waiter.reject(new IaasError(kind, `the server's progress is unknown: ${messageOf(error)}`));
    }
  }
}

interface Build {
  id: number;
  deadline: number;
  signal: AbortSignal;
}

/** Takes a server from its order to running, or deletes it. */
export class Builder {
  private readonly watcher: ActionWatcher;

  constructor(
    private readonly api: Api,
    private readonly servers: Servers,
  ) {
    this.watcher = new ActionWatcher(api);
  }

  async create(request: CreateRequest, { body, subnet }: Order, signal: AbortSignal): Promise<Server> {
    let reply;
    try {
      reply = await this.api.once({ method: 'POST', path: '/servers', body, reply: createReply }, signal);
    } catch (error) {
      return this.resume(await this.madeEarlier(request, error, signal), subnet, signal);
    }
    return this.complete(reply.server.id, [reply.action, ...reply.next_actions], subnet, signal);
  }

  /** The first create may have taken the last of the stock or the quota, so those refusals can hide a repeat too. */
  private async madeEarlier({ name, labels }: CreateRequest, refusal: unknown, signal: AbortSignal): Promise<Server> {
    const taken = hasCode(refusal, 'uniqueness_error');
    if (!taken && kindOf(refusal) !== 'capacity' && kindOf(refusal) !== 'quota') throw refusal;
    const server = await this.servers.named(name, signal);
    if (server && !hasLabels(server.labels, labels)) {
      throw new IaasError('fatal', `the name ${name} is taken by server ${server.id}, which has other labels`);
    }
    if (server && server.status !== 'deleting') return server;
    if (!taken) throw refusal;
    throw new IaasError('retry', `the name ${name} is taken by a server that is being deleted or is not listed yet`);
  }

  async resume(server: Server, subnet: Subnet | undefined, signal: AbortSignal): Promise<Server> {
    const history = await this.servers.history(server.id, signal);
    const started = history.some(({ command, status }) => command === 'start_server' && status === 'success');
    const old = this.api.clock.now() - Date.parse(server.created) > this.api.settings.creationTimeout * 1000;
    // It may hold work by now, so whatever failed on it since is no reason to delete it.
    if (old && (started || server.status === 'running' || history.length === 0)) return server;
    return this.complete(server.id, history, subnet, signal);
  }

  private async complete(
    id: number,
    actions: Action[],
    subnet: Subnet | undefined,
    signal: AbortSignal,
  ): Promise<Server> {
    const build = { id, deadline: this.api.clock.now() + this.api.settings.creationTimeout * 1000, signal };
    try {
      await this.finish(build, actions);
      const server = await this.read(build);
      const detached = subnet && !server.private_net.some(({ network }) => network === subnet.network);
      if (!detached && server.status !== 'off') return server;
      if (detached) await this.act(build, 'attach_to_network', { ...subnet });
      await this.act(build, 'poweron');
      return await this.read(build);
    } catch (error) {
      if (!(error instanceof BuildFailure)) throw error;
      throw new IaasError(error.kind, `${error.message}; ${await this.discard(build)}`);
    }
  }

  private async finish({ deadline, signal }: Build, actions: Action[]): Promise<void> {
    if (await this.watcher.wait(actions, deadline, signal)) return;
    // Another type or location is likelier to help than the same order again.
    const limit = formatDuration(this.api.settings.creationTimeout);
    throw new BuildFailure('capacity', `Hetzner did not build the server within the creationTimeout of ${limit}`);
  }

  private async act(build: Build, verb: string, body?: Record<string, unknown>): Promise<void> {
    const { id, signal } = build;
    let action: Action;
    try {
      action = await this.servers.act(id, verb, body, signal);
    } catch (error) {
      // An attempt whose reply was lost got through.
      if (hasCode(error, 'server_already_attached')) return this.finish(build, await this.servers.history(id, signal));
      throw error instanceof IaasError && error.kind !== 'retry' ? new BuildFailure(error.kind, error.message) : error;
    }
    await this.finish(build, [action]);
  }

  /** The create's own reply is preliminary: it has no private address yet. */
  private async read({ id, signal }: Build): Promise<Server> {
    const server = await this.servers.get(id, signal);
    if (server && server.status !== 'deleting') return server;
    throw new IaasError('retry', `server ${id} was deleted while it was being built`);
  }

  /** Waits for the deletion, so that the caller's look-up does not find the server. Says how it went. */
  private async discard({ id, signal }: Build): Promise<string> {
    try {
      const deletion = await this.servers.delete(id, signal);
      const isDone =
        !deletion || (await this.watcher.wait([deletion], this.api.clock.now() + DELETION_WAIT_MS, signal));
      return `server ${id} ${isDone ? 'was' : 'is being'} deleted`;
    } catch (error) {
      signal.throwIfAborted();
      return `server ${id} may still exist: ${messageOf(error)}`;
    }
  }
}
