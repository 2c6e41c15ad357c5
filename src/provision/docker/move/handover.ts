import type Docker from 'dockerode';
import type { Clock } from '../../../util/clock.js';
import { messageOf } from '../../../util/errors.js';
import { formatDuration } from '../../../util/format.js';
import { HttpError, tolerate } from '../../http.js';
import type { ActionContext } from '../../provisioner.js';
import { type Container, isMarked, isRunning, LABELS, markedName, nameOf } from '../container.js';
import { Engine, withBody } from '../engine/engine.js';
import { inspect, listContainers } from '../inventory.js';
import { type ContainerSpec, placeImage, specOf } from './copy.js';

// The calls that change a container take no signal: an engine carries on after its client has gone, so whoever
// cleans up after an abort needs to have seen the outcome.

const SLOW = { extraMs: 60_000 };
const DEFAULT_STOP_SECONDS = 10;
const LONGEST_STOP_SECONDS = 3600;
const KILL_MS = 2000;
const AUTO_REMOVAL_MS = 30_000;
const POLL_MS = 250;
const DEFAULT_PROBE_NS = 30e9;
const DEFAULT_RETRIES = 3;
const MARGIN_MS = 30_000;

/** The two engines of a move, and the action that it is part of. */
export interface MoveScope {
  source: Engine;
  target: Engine;
  action: ActionContext;
  clock: Clock;
}

/** Creates and starts a container, and gives its id. */
export async function launch(engine: Engine, { name, imageId, body, furtherNetworks }: ContainerSpec): Promise<string> {
  const options = withBody<Docker.ContainerCreateOptions>(body, { name });
  const { id } = await engine.request(`creating ${name}`, SLOW, (docker) => docker.createContainer(options));
  if ((await inspect(engine, id))?.Image !== imageId) {
    throw new Error(`the tag ${body.Image} changed on ${engine.label} while ${name} was created`);
  }
  for (const [network, EndpointConfig] of furtherNetworks) {
    await engine.request(`connecting ${name} to ${network}`, SLOW, (docker) =>
      docker.getNetwork(network).connect({ Container: id, EndpointConfig }),
    );
  }
  await start(engine, id, name);
  return id;
}

async function start(engine: Engine, id: string, name: string): Promise<void> {
  await engine.request(`starting ${name}`, SLOW, (docker) => docker.getContainer(id).start()).catch(tolerate(304));
}

/** How long the container has between its stop signal and being killed. */
function stopTimeMs(container: Container): number {
  const seconds = (container.Config as { StopTimeout?: number | null }).StopTimeout ?? DEFAULT_STOP_SECONDS;
  return (seconds < 0 ? LONGEST_STOP_SECONDS : seconds) * 1000;
}

export async function rename(engine: Engine, handle: string, name: string): Promise<void> {
  await engine.request(`renaming a container to ${name}`, SLOW, (docker) =>
    docker.getContainer(handle).rename({ name }),
  );
}

/** Its anonymous volumes go with it. Only a disposable container that is moved has any. */
async function remove(engine: Engine, handle: string, { force }: { force: boolean }): Promise<void> {
  await engine
    .request(`removing ${handle}`, SLOW, (docker) => docker.getContainer(handle).remove({ force, v: true }))
    .catch(tolerate(404));
}

export async function findCopy(
  engine: Engine,
  originalId: string,
  signal?: AbortSignal,
): Promise<Container | undefined> {
  const entry = (await listContainers(engine, signal)).find(({ Labels }) => Labels?.[LABELS.movedFrom] === originalId);
  return entry && inspect(engine, entry.Id, signal);
}

/** What is wrong with a copy, as a phrase. A probe's output is left out, since it may hold secrets. */
function faultOf(copy: Container): string | undefined {
  if (isMarked(copy)) return 'is being discarded';
  const { Status, ExitCode, OOMKilled, Health } = copy.State;
  if (Status === 'exited') return OOMKilled ? 'ran out of memory' : `exited with status ${ExitCode}`;
  if (copy.RestartCount > 0) return 'ended and was restarted';
  if (!isRunning(copy)) return Status === 'created' ? 'was never started' : `is ${Status}`;
  return Health?.Status === 'unhealthy' ? 'failed its health check' : undefined;
}

/** Waits until a copy passes its health check or, if it has none, has run for `seconds`. Rejects with any fault. */
export async function awaitHealth(id: string, seconds: number, { target, action, clock }: MoveScope): Promise<void> {
  for (const began = clock.now(); ; await clock.sleep(POLL_MS, action.signal)) {
    const waited = clock.now() - began;
    const copy = await soundCopy(target, id, action.signal);
    const { Health } = copy.State;
    if (Health ? Health.Status === 'healthy' : waited >= seconds * 1000) return;
    if (Health && waited > verdictDueMs(copy))
      throw new Error(`the copy was not healthy after ${formatDuration(waited / 1000)}`);
  }
}

/** Rejects if anything is wrong with the copy. */
async function soundCopy(engine: Engine, id: string, signal?: AbortSignal): Promise<Container> {
  const copy = await inspect(engine, id, signal);
  const fault = copy && faultOf(copy);
  if (!copy || fault) throw new Error(`the copy ${fault ?? 'is gone'}`);
  return copy;
}

/** By then the engine should have called it healthy or unhealthy. */
function verdictDueMs({ Config }: Container): number {
  const { StartPeriod = 0, Interval, Timeout, Retries } = Config.Healthcheck ?? {};
  const probe = (Interval || DEFAULT_PROBE_NS) + (Timeout || DEFAULT_PROBE_NS);
  return (StartPeriod + probe * ((Retries || DEFAULT_RETRIES) + 1)) / 1e6 + MARGIN_MS;
}

/**
 * Ends a move, one way or the other, so that one of the two containers always runs.
 *
 * A holder that has lost its lease may still be at work beside its successor. So whoever is about to end a container
 * first marks it, by giving it a name that nobody else knows, then looks at the other container, and then ends it by
 * that name. Of two who would end one each, at least one sees the other's mark. And since a successor replaces the
 * mark, a call that arrives late finds no such container.
 */
export class Handover {
  private readonly name: string;
  private readonly mark: string;
  /** Whether a move, as opposed to a user, may have stopped the original. */
  private mustRestart = false;
  /** Until when a stop call whose outcome nobody saw may still take effect. */
  private stoppingUntil = 0;

  constructor(
    private readonly original: Container,
    private readonly scope: MoveScope,
  ) {
    this.name = nameOf(original);
    this.mark = markedName(original);
  }

  /** Takes over from an earlier holder, which may have got as far as its stop call. */
  async resume(): Promise<void> {
    const { source, action } = this.scope;
    const wasMarked = isMarked(this.original);
    this.mustRestart = wasMarked || !this.original.State.Running;
    if (!this.mustRestart) return;
    await action.fence();
    await rename(source, this.original.Id, this.mark).catch(tolerate(404));
    if (wasMarked) this.expectStop();
  }

  /** Retires the original in favour of a healthy copy. After a rejection, call `undo`. */
  async finish(copyId: string): Promise<void> {
    const { source, target, action } = this.scope;
    if (!this.mustRestart) await this.markOriginal();
    await soundCopy(target, copyId);
    await action.fence();
    action.signal.throwIfAborted();
    await this.stopOriginal();
    await soundCopy(target, copyId);
    if (this.original.HostConfig.AutoRemove) return;
    await remove(source, this.mark, { force: false }).catch((error: unknown) =>
      action.step(`The stopped original of ${this.name} is left behind: ${messageOf(error)}`),
    );
  }

  /** Puts the original back as it was and discards the copy. It carries on after an abort. */
  async undo(): Promise<void> {
    await this.reinstateOriginal();
    await discardCopy(this.original.Id, this.scope);
  }

  private async markOriginal(): Promise<void> {
    const now = await inspect(this.scope.source, this.original.Id);
    if (!isRunning(now) || now?.Name !== this.original.Name)
      throw new Error('the original was stopped or replaced meanwhile');
    await rename(this.scope.source, now.Id, this.mark);
  }

  private async stopOriginal(): Promise<void> {
    const { source } = this.scope;
    const options = { extraMs: SLOW.extraMs + stopTimeMs(this.original) };
    try {
      await source.request(`stopping ${this.name}`, options, (docker) => docker.getContainer(this.mark).stop());
    } catch (error) {
      const status = error instanceof HttpError ? error.status : undefined;
      if (status !== 304 && status !== 404) {
        this.mustRestart = true;
        this.expectStop();
        throw error;
      }
      const stoppedEarlier = this.mustRestart && !isRunning(await inspect(source, this.original.Id));
      if (!stoppedEarlier) throw new Error('the original was stopped, replaced or taken over', { cause: error });
    }
    this.mustRestart = true;
  }

  private expectStop(): void {
    this.stoppingUntil = this.scope.clock.now() + stopTimeMs(this.original) + KILL_MS;
  }

  private async reinstateOriginal(): Promise<void> {
    const { source } = this.scope;
    let now = await this.originalOnce((container) => !container.State.Running, this.stoppingUntil);
    if (this.mustRestart && this.original.HostConfig.AutoRemove) {
      now = await this.originalOnce(isRunning, this.scope.clock.now() + AUTO_REMOVAL_MS);
      if (!now) return this.recreateOriginal();
    }
    if (!now) return;
    // The mark stays until it runs, so that a crash here still shows that it must be started.
    if (this.mustRestart) await start(source, now.Id, this.name);
    await rename(source, this.mark, this.name).catch(tolerate(404));
  }

  /** The original once it meets the condition or is gone, or as it is at the deadline. */
  private async originalOnce(
    meets: (container: Container) => boolean,
    deadline: number,
  ): Promise<Container | undefined> {
    const { source, clock } = this.scope;
    for (;;) {
      const now = await inspect(source, this.original.Id);
      if (!now || meets(now) || clock.now() >= deadline) return now;
      await clock.sleep(POLL_MS);
    }
  }

  /** A container that was run with `--rm` vanishes when it stops. */
  private async recreateOriginal(): Promise<void> {
    const { source } = this.scope;
    const image = await placeImage(this.original, { source, target: source }, new Map());
    await launch(source, specOf(this.original, image));
  }
}

/** Removes a container's copy, unless a successor may be relying on it. */
export async function discardCopy(originalId: string, { source, target, action }: MoveScope): Promise<void> {
  const copy = await findCopy(target, originalId);
  if (!copy) return;
  const mark = markedName(copy);
  try {
    await rename(target, copy.Id, mark);
  } catch (error) {
    // An engine can't rename a container that waits to be restarted. No successor relies on such a copy.
    const now = await inspect(target, copy.Id);
    if (!now) return;
    if (!now.State.Restarting && now.RestartCount === 0) throw error;
    await action.fence();
    await remove(target, copy.Id, { force: true }).catch(tolerate(409));
    return;
  }
  try {
    const original = await inspect(source, originalId);
    // A deploy may have ended the original, or a successor may have. Only the lease tells which.
    if (!original || !isRunning(original) || isMarked(original)) await action.fence();
  } catch (error) {
    await rename(target, mark, nameOf(copy)).catch(tolerate(404));
    throw error;
  }
  // With `--rm`, the engine may be removing it already.
  await remove(target, mark, { force: true }).catch(tolerate(409));
}
