import { InputError } from '../../../util/errors.js';
import { listSome, truncate } from '../../../util/format.js';
import { isClock, isDate, isMissing, isNumber, numberOf } from './cells.js';
import type { Row } from './rows.js';

const SAMPLED_ROWS = 300;
const TIME_NAME = /(^|[^a-z])(time|date|epoch|unix|(ts|t|ms|secs?|seconds?|minutes?|hours?|days?)$)/i;
const SUMMARY = /^(grand )?(totals?|sum|summe|average|mean|min|max)\b/i;
const EPOCH_FROM = 1e8;

export interface Column {
  index: number;
  name: string;
  kind: 'date' | 'clock' | 'number' | 'other';
}

/** Where a file keeps what. */
export interface Layout {
  data: Row[];
  /** Cells that a row may have. */
  width: number;
  time?: Column;
  /** The time of day, where `time` has the date alone. */
  clock?: Column;
  load: Column;
}

export interface ColumnChoice {
  column?: string;
  timeColumn?: string;
  every?: number;
}

export function layoutOf(rows: Row[], file: string, choice: ColumnChoice): Layout {
  const kinds = kindsOf(rows);
  const start = firstDataRow(rows, kinds);
  if (start === -1) throw new InputError(`${file}: holds no load; it needs rows such as "2027-01-04T09:00:00Z,12"`);
  const header = headerAmong(rows.slice(0, start));
  const end = rows.findLastIndex(({ cells }) => !SUMMARY.test(cells.find((cell) => cell !== '') ?? ''));
  const data = rows
    .slice(start, end + 1)
    .filter(({ cells }) => cells[0] !== header[0] || cells.join() !== header.join());
  const columns = kinds
    .slice(0, header.length > 1 ? header.length : undefined)
    .map((kind, index) => ({ index, kind, name: header[index] ?? '' }));
  const named = (flag: string, name: string | undefined): Column | undefined =>
    name === undefined ? undefined : columnNamed(columns, name, `${file}: ${flag}`);

  const chosen = named('--column', choice.column);
  const others = columns.filter((column) => column !== chosen);
  const time = named('--time-column', choice.timeColumn) ?? timeAmong(others, data, { chosen, every: choice.every });
  const clock = time?.kind === 'date' ? others.find(({ kind }) => kind === 'clock') : undefined;
  const rest = columns.filter((column) => column !== time && column !== clock);
  return { data, width: header.length || commonWidth(data), time, clock, load: chosen ?? loadAmong(rest, data, file) };
}

/** By what most of each column's cells are, in rows from all over the file. */
function kindsOf(rows: Row[]): Column['kind'][] {
  const stride = Math.ceil(rows.length / SAMPLED_ROWS);
  const sample = rows.filter(({ cells }, index) => index % stride === 0 && cells.some((cell) => /\d/.test(cell)));
  return Array.from({ length: Math.max(0, ...sample.map(({ cells }) => cells.length)) }, (_, index) => {
    const filled = sample.flatMap(({ cells }) => cells[index] || []).filter((cell) => !isMissing(cell));
    const mostly = (test: (cell: string) => boolean): boolean =>
      filled.length > 0 && filled.filter(test).length * 2 >= filled.length;
    return mostly(isDate) ? 'date' : mostly(isClock) ? 'clock' : mostly(isNumber) ? 'number' : 'other';
  });
}

function firstDataRow(rows: Row[], kinds: Column['kind'][]): number {
  const dateAt = kinds.indexOf('date');
  const key = dateAt === -1 ? kinds.indexOf('number') : dateAt;
  const hasKey = ({ cells, cells: { [key]: cell = '' } }: Row): boolean =>
    (dateAt === -1 ? isNumber : isDate)(cell) ||
    (isMissing(cell) && cells.every((each) => isMissing(each) || isNumber(each)));
  const hasLoad = ({ cells }: Row): boolean => cells.some((cell, index) => index !== key && isNumber(cell));
  // A title may be a date or a number too, but a header follows it.
  const start = rows.findIndex((row, index) => hasKey(row) && (hasLoad(row) || hasKey(rows[index + 1] ?? row)));
  // A load under the header is a row with a bad time, which must be reported and not taken for the header.
  const header = rows.slice(0, Math.max(0, start)).findLastIndex((row) => !hasLoad(row));
  const filled = (index: number): number | undefined => rows[index]?.cells.filter(Boolean).length;
  return header !== -1 && filled(header) === filled(header + 1) ? header + 1 : start;
}

/** The last of the widest. */
function headerAmong(rows: Row[]): string[] {
  const filled = ({ cells }: Row): number => cells.findLastIndex((cell) => cell !== '');
  const widest = rows.reduce((most, row) => Math.max(most, filled(row)), 0);
  const last = rows.at(-1);
  const isWide = (row: Row): boolean => filled(row) === widest || (row === last && filled(row) > 0);
  return rows.findLast(isWide)?.cells ?? [];
}

function commonWidth(data: Row[]): number {
  const widths = data.slice(0, SAMPLED_ROWS).map(({ cells }) => cells.length);
  return widths.sort((a, b) => a - b)[widths.length >> 1] ?? 0;
}

function columnNamed(columns: Column[], wanted: string, source: string): Column {
  const plain = (name: string): string => name.normalize('NFKC').trim().toLowerCase();
  const exact = columns.filter(({ name }) => name === wanted);
  const [found, twin] = exact.length > 0 ? exact : columns.filter(({ name }) => plain(name) === plain(wanted));
  if (twin) throw new InputError(`${source} ${wanted} names two columns; give its number, such as ${twin.index + 1}`);
  const column = found ?? (/^\d+$/.test(wanted) ? columns[Number(wanted) - 1] : undefined);
  if (column) return column;
  throw new InputError(`${source} ${wanted} is no column's name or number; the columns are ${namesOf(columns)}`);
}

function timeAmong(
  columns: Column[],
  data: Row[],
  { chosen, every }: { chosen?: Column; every?: number },
): Column | undefined {
  const dated = columns.find(({ kind }) => kind === 'date');
  const numeric = columns.filter(({ kind }) => kind === 'number');
  if (dated || (numeric.length < 2 && !chosen && columns.length < 2)) return dated;
  const isEpoch = (column: Column): boolean =>
    isOrdered(column, data) && valuesOf(column, data).every((value) => value > EPOCH_FROM);
  const [first] = numeric;
  const isUnnamedTime = every === undefined && first && isOrdered(first, data) && !isRowNumber(first, data);
  return (
    numeric.find(({ name }) => TIME_NAME.test(name) && (every === undefined || /time|date|epoch/i.test(name))) ??
    (numeric.length > 1 || chosen ? (numeric.find(isEpoch) ?? (isUnnamedTime ? first : undefined)) : undefined)
  );
}

function loadAmong(columns: Column[], data: Row[], file: string): Column {
  const numeric = columns.filter(({ kind }) => kind === 'number');
  const isIndex = (column: Column): boolean =>
    column.index === 0 && /^(|#|id|index|row|no?\.?)$/i.test(column.name) && isRowNumber(column, data);
  const loads = numeric.length > 1 ? numeric.filter((column) => !isIndex(column)) : numeric;
  if (loads.length > 1) {
    const message = `${file}: has ${loads.length} columns of numbers (${namesOf(loads)}); pick one with --column`;
    // The cause has what `--column` takes for each.
    throw new InputError(message, { cause: loads.map(({ name, index }) => name || String(index + 1)) });
  }
  // With no column of numbers, the last one's first cell is reported.
  const load = loads[0] ?? columns.findLast(({ index }) => data.some(({ cells }) => cells[index]));
  if (!load) throw new InputError(`${file}: has times and no load; add a column of numbers`);
  return load;
}

function valuesOf({ index }: Column, data: Row[]): number[] {
  const values = data.slice(0, SAMPLED_ROWS).map(({ cells: { [index]: cell = '' } }) => {
    const value = numberOf(cell, 'point');
    return Number.isNaN(value) ? numberOf(cell, 'comma') : value;
  });
  return values.filter((value) => !Number.isNaN(value));
}

function stepsOf(column: Column, data: Row[]): number[] {
  const values = valuesOf(column, data);
  return values.slice(1).map((value, index) => value - (values[index] as number));
}

function isOrdered(column: Column, data: Row[]): boolean {
  const steps = stepsOf(column, data);
  return steps.every((step) => step > 0) || steps.every((step) => step < 0);
}

function isRowNumber(column: Column, data: Row[]): boolean {
  return (valuesOf(column, data)[0] ?? 0) <= 1 && stepsOf(column, data).every((step) => step === 1);
}

function namesOf(columns: Column[]): string {
  return listSome(
    columns.map(({ name, index }) => (name === '' ? `column ${index + 1}` : JSON.stringify(truncate(name, 60)))),
    10,
  );
}
