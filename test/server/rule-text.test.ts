import { expect, test } from 'vitest';
import { findingIn, lineNumberAt, markOf, parse } from '../../src/server/dashboard/rules/text.js';

test.each([
  ['minNodes: 1\nmaxNodes: 2\n  headroom: 1\n', 3, 'indented too far'],
  ['templates:\n  - iaas: sim\n      type: small\n', 3, 'indented too far'],
  ['templates:\n  - iaas: sim\n   type: small\n', 3, 'does not line up'],
  ['templates:\n  - iaas: sim\n - iaas: other\n', 3, 'does not line up'],
  ['minNodes: 1\nmaxNodes 2\nheadroom: 1\n', 2, 'a colon and a space'],
  ['minNodes: 1\nmaxNodes:2\n', 2, 'a colon and a space'],
  ['minNodes: 1\nmaxNodes: 2: 3\n', 2, 'a second colon'],
  ['minNodes: 1\nminNodes: 2\n', 2, 'here twice'],
  ['templates:\n\t- iaas: sim\n', 2, 'with a tab'],
  ['minNodes: 1\nprovisioner: "a\nmaxNodes: 2\n', 2, 'The " on this line is never closed'],
  ['minNodes: 1\nschedules: [{ from: "03:00" }\nmaxNodes: 2\n', 2, 'The [ on this line is never closed'],
  ['minNodes: 1\npool: *\n', 2, 'in quotes'],
  ['minNodes: 1\nprovisioner: *large\n', 2, 'in quotes'],
  ['minNodes: 1\nprovisioner: !a\n', 2, 'in quotes'],
  ['minNodes: 1\n---\nminNodes: 2\n', 2, 'A second rule'],
  ['', 1, 'a map of fields'],
])('bad YAML gets plain words on the line to mend: %j', (text, line, words) => {
  const { from = -1, message } = parse(text).fault ?? {};
  expect([lineNumberAt(text, from), message]).toEqual([line, expect.stringContaining(words)]);
});

test.each([
  ['body: pool web: templates[1].type must be a name', 'type: b'],
  ["body: pool web: templates[1].memory can't be known", 'iaas: other'],
  ['body: pool web: templates are priced in EUR and USD', 'templates:'],
])('a refusal is put on the line of its field, or of what holds that: %s', (refusal, line) => {
  const text = 'minNodes: 1\ntemplates:\n  - iaas: sim\n  - iaas: other\n    type: b\n';
  const { from, to } = markOf(findingIn(refusal, 'web'), text);
  expect(text.slice(from, to).replace('- ', '')).toBe(line);
});
