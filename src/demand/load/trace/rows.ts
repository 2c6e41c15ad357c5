import { parse } from 'csv-parse/sync';
import { InputError, messageOf } from '../../../util/errors.js';
import { LIMITS } from '../../../util/input/limits.js';
import { isMissing } from './cells.js';

/** A comma comes last, as it may be a decimal comma beside any of the others. */
const DELIMITERS = ['\t', ';', '|', ','];
const SEP_LINE = /^\s*"?sep=(.)"?[,;\t]*$/im;
const SAMPLED_ROWS = 200;

export interface Row {
  line: number;
  cells: string[];
}

/** A file's rows that hold anything, and what separates their cells. */
export function rowsOf(original: string, file: string): { rows: Row[]; delimiter: string } {
  if (/^\s*(\{|\[\s*[[{])/.test(original))
    throw new InputError(`${file}: is JSON; export it as CSV, with a time and a load in each row`);
  const stated = SEP_LINE.exec(original.slice(0, 1000));
  const text = (stated ? original.replace(stated[0], stated[0].replace(/.+/g, '')) : original)
    .replace(/\r\n?/g, '\n')
    // These would pass for a comment or a blank line, and the rows after them would move up in time.
    .replace(/^#[^\s,;|]+|^""$/gm, (cell) => (cell === '""' || isMissing(cell) ? 'NaN' : cell));
  if (text.split('\n', LIMITS.traceLines + 2).length > LIMITS.traceLines + 1)
    throw new InputError(`${file}: has over ${LIMITS.traceLines} lines; export it at a coarser step`);
  const delimiter = stated?.[1] ?? DELIMITERS.find((each) => separates(text, each)) ?? '\t';
  try {
    return { rows: split(text, delimiter), delimiter };
  } catch (error) {
    throw new InputError(`${file}: is not valid CSV (${messageOf(error)}); close or remove the quote`);
  }
}

function separates(text: string, delimiter: string): boolean {
  let rows: Row[];
  try {
    rows = split(text, delimiter, SAMPLED_ROWS);
  } catch {
    // A quote that never closes is reported by the reading proper.
    return text.slice(0, 10_000).split(delimiter).length > 3;
  }
  const data = rows.filter(({ cells }) => cells.some((cell) => /\d/.test(cell)));
  const isNumber = ({ cells }: Row): boolean => /^[\d.]+(,\d+)?$/.test(cells.join()) || isMissing(cells.join());
  const header = rows.findLast((row) => !isNumber(row));
  // One named column of numbers with decimal commas.
  if (delimiter === ',' && header?.cells.length === 1 && rows.slice(-2).every(isNumber)) {
    if (header.line < (data.find(isNumber)?.line ?? 0)) return false;
  }
  return data.filter(({ cells }) => cells.length > 1).length * 2 > data.length;
}

function split(text: string, delimiter: string, to?: number): Row[] {
  const rows: Row[] = [];
  parse(text, {
    to,
    delimiter,
    record_delimiter: '\n',
    relax_column_count: true,
    relax_quotes: true,
    ltrim: delimiter !== '\t',
    comment: '#',
    comment_no_infix: true,
    on_record(record: string[], { lines }) {
      const cells = record.map(cleaned);
      if (cells.some((cell) => cell !== '' && !cell.startsWith('```'))) rows.push({ line: lines, cells });
      return to === undefined ? null : record;
    },
  });
  return rows;
}

/** Without odd spaces, and without the marks that make a spreadsheet keep a cell as text. */
function cleaned(cell: string): string {
  if (/^[\w.:+-]*$/.test(cell)) return cell;
  return cell
    .normalize('NFKC')
    .replace(/\p{Cf}/gu, '')
    .trim()
    .replace(/^=?"(.*)"$|^'(.*?)'?$/, '$1$2');
}
