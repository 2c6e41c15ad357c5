import type Docker from 'dockerode';
import type { Clock } from '../../../util/clock.js';
import { formatDuration } from '../../../util/format.js';
import type { ActionContext } from '../../provisioner.js';
import { type Container, isMarked, isRunning, LABELS, nameOf } from '../container.js';
import { type Engine, tolerate, withBody } from '../engine/engine.js';
import { inspect, listContainers } from '../inventory.js';
import type { ContainerSpec } from './copy.js';

// The calls that change a container take no signal: an engine carries on after its client has gone, so whoever
// cleans up after an abort needs to have seen the outcome.

const SLOW = { extraMs: 60_000 };
const DEFAULT_STOP_SECONDS = 10;
const LONGEST_STOP_SECONDS = 3600;
export const POLL_MS = 250;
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

export async function start(engine: Engine, id: string, name: string): Promise<void> {
  await engine.request(`starting ${name}`, SLOW, (docker) => docker.getContainer(id).start()).catch(tolerate(304));
}

/** How long the container has between its stop signal and being killed. */
export function stopTimeMs(container: Container): number {
  const seconds = (container.Config as { StopTimeout?: number | null }).StopTimeout ?? DEFAULT_STOP_SECONDS;
  return (seconds < 0 ? LONGEST_STOP_SECONDS : seconds) * 1000;
}

export async function stop(engine: Engine, handle: string, container: Container): Promise<void> {
  const options = { extraMs: SLOW.extraMs + stopTimeMs(container) };
  await engine.request(`stopping ${nameOf(container)}`, options, (docker) => docker.getContainer(handle).stop());
}

export async function rename(engine: Engine, handle: string, name: string): Promise<void> {
  await engine.request(`renaming a container to ${name}`, SLOW, (docker) =>
    docker.getContainer(handle).rename({ name }),
  );
}

/** Its anonymous volumes go with it. Only a disposable container that is moved has any. */
export async function remove(engine: Engine, handle: string, { force }: { force: boolean }): Promise<void> {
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

/** Waits until a copy passes its health check or, if it has none, has stayed running. Rejects with its fault otherwise. */
export async function awaitHealth(id: string, steadyMs: number, { target, action, clock }: MoveScope): Promise<void> {
  for (const began = clock.now(); ; await clock.sleep(POLL_MS, action.signal)) {
    const waited = clock.now() - began;
    const copy = await soundCopy(target, id, action.signal);
    const { Health } = copy.State;
    if (Health ? Health.Status === 'healthy' : waited >= steadyMs) return;
    if (Health && waited > verdictDueMs(copy))
      throw new Error(`the copy was not healthy after ${formatDuration(waited / 1000)}`);
  }
}

/** Rejects if anything is wrong with the copy. */
export async function soundCopy(engine: Engine, id: string, signal?: AbortSignal): Promise<Container> {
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
