import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { newWorkspace } from '../support/cli.js';
import { useServedWorlds } from '../support/server.js';
import { eventually } from '../support/wait.js';
import { WEB_RULE } from '../support/world.js';
import { flawsOf, useBrowser } from './support/browser.js';

const HOUR_MS = 3600_000;
const newWorld = useServedWorlds(afterAll);
let world: Awaited<ReturnType<typeof newWorld>>;
beforeAll(async () => void (world = await newWorld()));
const visit = useBrowser();
const open = (place: string, options?: BrowserContextOptions) => visit(`${world.url}/#/${place}`, options);

/** Each test has a pool of its own. With `units`, the pool has grown for them. */
async function edit(pool: string, rule: object = {}, units?: number, options?: BrowserContextOptions) {
  await world.setRule({ pool, ...rule });
  if (units !== undefined) {
    world.cluster.setLoad(pool, units);
    await world.settle();
  }
  const page = await open(`rules/${pool}`, options);
  await code(page).waitFor();
  return page;
}

const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const region = (page: Page, name: string) => page.getByRole('region', { name });
const code = (page: Page) => page.getByRole('textbox', { name: 'The whole rule' });
const textIn = async (page: Page) => (await page.locator('.cm-line').allTextContents()).join('\n');
const stored = async (pool: string) => (await world.app.rules.list([pool]))[0];

async function write(page: Page, text: string) {
  await code(page).press('Control+a');
  await page.keyboard.insertText(text);
}

async function preview(page: Page) {
  await button(page, 'Preview').click();
  return page.getByRole('group', { name: 'Outcome' }).innerText();
}

async function save(page: Page) {
  await button(page, 'Save rule').click();
  await page.getByText('The rule is saved').waitFor();
}

/** The text of the line that has these words beneath it. */
function lineAbove(page: Page, words: string) {
  return page
    .locator('.problem', { hasText: words })
    .evaluate((element) => element.previousElementSibling?.textContent);
}

test('a preview shows the final size, the cost with schedules and the last days; a save makes the pool grow', async () => {
  const samples = Array.from({ length: 72 }, (_, hour) => {
    const time = new Date(Date.now() - (72 - hour) * HOUR_MS);
    const units = Math.round(9 + 5 * Math.sin((hour * Math.PI) / 12));
    return { time, units, pending: 0, memory: 0, cpu: 0, nodes: 0, capacity: 0 };
  });
  await world.app.loads.import('batch', samples);
  const page = await edit('batch', { maxNodes: 2 }, 9);
  const clock = (hours: number) => `${new Date(Date.now() + hours * HOUR_MS).getUTCHours()}:00`;
  const schedule = `schedules:\n  - { from: "${clock(6)}", to: "${clock(8)}", minNodes: 8, maxNodes: 8 }\n`;
  await write(page, `${await textIn(page)}scaleDownRatio: 1.01\n${schedule}`);
  await page.getByLabel('Most nodes').fill('5');
  expect(await textIn(page)).toContain('maxNodes: 5');
  expect(await button(page, 'Save rule').isDisabled()).toBe(true);
  const outcome = await preview(page);
  expect(outcome).toMatch(/3 nodes\s+1 more than now[^]*a week[^]*\+€6\.\d\d a month[^]*8 nodes daily[^]*Add 1 node/);
  const side = (name: string) => region(page, 'replayed').getByRole('group', { name }).innerText();
  expect(await side('Saved rule')).toMatch(/Cost\s+€0\.\d\d[^]*waiting\s+2\d(\.\d)?%/);
  expect(await side('This rule')).toMatch(/Cost\s+€1\.\d\d[^]*waiting\s+0(\.\d+)?%/);
  expect(await flawsOf(page, 'rule-preview')).toEqual([]);
  await save(page);
  await world.settle();
  expect(world.cluster.nodesOf('batch')).toHaveLength(3);
});

test('a lower minimum shows its saving, and a lower maximum says that it removes no node', async () => {
  const page = await edit('workers', { minNodes: 8, scaleDownAfter: '10m' }, 11);
  await page.getByLabel('Fewest nodes').fill('1');
  expect(await preview(page)).toMatch(/4 nodes\s+4 fewer than now, after 10m[^]*-€17\.52 a month/);
  await page.getByLabel('Most nodes').fill('2');
  expect(await preview(page)).toContain('removes no node');
});

test('a draft survives leaving the page and a reload, until it is undone', async () => {
  const page = await edit('drafted');
  await page.getByLabel('Most nodes').fill('7');
  await page.getByRole('link', { name: 'Rules' }).click();
  await page.getByRole('row', { name: 'has a draft' }).getByRole('link', { name: 'drafted' }).click();
  expect(await page.getByLabel('Most nodes').inputValue()).toBe('7');
  await page.reload();
  expect(await page.getByLabel('Most nodes').inputValue()).toBe('7');
  await button(page, 'Undo changes').click();
  await page.reload();
  expect(await page.getByLabel('Most nodes').inputValue()).toBe('');
});

test("another's change is shown beside the draft, and can be merged, overwritten or taken", async () => {
  const page = await edit('shared', { minNodes: 0 });
  await page.getByLabel('Most nodes').fill('7');
  await preview(page);
  await world.setRule({ pool: 'shared', minNodes: 0, maxNodes: 9, headroom: 2 });
  await button(page, 'Save rule').click();
  const row = (name: string) => region(page, 'Conflict').getByRole('row', { name }).innerText();
  expect(await row('maxNodes')).toMatch(/changed by both\s+\(not set\)\s+9\s+7/);
  expect(await row('headroom')).toMatch(/\(not set\)\s+2\s+\(not set\)/);
  expect(await flawsOf(page, 'rule-conflict')).toEqual([]);
  await page.reload();
  await button(page, 'Merge both').click();
  await preview(page);
  await save(page);
  expect(await stored('shared')).toMatchObject({ maxNodes: 7, headroom: 2 });

  const clash = async (headroom: number) => {
    await page.getByLabel('Most nodes').fill(String(headroom));
    await world.setRule({ pool: 'shared', minNodes: 0, headroom });
    await button(page, 'Preview').click();
  };
  await clash(3);
  await button(page, 'Keep only mine').click();
  await preview(page);
  await save(page);
  expect(await stored('shared')).toMatchObject({ maxNodes: 3, headroom: 2 });
  await clash(4);
  await button(page, 'Discard mine').click();
  await eventually('it shows their rule', async () => /headroom: 4\n$/.test(await textIn(page)));
  expect(await textIn(page)).not.toContain('maxNodes');
});

test('errors are put in plain words beside their line, and Preview brings them into sight', async () => {
  const templates = [{ iaas: 'sim', userData: 'join --key hunter2' }];
  const page = await edit('faulty', { templates }, undefined, { viewport: { width: 375, height: 700 } });
  const original = await textIn(page);
  await write(page, `maxNode: 3\n${original}${'# more\n'.repeat(30)}`);
  await button(page, 'Preview').click();
  await page.getByRole('alert').getByRole('button', { name: 'Line 1' }).waitFor();
  await eventually('the error is in sight', async () => {
    const box = await page.locator('.problem').boundingBox();
    return box !== null && box.y >= 0 && box.y + box.height <= 700;
  });
  expect(await lineAbove(page, 'did you mean "maxNodes"')).toBe('maxNode: 3');

  await write(page, 'minNodes: 1\n  maxNodes: 2\n');
  expect(await lineAbove(page, 'indented too far')).toBe('  maxNodes: 2');
  await write(page, `${original}maxMemoryRatio: 0.1\n`);
  expect(await lineAbove(page, 'maxContainerCount wins')).toBe('maxMemoryRatio: 0.1');
  await write(page, 'maxMemoryRatio: 0.9\ntemplates:\n  - iaas: sim\n    type: none\n');
  await button(page, 'Preview').click();
  expect(await lineAbove(page, 'there is no type none')).toBe('  - iaas: sim');

  await write(page, original.replace(/"(\[hidden \w+\])"/, '|\n      $1\n      echo more'));
  await button(page, 'Preview').click();
  expect(await lineAbove(page, 'the script would be lost')).toBe('    userData: |');
  expect(await button(page, 'Save rule').isDisabled()).toBe(true);
  expect(await flawsOf(page, 'rule-error')).toEqual([]);
});

test('a rule is completed, previewed and saved by keyboard alone', async () => {
  const page = await open('rules/typed');
  const { keyboard } = page;
  const completing = async (start: string, option: string) => {
    await keyboard.type(start);
    const list = page.locator('.cm-tooltip-autocomplete:not(.cm-tooltip-autocomplete-disabled)');
    await list.getByRole('option', { name: option, selected: true }).waitFor();
    // The list takes no key in its first moment, against a slip of the hand.
    await page.clock.setFixedTime((await page.evaluate(() => Date.now())) + 1000);
    await keyboard.press('Enter');
  };
  await code(page).waitFor();
  await page.getByLabel('Enabled').focus();
  await keyboard.press('Tab');
  await keyboard.press('Control+End');
  await completing('scaleDownA', 'how long a surplus must last');
  await keyboard.insertText('1h\nschedules:\n  - from: "8:00"\n    to: "9:00"\n    ');
  await completing('da', 'days');
  await completing('[sa', 'sat');
  await keyboard.type(']');
  await keyboard.press('Tab');
  await keyboard.press('Enter');
  await page.locator('[aria-label="Outcome"]:focus').waitFor();
  await keyboard.press('Tab');
  await keyboard.press('Enter');
  await page.getByText('The rule is saved').waitFor();
  expect(await stored('typed')).toMatchObject({ scaleDownAfter: '1h', schedules: [{ days: ['sat'] }] });
});

test('a double click on a slow line saves once', async () => {
  const page = await edit('clicked');
  const saves: (() => Promise<void>)[] = [];
  await page.route('**/api/rules/clicked', (route) => saves.push(() => route.continue()));
  await page.getByLabel('Most nodes').fill('7');
  await preview(page);
  await button(page, 'Save rule').dblclick();
  await (
    await eventually('a save is sent', () => saves[0])
  )();
  await page.getByText('The rule is saved').waitFor();
  expect([saves.length, await page.getByRole('alert').count(), await region(page, 'Conflict').count()]).toEqual([
    1, 0, 0,
  ]);
});

test('a removal asks first, and names the machines that keep running and their cost', async () => {
  const page = await edit('leaving', {}, 8);
  await button(page, 'Remove rule').click();
  const question = await page.getByRole('dialog').innerText();
  expect(question).toContain('2 machines keep running, at €8.76 a month');
  for (const { name } of world.cluster.nodesOf('leaving')) expect(question).toContain(name);
  expect(await flawsOf(page, 'rule-removal')).toEqual([]);
  await page.keyboard.press('Escape');
  await page.getByRole('dialog', { includeHidden: true }).waitFor({ state: 'detached' });
  expect(await stored('leaving')).toBeDefined();
  await button(page, 'Remove rule').click();
  await button(page, 'Remove it').click();
  await page.getByRole('heading', { name: 'Rules', exact: true }).waitFor();
  expect(await stored('leaving')).toBeUndefined();
});

test('among 200 rules the broken come first, the rest are paged and searched, and the editor is not fetched', async () => {
  const rules = world.db.collection('rules');
  await rules.deleteMany();
  await rules.insertMany([
    ...Array.from({ length: 198 }, (_, index) => ({ ...WEB_RULE, pool: `many-${index}` })),
    { ...WEB_RULE, pool: 'unknown-cloud', templates: [{ iaas: 'nope' }] },
    { ...WEB_RULE, pool: 'wrong', maxNodes: -1 },
  ]);
  const page = await open('rules');
  await page.getByText('200 rules · 2 broken').waitFor();
  const rows = page.locator('tbody tr');
  const shown = await rows.allInnerTexts();
  expect(shown).toHaveLength(50);
  expect(shown[0]).toMatch(/unknown-cloud\s+Broken\s+iaas nope is not in the config/);
  expect(shown[1]).toMatch(/wrong\s+Invalid/);
  await button(page, 'Next').click();
  await page.getByText('51 to 100 of 200').waitFor();
  await page.getByLabel('Search the rules').fill('many-197');
  await page.getByText('1 of 200 rules').waitFor();
  expect(await rows.allInnerTexts()).toEqual([expect.stringMatching(/many-197\s+Enabled/)]);
  await page.getByLabel('Search the rules').fill('w');
  await page.getByText('2 of 200 rules').waitFor();
  expect(await flawsOf(page, 'rules')).toEqual([]);
  const fetched = await page.evaluate<string[]>('performance.getEntriesByType("resource").map(({ name }) => name)');
  expect(fetched.filter((name) => /main\.js|editor/.test(name))).toEqual([`${world.url}/main.js`]);
});

describe('the backtest report', () => {
  const cli = newWorkspace();
  afterAll(() => cli.remove());

  test('has its warnings, and every figure in view at any width', async () => {
    const capped = 'a-rule-with-a-file-name-of-44-characters.yaml';
    cli.write('roomy.yaml', { maxContainerCount: 10, headroom: '50%', maxNodes: 30 });
    cli.write(capped, { maxContainerCount: 10, maxNodes: 5 });
    const loads = Array.from({ length: 96 }, (_, hour) => Math.round(100 - 100 * Math.cos((hour * Math.PI) / 12)));
    cli.write('load.csv', `load\n${loads.join('\n')}\n`);
    const rules = ['--rule', 'roomy.yaml', '--rule', capped, '--price', '0.01', '--step', '10m'];
    await cli.run('backtest', ...rules, '--trace', 'load.csv', '--every', '1h', '--report', 'r.html');
    const page = await visit('about:blank');
    await page.setContent(readFileSync(join(cli.folder, 'r.html'), 'utf8'));
    expect(await page.getByRole('listitem').innerText()).toContain('maxNodes 5 holds 50 units, and the peak is 200');
    expect(await flawsOf(page, 'backtest')).toEqual([]);
    for (const width of [360, 960, 1280]) {
      await page.setViewportSize({ width, height: 860 });
      const edges = await page
        .locator('td')
        .evaluateAll((cells) => cells.map((cell) => cell.getBoundingClientRect().right));
      expect(edges.filter((edge) => edge > 0 && edge <= width)).toHaveLength(4 * 7);
    }
  });
});
