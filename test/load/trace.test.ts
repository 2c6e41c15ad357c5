import { expect, test } from 'vitest';
import { parseTrace } from '../../src/demand/load/trace/read.js';
import { inUnits, traceOf } from '../../src/demand/load/trace/trace.js';

const START = Date.UTC(2027, 0, 13, 9);
const HOUR = 3600_000;
const SECONDS = START / 1000;
const WANTED = { times: [START, START + HOUR], loads: [1.5, 1200], end: START + 2 * HOUR };
const [ONE, TWO] = ['2027-01-13T09:00:00Z', '2027-01-13T10:00:00Z'];

test.each<[string, string, object?]>([
  ['no header', `${ONE},1.5\n${TWO},1200`],
  ['Grafana', `sep=,\r\n"Time","sum(up{a=""b"",c=""d""})"\r\n2027-01-13 09:00:00,1.5\r\n2027-01-13 10:00:00,1200\r\n`],
  ['a German sheet', 'Last 2027;\n;\nZeit;Last\n13.01.2027 09:00;1,5\n;\n13.01.2027 10:00;1.200\nSumme;1.201,5'],
  ['tabs, newest first', `n\twhen\n1200\t${TWO}\n1.5\t${ONE}`],
  ['epoch seconds', `a,b\n${SECONDS},1.5\n${SECONDS + 3600},1200`],
  ['epoch milliseconds, last', `a,b\n1.5,${START}\n1200,${START + HOUR}`],
  ['offsets', '2027-01-13T10:00+01:00,1.5\n2027-01-13 05:00:00-0500,1200'],
  ['a zone', '2027-01-13 10:00,1.5\n2027-01-13 11:00,1200', { timezone: 'Europe/Berlin' }],
  ['month first', '1/13/2027 9:00 AM,1.5\n1/13/2027 10:00 AM,"1,200"'],
  ['month names', '"Jan 13, 2027 09:00",1.5\n13 January 2027 10:00,1200'],
  ['date and time apart', 'day,time,load\n13/01/2027,09:00,1.5\n13/01/2027,10:00,1200'],
  ["a sheet's day numbers", 'time,load\n46400.375,1.5\n46400.41666667,1200'],
  ['row numbers and a label', `,time,pool,load\n0,${ONE},web,1.5\n1,${TWO},web,1200`],
  ['seconds from 0', 'timestamp,a,b\n0,7,1.5\n3600,8,1200', { start: START, column: 'B' }],
  ['hours from 0', 'hour,load\n0,1.5\n1,1200', { start: START }],
  ['loads alone', 'load\n1,5\n1200', { start: START, every: 3600 }],
  ['a gap', `${ONE},1.5\n2027-01-13T09:30:00Z,\n${TWO},1200`],
  ['a pasted block', `\`\`\`csv\ntime,load\n${ONE},1.5\n${TWO},1200\n\`\`\``],
])('reads %s', (_, text, options = {}) => {
  expect(parseTrace(text, 't.csv', options)).toEqual(WANTED);
});

test.each([
  [`time,a,b\n${ONE},1,2\n${TWO},3,4`, 'has 2 columns of numbers ("a", "b"); pick one with --column'],
  [
    'time,n\n03/04/2027,1\n04/04/2027,2',
    'line 2: "03/04/2027" may have the day or the month first; say which with --dates',
  ],
  [`time;n\n${ONE};1,234\n${TWO};7`, 'line 2: "1,234" may be 1234 or 1.234; say which with --decimal'],
  [`sep=,\ntime,n\n\n${ONE},1\n${TWO},-2`, 'line 5: the load "-2" is negative'],
  [`time,n\n${ONE},lots\n${TWO},2`, 'line 2: the load "lots" is not a number'],
  [`time,n\n${ONE},1\n${TWO},1e999`, 'line 3: the load "1e999" is not a number'],
  [`time,n\n${ONE},1\n2027-02-30,2`, 'line 3: "2027-02-30" is not a time'],
  [`time,n\nsoon,1\n${ONE},1\n${TWO},2`, 'line 2: "soon" is not a time'],
  [`time,n\n${ONE},1,5\n${TWO},2,5`, 'line 2: has 3 cells where 2 are expected'],
  [`time,pool,n\n${ONE},a,1\n${ONE},b,2`, 'line 3: repeats a time'],
  ['load\n1\n2\n3', '--every'],
  ['{"status":"success"}', 'is JSON'],
  ['', 'holds no load'],
])('refuses %j', (text, message) => {
  expect(() => parseTrace(text, 't.csv')).toThrow(message);
});

const MISSING = ['NaN', 'nan', '-nan', 'n/a', 'N/A', 'NA', 'n.a.', 'null', 'NULL', '(null)', '<nil>', '<NA>', 'None'];
test.each([...MISSING, 'undefined', 'No data', '#N/A', '#n/a', '#DIV/0!', '\\N', '-', '--', '—', '?', '.', '""'])(
  '%s is a gap in every layout',
  (word) => {
    const read = (text: string, options = {}) => {
      const { times, loads } = parseTrace(text, 't.csv', options);
      return { times, loads };
    };
    const wanted = { times: WANTED.times, loads: WANTED.loads };
    const gaps = ['08:00', '09:10', '09:20', '09:30', '11:00'].map((time) => `2027-01-13T${time}Z`);
    const rows = [[gaps[0], word], [ONE, '1.5'], ...gaps.slice(1).map((time) => [time, word]), [TWO, '1200']];
    for (const mark of [',', ';', '\t']) {
      expect(read(rows.map((row) => row.join(mark)).join('\n'))).toEqual(wanted);
      expect(
        read(['n', ...rows.map((row) => row.toReversed().join(mark))].join('\n').replace('n', `n${mark}t`)),
      ).toEqual(wanted);
    }
    expect(read(`a,b\n${SECONDS - 9},${word}\n${SECONDS},1.5\n${word},${word}\n${SECONDS + 3600},1200`)).toEqual(
      wanted,
    );
    const spaced = { start: START - HOUR, every: 1800 };
    expect(read(`load\n${word}\n${word}\n1,5\n${word}\n1200\n${word}`, { ...spaced, column: 'load' })).toEqual(wanted);
    expect(read(`${word}\n${word}\n1.5\n${word}\n1200`, spaced)).toEqual(wanted);
  },
);

test('a column may be named like a missing value', () => {
  expect(parseTrace(`time,NA,EU\n${ONE},1.5,NA\n${TWO},1200,2`, 't.csv', { column: 'NA' })).toEqual(WANTED);
});

test('--dates settles the order', () => {
  const first = (dates: 'day-first' | 'month-first') =>
    parseTrace('03/04/2027,1\n04/04/2027,2', 't', { dates }).times[0];
  expect([first('day-first'), first('month-first')]).toEqual([Date.UTC(2027, 3, 3), Date.UTC(2027, 2, 4)]);
});

test('a load is scaled to its peak and rounded up, with no unit gained by binary fractions', () => {
  expect(inUnits(traceOf([0, 1, 2, 3], [7, 100, 0, 0.1]), 't', 100).loads).toEqual([7, 100, 0, 1]);
  expect(() => inUnits(traceOf([0, 1], [1, 1e7]), 't')).toThrow('--peak');
});
