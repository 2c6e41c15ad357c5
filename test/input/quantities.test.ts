import { expect, test } from 'vitest';
import { parseDuration, parseSize } from '../../src/util/input/quantities.js';

test.each([
  [90, 90],
  ['90', 90],
  ['90s', 90],
  ['1h30m', 5400],
  ['1h 30m', 5400],
  ['500ms', 0.5],
  ['1.5d', 129_600],
  ['', undefined],
  ['-1s', undefined],
  [-1, undefined],
  ['5M', undefined],
  ['1h30', undefined],
  ['10 minutes', undefined],
])('the duration %j is %j seconds', (text, seconds) => {
  expect(parseDuration(text)).toBe(seconds);
});

test.each([
  [512, 512],
  ['512Mi', 512 * 2 ** 20],
  ['4GiB', 4 * 2 ** 30],
  ['4G', 4e9],
  ['1.5 GB', 1.5e9],
  ['4Gx', undefined],
  ['-4G', undefined],
  ['Gi', undefined],
])('the size %j is %j bytes', (text, bytes) => {
  expect(parseSize(text)).toBe(bytes);
});
