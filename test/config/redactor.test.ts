import { expect, test } from 'vitest';
import { Redactor } from '../../src/util/redactor.js';
import { truncate } from '../../src/util/format.js';

const SECRET = 'p@ss/"word"+0123456789';
const redactor = Redactor.of([SECRET]);

test.each([SECRET, JSON.stringify(SECRET).slice(1, -1), encodeURIComponent(SECRET), btoa(SECRET)])(
  'blanks %s',
  (form) => {
    expect(redactor.redact(`got ${form}.`)).toBe('got [redacted].');
    expect(redactor.redact(`${truncate(`got ${form}`, 16)}; so on…`)).toBe('got [redacted]…; so on…');
  },
);

test.each(['', 'a', 'ab'])('blanks a secret inside base64, after %j', (before) => {
  const [start, end] = redactor.redact(btoa(`${before}${SECRET}`)).split('[redacted]');
  expect(Math.max(start.length, end.length)).toBeLessThanOrEqual(4);
});
