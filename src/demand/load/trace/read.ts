import { InputError } from '../../../util/errors.js';
import { plural, truncate } from '../../../util/format.js';
import { LIMITS } from '../../../util/input/limits.js';
import { readTextFile } from '../../../util/input/text-file.js';
import {
  type DateOrder,
  dateOrderOf,
  dateReader,
  type DecimalMark,
  decimalMarkOf,
  isMissing,
  numberOf,
  wallClockOf,
} from './cells.js';
import { type Column, type ColumnChoice, type Layout, layoutOf } from './columns.js';
import { type Row, rowsOf } from './rows.js';
import { describeLongGap, type Trace, traceOf, usualSpacing } from './trace.js';

const DAY_MS = 86_400_000;
/** A Monday, for traces that tell no date. */
const DEFAULT_START = Date.UTC(2001, 0, 1);
const SPREADSHEET_EPOCH = Date.UTC(1899, 11, 30);
const LATEST_TIME = Date.UTC(3000, 0);
/** The least time that is read as an epoch in each unit, with its milliseconds. */
const EPOCHS = [
  [1e17, 1e-6],
  [1e14, 1e-3],
  [1e11, 1],
  [1e8, 1000],
] as const;
const NAMED_UNITS = [
  [/(^|[^a-z])(ms|millis\w*)\b/i, 1],
  [/(^|[^a-z])min(ute)?s?\b/i, 60_000],
  [/(^|[^a-z])(hours?|h)\b/i, 3600_000],
  [/(^|[^a-z])days?\b/i, DAY_MS],
] as const;
/** Clocks that go back repeat an hour. More repeats than this are several series in one column. */
const MOST_REPEATED_SHARE = 0.05;

export interface TraceOptions extends ColumnChoice {
  dates?: DateOrder;
  decimal?: DecimalMark;
  /** Of times that name no offset. Default: UTC. */
  timezone?: string;
  /** When a trace begins that tells no date. */
  start?: number;
  warn?: (text: string) => void;
}

export async function readTrace(file: string, options: TraceOptions = {}): Promise<Trace> {
  return parseTrace(await readTextFile(file, LIMITS.trace), file, options);
}

/** A trace from CSV, or an InputError that names the line and the fix. */
export function parseTrace(text: string, file: string, options: TraceOptions = {}): Trace {
  const { rows, delimiter } = rowsOf(text, file);
  return new TraceReader(file, delimiter, layoutOf(rows, file, options), options).read();
}

class TraceReader {
  constructor(
    private readonly file: string,
    private readonly delimiter: string,
    private readonly layout: Layout,
    private readonly options: TraceOptions,
  ) {}

  read(): Trace {
    const { data, width } = this.layout;
    const wide = data.find(({ cells }) => cells.slice(width).some((cell) => cell !== ''));
    if (wide) {
      const fix = 'put numbers with a comma in quotes, or separate the cells with semicolons';
      throw this.fault(wide, `has ${wide.cells.length} cells where ${width} are expected; ${fix}`);
    }
    const loads = this.loads();
    const times = this.times();
    const known = data.map((_, index) => index).filter((index) => !Number.isNaN(loads[index]));
    if (known.length === 0) throw new InputError(`${this.file}: the load column is empty; pick another with --column`);
    const blank = data[loads.findIndex(Number.isNaN)];
    if (blank)
      this.warn(`skipping ${plural(data.length - known.length, 'row')} without a load, from line ${blank.line}`);
    return this.inOrder(known, times, loads);
  }

  /** NaN for a gap. */
  private loads(): number[] {
    return this.numbers(this.layout.load).map((load, index) => {
      const row = this.layout.data[index] as Row;
      const cell = row.cells[this.layout.load.index] ?? '';
      if (cell === '' || isMissing(cell) || this.lacksTime(row)) return NaN;
      if (load < 0) throw this.fault(row, `the load ${quoted(cell)} is negative; correct it or remove the row`);
      if (Number.isFinite(load)) return load + 0;
      throw this.fault(row, `the load ${quoted(cell)} is not a number; write a plain number, or leave the cell empty`);
    });
  }

  private lacksTime({ cells }: Row): boolean {
    const { time } = this.layout;
    return time !== undefined && isMissing(cells[time.index] ?? '');
  }

  private numbers({ index }: Column): number[] {
    const cells = this.layout.data.map((row) => row.cells[index] ?? '');
    const mark = this.options.decimal ?? decimalMarkOf(cells, this.delimiter);
    if (typeof mark === 'string') return cells.map((cell) => numberOf(cell, mark));
    const cell = cells[mark.ambiguous] ?? '';
    throw this.fault(
      this.layout.data[mark.ambiguous] as Row,
      `${quoted(cell)} may be ${numberOf(cell, 'point')} or ${numberOf(cell, 'comma')}; ` +
        'say which with --decimal point or --decimal comma',
    );
  }

  private times(): number[] {
    const { data, time } = this.layout;
    const { every, start = DEFAULT_START } = this.options;
    if (!time) {
      if (every !== undefined) return data.map((_, index) => start + index * every * 1000);
      const fix = "give the rows' spacing, such as --every 5m, or name the column with --time-column";
      throw new InputError(`${this.file}: has no column of dates or epoch times; ${fix}`);
    }
    if (every !== undefined && data.length > 1) this.warn('--every is not used, as the file has a time column');
    const times = time.kind === 'number' ? this.counted(time, start) : this.dated(time);
    const bad =
      data[times.findIndex((each, row) => !(each >= 0 && each < LATEST_TIME) && !this.lacksTime(data[row] as Row))];
    if (!bad) return times;
    const forms = '2027-01-04T09:00:00Z, 04.01.2027 09:00 or epoch seconds';
    throw this.fault(bad, `${quoted(bad.cells[time.index] ?? '')} is not a time; write one such as ${forms}`);
  }

  private dated({ index }: Column): number[] {
    const { data, clock } = this.layout;
    const texts = data.map(({ cells }) => {
      const date = cells[index] ?? '';
      return clock && !date.includes(':') ? `${date} ${cells[clock.index] ?? ''}`.trim() : date;
    });
    const order = this.options.dates ?? dateOrderOf(texts);
    if (typeof order === 'string') return texts.map(dateReader(order, this.options.timezone ?? 'UTC'));
    throw this.fault(
      data[order.ambiguous] as Row,
      `${quoted(texts[order.ambiguous] ?? '')} may have the day or the month first; ` +
        'say which with --dates day-first or --dates month-first',
    );
  }

  /** Epoch times, a spreadsheet's day numbers, or time since the start. */
  private counted(column: Column, start: number): number[] {
    const values = this.numbers(column);
    const known = Float64Array.from(values.filter(Number.isFinite)).sort();
    const [least = 0, middle = 0] = [known[0], known[known.length >> 1]];
    const epochUnit = least >= 1e8 || middle >= 1e11 ? EPOCHS.find(([from]) => middle >= from)?.[1] : undefined;
    if (epochUnit) return values.map((value) => Math.round(value * epochUnit));
    if (least > 30_000 && middle < 80_000 && usualSpacing([...known]) <= 1) {
      this.warn("reading the times as a spreadsheet's day numbers");
      const fromWall = wallClockOf(this.options.timezone ?? 'UTC');
      const wallOf = (days: number): number => SPREADSHEET_EPOCH + Math.round(days * 86_400) * 1000;
      return values.map((days) => (days < 1e6 ? fromWall(wallOf(days)) : NaN));
    }
    const unit = NAMED_UNITS.find(([name]) => name.test(column.name))?.[1] ?? 1000;
    return values.map((value) => start + Math.round(value * unit));
  }

  private inOrder(rows: number[], allTimes: number[], allLoads: number[]): Trace {
    const times: number[] = [];
    const loads: number[] = [];
    const repeats: Row[] = [];
    for (const index of rows.sort((a, b) => (allTimes[a] as number) - (allTimes[b] as number))) {
      const [time, load] = [allTimes[index] as number, allLoads[index] as number];
      if (time !== times.at(-1)) {
        times.push(time);
        loads.push(load);
      } else if (load !== loads.at(-1)) {
        repeats.push(this.layout.data[index] as Row);
        loads.push(Math.max(load, loads.pop() ?? 0));
      }
    }
    const [repeat] = repeats;
    if (repeat && repeats.length > rows.length * MOST_REPEATED_SHARE)
      throw this.fault(repeat, 'repeats a time with another load; export one series, with its times in full');
    if (repeat)
      this.warn(`line ${repeat.line} repeats a time (${plural(repeats.length, 'row')}); the higher load counts`);

    const spacing = usualSpacing(times) || (this.options.every ?? 0) * 1000;
    if (spacing === 0)
      throw new InputError(`${this.file}: has one row; add more, or say how long it holds with --every`);
    const gap = describeLongGap(times, spacing);
    if (gap) this.warn(gap);
    return traceOf(times, loads, spacing);
  }

  private fault({ line }: Row, problem: string): InputError {
    return new InputError(`${this.file}: line ${line}: ${problem}`);
  }

  private warn(text: string): void {
    this.options.warn?.(`${this.file}: ${text}`);
  }
}

function quoted(cell: string): string {
  return JSON.stringify(truncate(cell, 40));
}
