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

interface Effort {
  kinds: number;
  stages: number;
  /** Kept at each stage, divided by the number of shapes. */
  drafts: number;
  /** A quick search that comes within this ratio of what the units would cost poured is taken as it is. */
  enough: number;
}

const QUICK: Effort = { kinds: 6, stages: 16, drafts: 1, enough: 1.04 };
const THOROUGH: Effort = { kinds: 32, stages: 64, drafts: 64, enough: 1.005 };
/** With so many shapes, and units times shapes, nodes fill evenly and a thorough search is slow. */
const VARIED = { shapes: 12, work: 80_000 };

/** How many nodes of each kind house these units for the least, in the order of their filling. Each shape must fit some kind. */
export function cheapestMix<K extends Kind>(all: readonly K[], shapes: readonly Shape[], counts: Counts): Batch<K>[] {
  const pouring = new Pouring(all, shapes, counts);
  const search = new Search<K>(shapes, counts);
  const kindsFor = ({ kinds }: Effort): K[] =>
    shortlist(all, { shapes, demand: search.demand, pouring }, kinds).sort((a, b) => roomiestFirst(a.filler, b.filler));
  search.over(kindsFor(QUICK), QUICK);
  const isVaried = shapes.length >= VARIED.shapes && shapes.length * search.demand.slots >= VARIED.work;
  const effort = isVaried ? QUICK : THOROUGH;
  if (search.cost <= effort.enough * pouring.estimateOf(counts, search.demand).least) return search.batches();

  const kinds = kindsFor(effort);
  if (effort !== QUICK) search.over(kinds, effort);
  // A kind that only looks cheap can crowd the best drafts out, so each that was chosen is left out in turn.
  for (const chosen of new Set(search.batches().map(({ kind }) => kind)))
    search.over(
      kinds.filter((kind) => kind !== chosen),
      effort,
    );
  return search.batches();
}

/** The kinds that lose least where they take a part of the demand, and for each shape the one that takes it cheapest. */
function shortlist<K extends Kind>(
  all: readonly K[],
  { shapes, demand, pouring }: { shapes: readonly Shape[]; demand: Volume; pouring: Pouring },
  most: number,
): K[] {
  if (all.length <= most) return all.slice();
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
  readonly demand: Volume;
  private cheapest: Draft<K> | undefined;
  private drafts: Draft<K>[] = [];
  private effort = QUICK;

  constructor(
    private readonly shapes: readonly Shape[],
    private readonly counts: Counts,
  ) {
    this.demand = volumeOf(shapes, counts);
  }

  get cost(): number {
    return this.cheapest?.cost ?? Infinity;
  }

  /** Looks for a mix of these kinds that is cheaper than any found so far. */
  over(kinds: readonly K[], effort: Effort): void {
    this.effort = effort;
    const { shapes, counts, demand } = this;
    this.drafts = [{ last: undefined, left: counts, volume: demand, cost: 0, bound: 0, likely: 0 }];
    for (const [index, kind] of kinds.entries())
      if (this.drafts.length > 0) this.extend(kind, new Pouring(kinds.slice(index), shapes, counts));
  }

  /** Of the cheapest mix. */
  batches(): Batch<K>[] {
    const batches: Batch<K>[] = [];
    for (let batch = this.cheapest?.last; batch; batch = batch.before) batches.push(batch);
    return batches.reverse();
  }

  /** Tries any number of nodes of this kind after each draft. `pouring` is over it and the kinds that are to come. */
  private extend(kind: K, pouring: Pouring): void {
    const byStage = Array.from({ length: this.effort.stages + 1 }, (): Draft<K>[] => []);
    const enter = (draft: Draft<K> | undefined): void => {
      if (!draft || draft.cost >= this.cost) return;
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
        if (kept.length >= this.effort.drafts / this.shapes.length) break;
        if (draft.bound < this.cost && !kept.some((other) => outdoes(other, draft))) kept.push(draft);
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
      const toGo = this.shareOf(volume) - 1 + (stage + 1) / this.effort.stages;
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
    return Math.floor((1 - this.shareOf(volume)) * this.effort.stages);
  }
}

function outdoes(one: Draft<Kind>, other: Draft<Kind>): boolean {
  return one.cost <= other.cost && one.left.every((count, index) => count <= (other.left[index] as number));
}
