import type { Bin } from './bin.js';
import type { Size } from './packing-order.js';
import type { Shape } from './shapes.js';

export interface Extremes {
  /** The least that any unit asks. A bin with less left is full, and no search looks at it again. */
  smallestUnit: Size;
  largestNode: Size;
}

/** Where the emptiest bins lack room, a search for the emptiest settles for the best that it finds in this many more steps. */
const MOST_STEPS = 100;

const MEMORY = 0;
const CPU = 1;
/** Negated, so that every field of a branch is the maximum of its children's. */
const LOAD = 2;
/** The scarcer of the two, which rules out a branch where one bin has only memory left and another only CPU. */
const SCARCER = 3;
const FIELDS = 4;

/**
 * Bins in a fixed order, under a binary tree whose branches hold the most room and the least load beneath them.
 *
 * The figures may be too hopeful: a bin that fills up is corrected when a search next meets it, so a placement costs
 * nothing in the trees that it did not use. Only a bin that regains room has to tell its trees.
 */
export class RoomTree {
  readonly bins: Bin[] = [];
  private leaves = 1;
  private cells: number[] = [];
  /** The branches that a search has yet to try. */
  private readonly stack: number[] = [];
  /** The position that `emptiest` gave last. */
  private lastGiven = 0;

  constructor(
    bins: readonly Bin[],
    private readonly extremes: Extremes,
  ) {
    for (const bin of bins) this.enrol(bin);
    this.build();
  }

  add(bin: Bin): void {
    this.enrol(bin);
    if (this.bins.length > this.leaves) this.build();
    else this.refresh(this.bins.length - 1);
  }

  /** The position of the first bin from `start` on that has room, or -1. */
  firstFit(shape: Shape, start = 0): number {
    if (start >= this.bins.length) return -1;
    const scarcer = this.scarcer(shape.memory, shape.cpu);
    let branch = start === 0 ? 1 : this.leaves + start;
    while (branch > 0) {
      if (this.mayHold(branch, shape, scarcer)) {
        if (branch < this.leaves) {
          branch *= 2;
          continue;
        }
        const position = branch - this.leaves;
        if (this.bins[position]?.hasRoom(shape)) return position;
        this.refresh(position);
      }
      while (branch % 2 === 1) branch >>= 1;
      if (branch > 0) branch++;
    }
    return -1;
  }

  /** The bin with room that runs the fewest units, and fewer than `below`. */
  emptiest(shape: Shape, below = Infinity): Bin | undefined {
    // Equally empty bins are given in turn, so the next one usually spares a search from the root.
    this.refresh(this.lastGiven);
    const next = this.bins[this.lastGiven + 1];
    if (!next || next.load >= below || next.load > -this.cell(1, LOAD) || !next.hasRoom(shape))
      return this.searchEmptiest(shape, below);
    this.lastGiven++;
    return next;
  }

  private searchEmptiest(shape: Shape, below: number): Bin | undefined {
    const { stack } = this;
    const scarcer = this.scarcer(shape.memory, shape.cpu);
    let found: Bin | undefined;
    let stepsLeft = MOST_STEPS;
    let depth = 0;
    for (let branch = 1; branch > 0 && stepsLeft > 0;) {
      if (found) stepsLeft--;
      const mayHelp = -this.cell(branch, LOAD) < below && this.mayHold(branch, shape, scarcer);
      if (mayHelp && branch < this.leaves) {
        const left = 2 * branch;
        branch = this.cell(left, LOAD) >= this.cell(left + 1, LOAD) ? left : left + 1;
        stack[depth++] = branch ^ 1;
        continue;
      }
      const bin = mayHelp ? this.bins[branch - this.leaves] : undefined;
      if (bin) this.refresh(branch - this.leaves);
      if (bin && bin.load < below && bin.hasRoom(shape)) {
        found = bin;
        this.lastGiven = branch - this.leaves;
        below = bin.load;
        if (-this.cell(1, LOAD) >= below) break;
      }
      branch = depth > 0 ? (stack[--depth] as number) : 0;
    }
    return found;
  }

  private enrol(bin: Bin): void {
    const position = this.bins.push(bin) - 1;
    bin.watchers.push(() => this.refresh(position));
  }

  private cell(branch: number, field: number): number {
    return this.cells[branch * FIELDS + field] ?? -Infinity;
  }

  private mayHold(branch: number, { memory, cpu }: Shape, scarcer: number): boolean {
    return (
      this.cell(branch, SCARCER) >= scarcer && this.cell(branch, MEMORY) >= memory && this.cell(branch, CPU) >= cpu
    );
  }

  private scarcer(memory: number, cpu: number): number {
    const { largestNode } = this.extremes;
    return Math.min(memory / largestNode.memory || 0, cpu / largestNode.cpu || 0);
  }

  private build(): void {
    while (this.leaves < this.bins.length) this.leaves *= 2;
    this.cells = new Array<number>(2 * this.leaves * FIELDS).fill(-Infinity);
    for (let position = 0; position < this.bins.length; position++) this.readLeaf(position);
    for (let branch = this.leaves - 1; branch > 0; branch--) this.readChildren(branch);
  }

  private refresh(position: number): void {
    let changed = this.readLeaf(position);
    for (let branch = (this.leaves + position) >> 1; changed && branch > 0; branch >>= 1) {
      changed = this.readChildren(branch);
    }
  }

  private readLeaf(position: number): boolean {
    const bin = this.bins[position];
    const leaf = this.leaves + position;
    const { smallestUnit } = this.extremes;
    const cpu = Math.max(0, bin?.cpu ?? 0);
    if (!bin || bin.closed || bin.slots < 1 || bin.memory < smallestUnit.memory || cpu < smallestUnit.cpu) {
      return this.write(leaf, -Infinity, -Infinity, -Infinity, -Infinity);
    }
    return this.write(leaf, bin.memory, cpu, -bin.load, this.scarcer(bin.memory, cpu));
  }

  private readChildren(branch: number): boolean {
    const left = 2 * branch;
    return this.write(
      branch,
      Math.max(this.cell(left, MEMORY), this.cell(left + 1, MEMORY)),
      Math.max(this.cell(left, CPU), this.cell(left + 1, CPU)),
      Math.max(this.cell(left, LOAD), this.cell(left + 1, LOAD)),
      Math.max(this.cell(left, SCARCER), this.cell(left + 1, SCARCER)),
    );
  }

  /** Whether anything changed. */
  private write(branch: number, memory: number, cpu: number, load: number, scarcer: number): boolean {
    const { cells } = this;
    const at = branch * FIELDS;
    const isSame = cells[at + MEMORY] === memory && cells[at + CPU] === cpu && cells[at + LOAD] === load;
    if (isSame && cells[at + SCARCER] === scarcer) return false;
    cells[at + MEMORY] = memory;
    cells[at + CPU] = cpu;
    cells[at + LOAD] = load;
    cells[at + SCARCER] = scarcer;
    return true;
  }
}
