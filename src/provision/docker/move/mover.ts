import pLimit from 'p-limit';
import type { Clock } from '../../../util/clock.js';
import { messageOf } from '../../../util/errors.js';
import type { ActionContext, UnitMove } from '../../provisioner.js';
import { type Container, deployedAt, isMarked, isRunning, labelOf, LABELS, nameOf, shortId } from '../container.js';
import type { Engine } from '../engine/engine.js';
import type { DockerConfig } from '../config.js';
import type { Hosts } from '../hosts.js';
import { inspect, type Inventory, listContainers, readInfo, readInventory } from '../inventory.js';
import { obstacleTo } from '../units.js';
import { placeImage, placeNetworks, specOf } from './copy.js';
import { awaitHealth, discardCopy, findCopy, Handover, launch, type MoveScope, rename } from './handover.js';

const MOVES_AT_ONCE = 3;

/** Moves containers between engines: a copy starts, proves itself, and only then takes over. */
export class Mover {
  constructor(
    private readonly hosts: Hosts<DockerConfig>,
    private readonly clock: Clock,
  ) {}

  /** After a failure no further move begins, and those under way end before it is reported. */
  async moveAll(moves: UnitMove[], action: ActionContext): Promise<void> {
    const failures: unknown[] = [];
    await pLimit(MOVES_AT_ONCE).map(moves, async (move) => {
      if (failures.length > 0) return;
      await this.move(move, action)
        .then(() => action.moved?.(move))
        .catch((error: unknown) => failures.push(error));
    });
    if (failures.length > 0) throw failures[0];
  }

  async move(move: UnitMove, action: ActionContext): Promise<void> {
    await this.settle(move, action);
    const scope = this.scopeOf(move, action);
    const { source, target } = scope;
    const original = await inspect(source, move.unit, action.signal);
    if (!original || !(original.State.Running || original.State.Status === 'created')) {
      return action.step(`${shortId(move.unit)} no longer runs on ${source.label}, so there is nothing to move`);
    }
    const name = nameOf(original);
    try {
      // The plan may be older than a change on either engine.
      const [here, there] = await Promise.all([this.read(source, action.signal), this.read(target, action.signal)]);
      const obstacle = obstacleTo(original, here, there);
      if (obstacle) throw new Error(obstacle);
      await action.step(`Moving ${name} from ${source.label} to ${target.label}`);
      await this.copyAndHandOver(original, scope);
    } catch (error) {
      if (error === action.signal.reason) throw error;
      throw new Error(`${name} was not moved to ${target.label}: ${messageOf(error)}`, { cause: error });
    }
    await action.step(`Moved ${name} to ${target.label}`);
  }

  async settle(move: UnitMove, action: ActionContext): Promise<void> {
    const scope = this.scopeOf(move, action);
    const [original, copy] = await Promise.all([
      inspect(scope.source, move.unit, action.signal),
      findCopy(scope.target, move.unit, action.signal),
    ]);
    if (copy && !isRunning(original) && (await this.wasReplaced(copy, scope))) {
      await discardCopy(move.unit, scope);
      return action.step(`Discarded the copy of ${nameOf(copy)}, since a deploy replaced the original`);
    }
    if (!original && copy && isMarked(copy)) await rename(scope.target, copy.Id, nameOf(copy));
    if (!original || (!copy && !isMarked(original))) return;

    const handover = new Handover(original, scope);
    await handover.resume();
    try {
      if (!copy) throw new Error('the copy is gone');
      await awaitHealth(copy.Id, this.hosts.config.steadyFor, scope);
      await handover.finish(copy.Id);
      await action.step(`Finished the interrupted move of ${nameOf(original)} to ${scope.target.label}`);
    } catch (error) {
      await handover.undo();
      await action.step(`Undid the interrupted move of ${nameOf(original)}: ${messageOf(error)}`);
      action.signal.throwIfAborted();
      await action.fence();
    }
  }

  private scopeOf({ from, to }: UnitMove, action: ActionContext): MoveScope {
    return { source: this.hosts.ofNode(from), target: this.hosts.ofNode(to), action, clock: this.clock };
  }

  /** Whether a deploy has put another container on the source under the name. One that a move brought is no deploy. */
  private async wasReplaced(copy: Container, { source, action }: MoveScope): Promise<boolean> {
    const entry = (await listContainers(source, action.signal)).find(({ Names }) => Names.includes(`/${nameOf(copy)}`));
    const namesake = entry && (await inspect(source, entry.Id, action.signal));
    return namesake !== undefined && isRunning(namesake) && !labelOf(namesake, LABELS.movedFrom);
  }

  private async read(engine: Engine, signal: AbortSignal): Promise<Inventory> {
    return readInventory(engine, await readInfo(engine, signal), this.clock, { fresh: false, signal });
  }

  private async copyAndHandOver(original: Container, scope: MoveScope): Promise<void> {
    const { source, target, action } = scope;
    const route = { source, target, signal: action.signal };
    const image = await placeImage(original, route, this.hosts.config.registries);
    await placeNetworks(original, route);
    action.signal.throwIfAborted();
    const handover = new Handover(original, scope);
    try {
      const lineage = { [LABELS.movedFrom]: original.Id, [LABELS.deployedAt]: deployedAt(original) };
      const copyId = await launch(target, specOf(original, image, lineage));
      await action.step(`Started a copy of ${nameOf(original)} on ${target.label}`);
      await awaitHealth(copyId, this.hosts.config.steadyFor, scope);
      await handover.finish(copyId);
    } catch (error) {
      await handover.undo().catch((failure: unknown) => {
        throw new Error(`${messageOf(error)}; its copy may remain, because ${messageOf(failure)}`, { cause: error });
      });
      throw error;
    }
  }
}
