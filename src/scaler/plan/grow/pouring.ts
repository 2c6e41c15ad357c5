import type { Counts, Filler } from '../fit/filling.js';
import type { Shape } from '../fit/shapes.js';
import type { Kind } from './mix.js';

/** What some units ask for in all. */
export interface Volume {
  memory: number;
  cpu: number;
  slots: number;
}

/** In so many steps, the weight is shared between memory, CPU and slots. */
const STEPS = 10;
/** A packing costs about this far from poured toward each shape on nodes of its own. Found by trial. */
const APART = 0.4;

export function volumeOf(shapes: readonly Shape[], counts: Counts): Volume {
  const volume = { memory: 0, cpu: 0, slots: 0 };
  for (let index = 0; index < shapes.length; index++) {
    const shape = shapes[index] as Shape;
    const count = counts[index] as number;
    volume.memory += count * shape.memory;
    volume.cpu += count * shape.cpu;
    volume.slots += count;
  }
  return volume;
}

/** What units would cost if they could be poured into nodes of these kinds. No packing costs less. */
export class Pouring {
  /** Prices of a byte, a CPU and a slot at which no node is worth more than it costs. */
  private readonly prices: Volume[] = [];
  /** For each shape, the least that one unit costs on nodes that hold nothing else. */
  private readonly rates: number[];

  constructor(kinds: readonly Kind[], shapes: readonly Shape[], counts: Counts) {
    const demand = volumeOf(shapes, counts);
    const offers = kinds.map(({ cost, filler }) => ({ cost, room: roomOf(filler, shapes, counts) }));
    for (let a = 0; a <= STEPS; a++)
      for (let b = 0; a + b <= STEPS; b++) {
        const [memory, cpu, slots] = [a / (demand.memory || 1), b / (demand.cpu || 1), (STEPS - a - b) / demand.slots];
        let scale = Infinity;
        for (const { cost, room } of offers) scale = Math.min(scale, cost / worthOf(room, { memory, cpu, slots }));
        if (scale > 0) this.prices.push({ memory: memory * scale, cpu: cpu * scale, slots: slots * scale });
      }
    this.rates = shapes.map((shape, index) =>
      kinds.reduce(
        (least, { cost, filler }) =>
          filler.takes[index] ? Math.min(least, cost / filler.bin.roomFor(shape, Infinity)) : least,
        Infinity,
      ),
    );
  }

  costOf(volume: Volume): number {
    let most = 0;
    for (const prices of this.prices) most = Math.max(most, worthOf(volume, prices) || 0);
    return most;
  }

  /** `least` is as `costOf`, but a unit that fits badly or nowhere counts as such. */
  estimateOf(counts: Counts, volume: Volume): { least: number; likely: number } {
    let [least, apart] = [this.costOf(volume), 0];
    counts.forEach((count, index) => {
      const own = count && count * (this.rates[index] as number);
      least = Math.max(least, own);
      apart += own;
    });
    return { least, likely: (1 - APART) * least + APART * apart };
  }
}

/** Unlimited room is worth nothing where it has no price. */
function worthOf({ memory, cpu, slots }: Volume, prices: Volume): number {
  return (memory * prices.memory || 0) + (Math.max(0, cpu) * prices.cpu || 0) + (slots * prices.slots || 0);
}

/** What a node can use of its room. It holds whole units, so no more of them than of the smallest, and each at most the largest. */
function roomOf({ bin, takes }: Filler, shapes: readonly Shape[], counts: Counts): Volume {
  const own = shapes.filter((_, index) => takes[index] && counts[index]);
  const fitting = (key: 'memory' | 'cpu'): number => {
    const least = Math.min(...own.map((shape) => shape[key]));
    return least > 0 && own.length > 0 ? Math.floor(bin[key] / least) : Infinity;
  };
  const slots = Math.min(bin.slots, fitting('memory'), fitting('cpu'));
  const most = (key: 'memory' | 'cpu'): number =>
    Math.min(bin[key], slots * Math.max(0, ...own.map((shape) => shape[key])) || 0);
  return { memory: most('memory'), cpu: most('cpu'), slots };
}
