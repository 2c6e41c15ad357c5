import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const ROOT = new URL('../', import.meta.url);
const MANUAL = readdirSync(new URL('docs', ROOT), { recursive: true, encoding: 'utf8' }).flatMap((name) =>
  name.endsWith('.md') ? `docs/${name}` : [],
);

const proseOf = (page: URL) => readFileSync(page, 'utf8').replace(/^ *```.*?^ *```/gms, '');

function relativeLinks(page: string) {
  const address = new URL(page, ROOT);
  const targets = [...proseOf(address).matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => new URL(target, address));
  return targets.filter(({ protocol }) => protocol === 'file:');
}

/** As GitHub makes them. */
function anchorsIn(page: URL) {
  const slug = (heading: string) => heading.replace(/[^\p{L}\d_ -]/gu, '').replaceAll(' ', '-');
  return [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) => `#${slug(heading.toLowerCase())}`);
}

test.each(['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...MANUAL])(
  'each link in %s leads to a file and a heading',
  (page) => {
    const broken = relativeLinks(page).filter(
      (link) => !existsSync(link) || (link.hash !== '' && !anchorsIn(link).includes(link.hash)),
    );
    expect(broken.map(({ href }) => href.replace(ROOT.href, ''))).toEqual([]);
  },
);

test('the index links to every page of the docs', () => {
  const linked = ['README.md', 'docs/README.md'].flatMap(relativeLinks).map((link) => fileURLToPath(link));
  expect(MANUAL.filter((page) => !linked.includes(fileURLToPath(new URL(page, ROOT))))).toEqual([]);
});

test("the manual has each code of a plan's reasons", () => {
  const read = (path: string) => readFileSync(new URL(path, ROOT), 'utf8');
  const files = readdirSync(new URL('src/scaler/plan', ROOT), { recursive: true, encoding: 'utf8' });
  const source = files.flatMap((name) => (name.endsWith('.ts') ? read(`src/scaler/plan/${name}`) : [])).join('');
  const codes = [...source.matchAll(/\breason\(\s*'([^']+)'/g)].map(([, code]) => code);
  const manual = MANUAL.map(read).join('');
  expect(codes.length).toBeGreaterThan(30);
  expect(codes.filter((code) => !manual.includes(`\`${code}\``))).toEqual([]);
});
