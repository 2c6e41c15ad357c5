import { messageOf } from '../../../util/errors.js';
import { type Container, isMarked, isRunning, markedName, nameOf } from '../container.js';
import { EngineError, tolerate } from '../engine/engine.js';
import { inspect } from '../inventory.js';
import {
  findCopy,
  launch,
  type MoveScope,
  POLL_MS,
  remove,
  rename,
  soundCopy,
  start,
  stop,
  stopTimeMs,
} from './commands.js';
import { placeImage, specOf } from './copy.js';

const KILL_MS = 2000;
const AUTO_REMOVAL_MS = 30_000;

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
    const { source } = this.scope;
    const now = await inspect(source, this.original.Id);
    if (!now || !isRunning(now) || now.Name !== this.original.Name) {
      throw new Error('the original was stopped or replaced meanwhile');
    }
    await rename(source, now.Id, this.mark);
  }

  private async stopOriginal(): Promise<void> {
    const { source } = this.scope;
    try {
      await stop(source, this.mark, this.original);
    } catch (error) {
      const status = error instanceof EngineError ? error.status : undefined;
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
