import { remember } from '../../../util/collections.js';

export type DateOrder = 'day-first' | 'month-first';

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const CLOCK = String.raw`(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]\.?m\.?)?`;
const ZONE = String.raw`(?<utc>z|utc|gmt)?(?<offset>[+-]\d\d?(?::?\d\d)?)?(?: utc| \(.*\))?`;
const DAY_FORMS = [
  String.raw`(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)`,
  String.raw`(?<first>\d\d?)(?<mark>[-/.]) ?(?<next>\d\d?)\k<mark> ?(?<year>\d{4}|\d\d)`,
  String.raw`(?<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?<name>[a-z]{3,9})\.?,?[- ](?<year>\d{4}|\d\d)`,
  String.raw`(?<name>[a-z]{3,9})\.? (?<day>\d\d?)(?:st|nd|rd|th)?,? (?<year>\d{4})`,
];
const WEEKDAY = '(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?';
const DATE_FORMS = [
  ...DAY_FORMS.map((day) => `${WEEKDAY}${day}(?:(?:t|,? +(?:at |@ )?)${CLOCK} ?${ZONE})?`),
  // No epoch time of this century has 8, 12 or 14 digits.
  String.raw`(?<year>20\d\d)(?<month>0[1-9]|1[0-2])(?<day>[0-3]\d)(?:t?(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)?${ZONE})?`,
].map((form) => new RegExp(`^${form}$`, 'i'));
const CLOCK_ALONE = new RegExp(`^(?=\\d+:)${CLOCK} ?${ZONE}$`, 'i');
const LONGEST_DATE = 100;
const QUARTER_HOUR_MS = 900_000;
const DAY_MS = 86_400_000;

type Parts = Partial<Record<string, string>>;

function partsOf(text: string): Parts | undefined {
  if (text.length > LONGEST_DATE) return undefined;
  for (const form of DATE_FORMS) {
    const match = form.exec(text);
    if (match) return match.groups;
  }
  return undefined;
}

export function isDate(text: string): boolean {
  return partsOf(text) !== undefined;
}

export function isClock(text: string): boolean {
  return CLOCK_ALONE.test(text);
}

/** The order that a column's own cells prove, or else the index of a cell such as `03/04/2027` that depends on it. */
export function dateOrderOf(cells: string[]): DateOrder | { ambiguous: number } {
  let ambiguous: number | undefined;
  for (const [index, cell] of cells.entries()) {
    const { first, next, mark } = partsOf(cell) ?? {};
    if (first === undefined) continue;
    // Nobody writes the month first with dots.
    if (Number(first) > 12 || mark === '.') return 'day-first';
    if (Number(next) > 12) return 'month-first';
    if (Number(first) !== Number(next)) ambiguous ??= index;
  }
  return ambiguous === undefined ? 'day-first' : { ambiguous };
}

/** Gives a date's epoch milliseconds, or NaN. One that names no offset is in `timeZone`. */
export function dateReader(order: DateOrder, timeZone: string): (text: string) => number {
  const fromWall = wallClockOf(timeZone);
  return (text) => {
    const parts = partsOf(text);
    if (!parts) return NaN;
    const { first, next, name, half, utc, offset } = parts;
    const [early, late] = order === 'day-first' ? [first, next] : [next, first];
    const day = Number(parts.day ?? early);
    const month = name ? MONTHS.indexOf(name.slice(0, 3).toLowerCase()) : Number(parts.month ?? late) - 1;
    const midnight = new Date(Date.UTC(Number(parts.year) + (parts.year?.length === 2 ? 2000 : 0), month, day));
    const [hour = 0, minute = 0, second = 0] = [parts.hour, parts.minute, parts.second?.replace(',', '.')].map((part) =>
      Number(part ?? 0),
    );
    if (midnight.getUTCMonth() !== month || hour > (half ? 12 : 24) || minute > 59 || second >= 61) return NaN;
    const hours = half ? (hour % 12) + (/p/i.test(half) ? 12 : 0) : hour;
    const wall = midnight.getTime() + Math.round(((hours * 60 + minute) * 60 + second) * 1000);
    return (utc ?? offset) ? wall - offsetMs(offset) : fromWall(wall);
  };
}

function offsetMs(text = ''): number {
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d?):?(\d\d)?(?::\d\d)?$/.exec(text) ?? [];
  return (sign === '-' ? -60_000 : 60_000) * (Number(hours) * 60 + Number(minutes));
}

/** Gives the time at which the zone's clocks read so: the earlier, where they did twice. */
export function wallClockOf(timeZone: string): (wall: number) => number {
  if (timeZone === 'UTC') return (wall) => wall;
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  const offsets = new Map<number, number>();
  const offsetAt = (time: number): number =>
    remember(offsets, Math.floor(time / QUARTER_HOUR_MS), () => offsetMs(format.format(time)));
  return (wall) => {
    const before = offsetAt(wall - DAY_MS);
    return wall - (offsetAt(wall - before) === before ? before : offsetAt(wall + DAY_MS));
  };
}

export type DecimalMark = 'point' | 'comma';

const NUMBER_FORMS: Record<DecimalMark, RegExp> = {
  point: /^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i,
  comma: /^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?$/i,
};

/** NaN where the text is no number under this mark. */
export function numberOf(text: string, mark: DecimalMark): number {
  if (/^\d+$/.test(text)) return Number(text);
  const bare = text
    .replace(/(?<=\d)[ '’_](?=\d{3}(?!\d))/g, '')
    .replace(/ ?%$/, '')
    .replace(/^[−–]/, '-');
  if (!NUMBER_FORMS[mark].test(bare)) return NaN;
  return Number(mark === 'point' ? bare.replaceAll(',', '') : bare.replaceAll('.', '').replace(',', '.'));
}

/** What databases, spreadsheets, statistics packages and dashboards write where they have no value. */
const MISSING_WORDS = [
  String.raw`[+-]?nan|nat|n[/.]? ?a\.?|null|nil|none|undefined|missing|unknown|empty|no ?(data|value)`,
  String.raw`#(n/a( n/a)?|na|nv|div/0!|value!|num!|null!|ref!)|-?1\.#(ind|qnan)0*|\\n|[-−–—]{1,3}|[.?]`,
].join('|');
const MISSING = new RegExp(`^[(<[]?(${MISSING_WORDS})[)>\\]]?$`, 'i');

export function isMissing(text: string): boolean {
  return MISSING.test(text);
}

export function isNumber(text: string): boolean {
  return !Number.isNaN(numberOf(text, 'point')) || !Number.isNaN(numberOf(text, 'comma'));
}

/** The mark that a column's own cells prove, or else the index of a cell such as `1,234` that depends on it. */
export function decimalMarkOf(cells: string[], delimiter: string): DecimalMark | { ambiguous: number } {
  const proofs = { point: 0, comma: 0 };
  let ambiguous: number | undefined;
  for (const [index, cell] of cells.entries()) {
    if (!/[.,]/.test(cell)) continue;
    const [point, comma] = [numberOf(cell, 'point'), numberOf(cell, 'comma')].map((value) => !Number.isNaN(value));
    if (point && comma) ambiguous ??= index;
    else if (point || comma) proofs[point ? 'point' : 'comma']++;
  }
  if (proofs.point + proofs.comma > 0 || ambiguous === undefined)
    return proofs.comma > proofs.point ? 'comma' : 'point';
  // Where commas separate the cells, a point is not used for thousands.
  return delimiter === ',' && !cells.some((cell) => cell.includes(',')) ? 'point' : { ambiguous };
}
