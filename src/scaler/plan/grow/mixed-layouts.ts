import { asked, compare, sum } from '../../../model/numbers.js';
import { groupBy } from '../../../util/collections.js';
import type { Bin, Item } from '../fit/bin.js';
import { type Counts, Filler, roomiestFirst, timesIn, without } from '../fit/filling.js';
import { inPackingOrder, largestFirst, runsOf } from '../fit/packing-order.js';
import { type Attempt, firstFit, firstFitOn, type Layout } from '../fit/packing.js';
import type { Shape } from '../fit/shapes.js';
import { type Bid, bidsOf, OfferChooser, type Rental } from './choose-offer.js';
import { undominated } from './favourites.js';
import { cheapestMix, type Kind } from './mix.js';
import { type Volume, volumeOf } from './pouring.js';

/** Items times their shapes, which is what the search's time goes by. */
const MOST_WORK = 10_000_000;
/** First fit on one kind of node is tried where it could save more than this share, for so many items in all. */
const ALONE = { saving: 0.015, items: 25_000 };

interface Offered extends Kind {
  bids: Bid[];
}

/** The items that still need a place, by shape. */
class Waiting {
  readonly shapes: Shape[];
  left: Counts;
  private readonly stacks: Item[][];

  constructor(items: readonly Item[]) {
    const runs = [...runsOf(items)].sort(([a], [b]) => compare(a.key, b.key));
    this.shapes = runs.map(([shape]) => shape);
    this.stacks = runs.map(([, stack]) => stack);
    this.left = this.stacks.map((stack) => stack.length);
  }

  /** Takes out those of the chosen shapes. */
  remove(isChosen: (index: number) => boolean): Item[] {
    const items = this.stacks.flatMap((stack, index) =>
      isChosen(index) ? stack.slice(stack.length - (this.left[index] as number)) : [],
    );
    this.left = this.left.map((count, index) => (isChosen(index) ? 0 : count));
    return items;
  }

  moveTo(bin: Bin, taken: Counts): void {
    this.stacks.forEach((stack, index) => {
      const first = stack.length - (this.left[index] as number);
      for (let at = first; at < first + (taken[index] as number); at++) bin.host(stack[at] as Item);
    });
    this.left = without(this.left, taken);
  }
}

/** Good layouts over several offers. None where units have rules between them, or very many shapes. */
export function mixedLayouts(attempt: Attempt): Layout[] | undefined {
  const { pool, needs, rented } = attempt;
  if (pool.offers().length < 2 || needs.items.some(({ shape }) => shape.ties)) return undefined;
  const mixed = mixBeside(attempt, (bin) => bin.isReady);
  if (!mixed) return undefined;
  const { layout, promising } = mixed;
  if (layout.rentals.length === rented.length && layout.homeless.length === 0) return [layout];

  const most = Math.floor(ALONE.items / (needs.items.length + pool.bins.length));
  const all = [layout, ...promising.slice(0, most).flatMap(({ bids }) => firstFits(attempt, bids))];
  // Nodes that were rented for these units may have been chosen by first fit, or may have joined since.
  const isInUse = (bin: Bin): boolean => bin.isReady && bin.load > 0;
  if (rented.length > 0 || !pool.bins.every(isInUse)) all.push(...firstFits(attempt, []));
  const joined = pool.bins.some((bin) => bin.isReady && !isInUse(bin)) && mixBeside(attempt, isInUse);
  if (joined) all.push(joined.layout);
  const fewest = Math.min(...all.map(({ homeless }) => homeless.length));
  return all.filter(({ homeless }) => homeless.length === fewest);
}

/**
 * First fit on the nodes that go first, then the other nodes are filled, then the cheapest mix is rented.
 * The kinds that are `promising` might beat that mix by themselves.
 */
function mixBeside(
  attempt: Attempt,
  goesFirst: (bin: Bin) => boolean,
): { layout: Layout; promising: Offered[] } | undefined {
  const { pool, rented, tariff } = attempt;
  const layout = firstFitOn(orderedFor(attempt, pool.bins.filter(goesFirst)), goesFirst);
  const waiting = new Waiting(layout.homeless);
  const { shapes } = waiting;
  if (shapes.length * layout.homeless.length > MOST_WORK) return undefined;
  const others = [...layout.bins.filter((bin) => !goesFirst(bin)), ...layout.rentals.map(({ bin }) => bin)];
  if (shapes.length > 0) fillEach(others, waiting);
  if (!waiting.left.some(Boolean)) return { layout: { ...layout, homeless: [], isSettled: true }, promising: [] };

  const kinds = kindsOf(bidsOf(pool, tariff), shapes);
  layout.homeless = waiting.remove((index) => !kinds.some(({ filler }) => filler.takes[index]));
  layout.isSettled = others.length === 0;
  const counts = waiting.left;
  const batches = counts.some(Boolean) ? cheapestMix(kinds, shapes, counts) : [];
  const chooser = new OfferChooser(pool, rented, tariff);
  for (const { kind, taken, times } of batches)
    for (let count = 0; count < times; count++) {
      const rental = chooser.oneOf(kind.bids) as Rental;
      waiting.moveTo(rental.bin, taken);
      layout.rentals.push(rental);
    }
  const cost = sum(batches, ({ kind, times }) => kind.cost * times);
  return { layout, promising: likeliestAlone(kinds, shapes, counts, (1 - ALONE.saving) * cost) };
}

function fillEach(bins: readonly Bin[], waiting: Waiting): void {
  let last: { key: string; taken: Counts } | undefined;
  for (const filler of bins.map((bin) => new Filler(bin, waiting.shapes)).sort(roomiestFirst)) {
    if (last?.key !== filler.key || timesIn(waiting.left, last.taken) === 0)
      last = { key: filler.key, taken: filler.fill(waiting.left) };
    waiting.moveTo(filler.bin, last.taken);
  }
}

function kindsOf(bids: readonly Bid[], shapes: readonly Shape[]): Offered[] {
  const byCost = groupBy(bids, ({ cost }) => cost);
  return undominated(bids, shapes).flatMap(({ bin, cost }) => {
    const filler = new Filler(bin, shapes);
    const alike = byCost.get(cost)?.filter((bid) => bid.bin === bin || new Filler(bid.bin, shapes).key === filler.key);
    return filler.takes.includes(true) ? { filler, cost, bids: alike ?? [] } : [];
  });
}

/** The kinds that might house all the units by themselves for less than `below`. */
function likeliestAlone(kinds: readonly Offered[], shapes: readonly Shape[], counts: Counts, below: number): Offered[] {
  const volume = volumeOf(shapes, counts);
  return kinds
    .map((kind) => ({ kind, bound: kind.cost * Math.ceil(nodesFor(kind.filler, volume)) }))
    .filter(({ kind, bound }) => bound < below && counts.every((count, index) => !count || kind.filler.takes[index]))
    .sort((a, b) => a.bound - b.bound)
    .map(({ kind }) => kind);
}

function nodesFor({ bin }: Filler, { memory, cpu, slots }: Volume): number {
  return Math.max(memory / bin.memory || 0, cpu / bin.cpu || 0, slots / bin.slots);
}

/** As if the rule had these offers alone. */
function firstFits(attempt: Attempt, bids: readonly Bid[]): Layout[] {
  const { pool, needs, rented } = attempt;
  const bins = [...pool.bins, ...[...rented, ...bids].map(({ offer }) => pool.emptyBin(offer))];
  const orders = needs.items.some(({ shape }) => shape.choosy) ? [inPackingOrder, largestFirst] : [inPackingOrder];
  return orders.map((order) => ({
    ...firstFit({ ...orderedFor(attempt, bins, order), favourites: () => bids }),
    isSettled: false,
  }));
}

/** The usual order goes by the largest offer, so one that is never rented would change the packing. This goes by `bins`. */
function orderedFor(attempt: Attempt, bins: readonly Bin[], order = inPackingOrder): Attempt {
  const { pool, needs } = attempt;
  if (bins.length === 0) return attempt;
  const largest = (key: 'memory' | 'cpu'): number =>
    bins.reduce((most, { site }) => Math.max(most, site.node[key] ?? 0), 0);
  const size = {
    memory: largest('memory') * pool.scaler.memoryRatio || Infinity,
    cpu: asked(largest('cpu')) || Infinity,
  };
  const headroom = needs.items.filter(({ cause }) => cause === 'headroom');
  const runs = runsOf(needs.items.filter(({ cause }) => cause !== 'headroom'));
  return { ...attempt, needs: { ...needs, items: order(runs, size).concat(headroom) } };
}
