import { compare } from '../../../model/numbers.js';
import { labelsKey } from '../grow/offers.js';
import type { Bin } from './bin.js';
import type { Shape } from './shapes.js';

/** How many units there are of each shape in a list. */
export type Counts = readonly number[];

/** Fills one node at a time, each with the units that suit its proportions. First fit can't where nodes differ in those. */
export class Filler {
  /** Equal for bins that are filled alike. */
  readonly key: string;
  readonly takes: boolean[];

  constructor(
    readonly bin: Bin,
    private readonly shapes: readonly Shape[],
  ) {
    this.takes = shapes.map((shape) => bin.accepts(shape));
    const resources = shapes.some((shape) => shape.resources) ? labelsKey(bin.site.node.resources) : '';
    this.key = `${this.takes.map(Number).join('')} ${bin.memory} ${bin.cpu} ${bin.slots} ${resources}`;
  }

  /** What the bin takes of the units that are left. The next such bin takes the same, while as many are left. */
  fill(left: Counts): Counts {
    const { shapes } = this;
    const bin = this.bin.copy();
    const taken = left.map(() => 0);
    const open = left.map((count, index) => count > 0 && this.takes[index] === true);
    for (let index = this.next(bin, open); index >= 0; index = this.next(bin, open)) {
      const shape = shapes[index] as Shape;
      const [had, most] = [taken[index] as number, left[index] as number];
      // A quarter of the room at once, since only the last few units decide how well it is used.
      const count = shape.claims ? 1 : Math.min(most - had, Math.ceil(bin.roomFor(shape, Infinity) / 4));
      for (let unit = 0; unit < count; unit++) bin.occupy(shape);
      taken[index] = had + count;
      open[index] = had + count < most;
    }
    return taken;
  }

  /** The shape that is large and in the proportions of the room that is left. Those with few nodes to choose from go first. */
  private next(bin: Bin, open: boolean[]): number {
    const { shapes, bin: empty } = this;
    const [memory, cpu, slots] = [
      bin.memory / empty.memory || 0,
      bin.cpu / empty.cpu || 0,
      bin.slots / empty.slots || 0,
    ];
    const slot = 1 / empty.slots;
    let [found, top] = [-1, -1];
    for (let index = 0; index < shapes.length; index++) {
      const shape = shapes[index] as Shape;
      if (!open[index] || !(open[index] = bin.hasRoom(shape))) continue;
      const ownMemory = shape.memory / empty.memory || 0;
      const ownCpu = shape.cpu / empty.cpu || 0;
      const along = ownMemory * memory + ownCpu * cpu + slot * slots;
      const size = ownMemory * ownMemory + ownCpu * ownCpu + slot * slot;
      const score = ((along * along * along) / size || 0) + (shape.choosy ? 100 : 0);
      if (score <= top) continue;
      found = index;
      top = score;
    }
    return found;
  }
}

/** The order in which nodes are filled. It depends on no price and on no other offer, so the next pass finds the same. */
export function roomiestFirst({ bin: a, key }: Filler, { bin: b, key: other }: Filler): number {
  return compare(b.memory, a.memory) || compare(b.cpu, a.cpu) || compare(b.slots, a.slots) || compare(other, key);
}

export function without(left: Counts, taken: Counts, times = 1): Counts {
  return left.map((count, index) => count - times * (taken[index] as number));
}

/** How many nodes in a row can take the same. */
export function timesIn(left: Counts, taken: Counts): number {
  return taken.reduce(
    (most, count, index) => (count ? Math.min(most, Math.floor((left[index] as number) / count)) : most),
    Infinity,
  );
}
