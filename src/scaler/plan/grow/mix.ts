import { sum } from '../../../model/numbers.js';
import { best } from '../../../util/collections.js';
import { type Counts, type Filler, roomiestFirst, timesIn, without } from '../fit/filling.js';
import type { Shape } from '../fit/shapes.js';
import { Pouring, type Volume, volumeOf } from './pouring.js';

/** The offers that cost the same and are filled alike. */
export interface Kind {
  filler: Filler;
  cost: number;
}

/** Some nodes that each take the same, after those of `before`. */
export interface Batch<K extends Kind = Kind> {
  kind: K;
  taken: Counts;
  times: number;
  before: Batch<K> | undefined;
}

/** A mix that is not finished. */
interface Draft<K extends Kind> {
  last: Batch<K> | undefined;
  left: Counts;
  volume: Volume;
  cost: number;
  /** The least that it can cost when it is finished. */
  bound: number;
  /** What it is ranked by. */
  likely: number;
}

/** `drafts` are kept at each stage, divided by the number of shapes. */
const THOROUGH = { kinds: 32, stages: 64, drafts: 64 };
/** Many units of many shapes fill a node evenly, so the bound is a good guide, and each draft is dear. */
const QUICK = { kinds: 6, stages: 24, drafts: 1, fromShapes: 12, fromWork: 80_000 };

/** How many nodes of each kind house these units for the least, in the order of their filling. Each shape must fit some kind. */
export function cheapestMix<K extends Kind>(all: readonly K[], shapes: readonly Shape[], counts: Counts): Batch<K>[] {
  const isQuick = shapes.length >= QUICK.fromShapes && shapes.length * sum(counts, (count) => count) >= QUICK.fromWork;
  const effort = isQuick ? QUICK : THOROUGH;
  const kinds = shortlist(all, shapes, counts, effort.kinds).sort((a, b) => roomiestFirst(a.filler, b.filler));
  const search = new Search<K>(shapes, counts, effort.stages, Math.ceil(effort.drafts / shapes.length));
  kinds.forEach((kind, index) => search.extend(kind, new Pouring(kinds.slice(index), shapes, counts)));
  const batches: Batch<K>[] = [];
  for (let batch = search.cheapest?.last; batch; batch = batch.before) batches.push(batch);
  return batches.reverse();
}

/** The kinds that lose least where they take a part of the demand, and for each shape the one that takes it cheapest. */
function shortlist<K extends Kind>(all: readonly K[], shapes: readonly Shape[], counts: Counts, most: number): K[] {
  if (all.length <= most) return all.slice();
  const pouring = new Pouring(all, shapes, counts);
  const demand = volumeOf(shapes, counts);
  const part = pouring.costOf(demand) / 4;
  const ranked = all.map((kind) => {
    const { bin } = kind.filler;
    const nodes = Math.ceil(part / kind.cost) || 1;
    const rest = (key: keyof Volume): number => Math.max(0, demand[key] - nodes * bin[key]);
    const total =
      nodes * kind.cost + pouring.costOf({ memory: rest('memory'), cpu: rest('cpu'), slots: rest('slots') });
    return { kind, total };
  });
  const likeliest = ranked.sort((a, b) => a.total - b.total).slice(0, most);
  const thriftiest = shapes.flatMap((shape, index) => {
    const rateOf = ({ cost, filler }: Kind): number => cost / filler.bin.roomFor(shape);
    const takers = all.filter(({ filler }) => filler.takes[index]);
    return best(takers, (a, b) => rateOf(a) - rateOf(b)) ?? [];
  });
  return [...new Set([...likeliest.map(({ kind }) => kind), ...thriftiest])];
}

/** A beam search over the kinds in turn. Drafts compete only with those at the same stage, which have housed about as much. */
class Search<K extends Kind> {
  cheapest: Draft<K> | undefined;
  private drafts: Draft<K>[];
  private readonly demand: Volume;

  constructor(
    private readonly shapes: readonly Shape[],
    counts: Counts,
    private readonly stages: number,
    private readonly width: number,
  ) {
    this.demand = volumeOf(shapes, counts);
    this.drafts = [{ last: undefined, left: counts, volume: this.demand, cost: 0, bound: 0, likely: 0 }];
  }

  /** Tries any number of nodes of this kind after each draft. `pouring` is over it and the kinds that are to come. */
  extend(kind: K, pouring: Pouring): void {
    const byStage = Array.from({ length: this.stages + 1 }, (): Draft<K>[] => []);
    const enter = (draft: Draft<K> | undefined): void => {
      if (!draft || draft.cost >= (this.cheapest?.cost ?? Infinity)) return;
      const { least, likely } = pouring.estimateOf(draft.left, draft.volume);
      draft.bound = draft.cost + least;
      draft.likely = draft.cost + likely;
      if (draft.volume.slots === 0) this.cheapest = draft;
      else byStage[this.stageOf(draft.volume)]?.push(draft);
    };
    this.drafts.forEach(enter);
    this.drafts = [];
    for (const rivals of byStage) {
      const kept: Draft<K>[] = [];
      for (const draft of rivals.sort((a, b) => a.likely - b.likely || a.cost - b.cost)) {
        if (kept.length === this.width) break;
        if (draft.bound < (this.cheapest?.cost ?? Infinity) && !kept.some((other) => outdoes(other, draft)))
          kept.push(draft);
      }
      rivals.length = 0;
      for (const draft of kept) enter(this.advanced(draft, kind));
      // Those that are still at this stage lack one node, or hold all that the kind can take.
      this.drafts.push(...kept, ...rivals);
      for (const draft of rivals.slice()) enter(this.advanced(draft, kind));
    }
  }

  /** With enough nodes of the kind to reach a later stage, or to take all that they can. */
  private advanced(draft: Draft<K>, kind: K): Draft<K> | undefined {
    let { last, left, volume, cost } = draft;
    const stage = this.stageOf(volume);
    while (volume.slots > 0 && this.stageOf(volume) === stage) {
      const isRepeated = last?.kind === kind && timesIn(left, last.taken) > 0;
      const taken = last && isRepeated ? last.taken : kind.filler.fill(left);
      const each = volumeOf(this.shapes, taken);
      if (each.slots === 0) break;
      const toGo = this.shareOf(volume) - 1 + (stage + 1) / this.stages;
      let times = Math.min(timesIn(left, taken), Math.max(1, Math.ceil(toGo / this.shareOf(each))));
      // It stops short of the last node, where a smaller kind may do.
      if (times * each.slots === volume.slots && (times > 1 || last !== draft.last)) times--;
      if (times === 0) break;
      last = { kind, taken, times, before: last };
      left = without(left, taken, times);
      volume = volumeOf(this.shapes, left);
      cost += times * kind.cost;
    }
    return last === draft.last ? undefined : { last, left, volume, cost, bound: cost, likely: cost };
  }

  private shareOf({ memory, cpu, slots }: Volume): number {
    const { demand } = this;
    const ofSlots = slots / demand.slots;
    return (
      ((demand.memory ? memory / demand.memory : ofSlots) + (demand.cpu ? cpu / demand.cpu : ofSlots) + ofSlots) / 3
    );
  }

  private stageOf(volume: Volume): number {
    return Math.floor((1 - this.shareOf(volume)) * this.stages);
  }
}

function outdoes(one: Draft<Kind>, other: Draft<Kind>): boolean {
  return one.cost <= other.cost && one.left.every((count, index) => count <= (other.left[index] as number));
}
