import { readFileSync, truncateSync } from 'node:fs';
import { afterAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { formatSize } from '../../src/util/format.js';
import { parseDocuments, parseJson } from '../../src/util/input/documents.js';
import { LIMITS } from '../../src/util/input/limits.js';
import { newWorkspace } from '../support/cli.js';

const cli = newWorkspace(undefined, { NODE_OPTIONS: '--max-old-space-size=192' });
afterAll(() => cli.remove());
cli.write('rule.yaml', { maxContainerCount: 4 });
cli.write('snapshot.json', '[]');

const COMMANDS = {
  config: ['check', '--config'],
  rules: ['plan', '--snapshot', 'snapshot.json', '--rule'],
  snapshot: ['plan', '--snapshot'],
  trace: ['backtest', '--rule', 'rule.yaml', '--every', '1m', '--trace'],
};
type Kind = keyof typeof COMMANDS;

const many = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, i) => line(i)).join('');
const nested = (depth: number) => '['.repeat(depth) + ']'.repeat(depth);
const bomb = (first: string, around: (aliases: string) => string) =>
  `a0: &a0 ${first}\n${many(30, (i) => `a${i + 1}: &a${i + 1} ${around(`*a${i}, `.repeat(9))}\n`)}`;

async function expectRefusal(kind: Kind, file: string, message: string) {
  const { status, stderr } = await cli.run(...COMMANDS[kind], file);
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining(message) });
  expect(stderr).toMatch(/^poolscale: \S*input: .{0,600}\n$/);
}

test.each<[Kind, string, () => string, string]>([
  ['config', 'aliases of aliases', () => bomb('[x]', (aliases) => `[${aliases}]`), 'counting its aliases'],
  ['config', 'merges of merges', () => bomb('{ x: 1 }', (aliases) => `{ <<: [${aliases}] }`), 'counting its aliases'],
  [
    'config',
    'many aliases of one long text',
    () => `a: &a ${'x'.repeat(500_000)}\nb: [${'*a,'.repeat(9000)}]`,
    'characters',
  ],
  ['config', 'deep brackets', () => `a: ${nested(150_000)}`, 'nested over 64'],
  ['config', 'deep lists', () => `${'- '.repeat(150_000)}x`, 'nested over 64'],
  [
    'config',
    'depth made of aliases',
    () => `a: &a0 x\n${many(99, (i) => `a${i}: &a${i + 1} [*a${i}]\n`)}`,
    'nested over 64',
  ],
  ['rules', 'a long list', () => `[${'1,'.repeat(2_000_000)}]`, 'tokens'],
  ['rules', 'many keys', () => many(50_000, (i) => `k${i}: 1\n`), 'unknown key'],
  ['rules', 'nothing but faults', () => `[${','.repeat(199_000)}]`, 'line 1'],
  ['rules', 'deep JSON lines', () => `{"a":1}\n{"a":${nested(1_000_000)}}`, 'nested over 64'],
  ['snapshot', 'deep JSON', () => nested(10_000_000), 'nested over 64'],
  [
    'snapshot',
    'a million bad nodes',
    () => `[{"pool":"a","rule":{},"nodes":[${'1,'.repeat(1e6)}1]}]`,
    'nodes[0] must be',
  ],
  ['trace', 'too many lines', () => '1\n'.repeat(2_000_001), 'over 2000000 lines'],
])('with little memory, a file of %s with %s is refused', (kind, _, content, message) =>
  expectRefusal(kind, cli.write('input', content()), message),
);

test.each(Object.keys(COMMANDS) as Kind[])('a file of %s that is a byte too long is refused', (kind) => {
  const file = cli.write('input', '');
  truncateSync(file, LIMITS[kind] + 1);
  return expectRefusal(kind, file, `over the limit of ${formatSize(LIMITS[kind])}`);
});

test('real use is well within the limits', async () => {
  const template = { iaas: 'hz', type: 'cx23', zone: 'fsn1', labels: { tier: 'web' }, userData: 'x'.repeat(4000) };
  const templates = [template, { ...template, userData: 'a' }, { ...template, userData: 'b' }];
  const rules = many(1000, (i) => `- pool: p${i}\n  maxContainerCount: 4\n  templates: *all\n`);
  const first = `- pool: first\n  maxContainerCount: 4\n  templates: &all ${JSON.stringify(templates)}\n`;
  expect(await cli.json(...COMMANDS.rules, cli.write('aliased.yaml', first + rules))).toEqual([]);
  const written = Array.from({ length: 1000 }, (_, i) => ({
    pool: `p${i}`,
    maxContainerCount: 4,
    templates: templates.map((one) => ({ ...one, userData: '#cloud-config\nruncmd: [join]\n' })),
  }));
  const text = stringify(written, { aliasDuplicateObjects: false });
  expect(await cli.json(...COMMANDS.rules, cli.write('written.yaml', text))).toEqual([]);
});

test.each([parseJson, parseDocuments])('%p takes 64 levels and no more', (parse) => {
  expect(JSON.stringify(parse(nested(64), 'file'))).toContain(nested(64));
  expect(() => parse(nested(65), 'file')).toThrow('nested over 64');
  expect(JSON.stringify(parse(JSON.stringify([`"${'['.repeat(99)}`]), 'file'))).toContain('['.repeat(99));
});

test('the docs state each limit', () => {
  const section = /## Files and their limits([^]*?)\n## /.exec(readFileSync('docs/scaling/config.md', 'utf8'))![1];
  const stated = [...section.matchAll(/\| ([\d,]+)( MiB)? +\|/g)].map(
    ([, figure, mib]) => Number(figure.replaceAll(',', '')) * (mib ? 2 ** 20 : 1),
  );
  expect(stated).toEqual(Object.values(LIMITS));
});
