import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { BrowserContextOptions, Page } from 'playwright-core';
import { newWorkspace } from '../support/cli.js';
import { useServedWorlds } from '../support/server.js';
import { eventually } from '../support/wait.js';
import { type Browser, startBrowser } from './support/browser.js';

let browser: Browser;
const opened: Awaited<ReturnType<Browser['open']>>[] = [];
beforeAll(async () => void (browser = await startBrowser()));
afterAll(() => browser.stop());
afterEach(async () => {
  const pages = opened.splice(0);
  await Promise.all(pages.map(({ page }) => page.close()));
  expect(pages.flatMap(({ faults }) => faults)).toEqual([]);
});

async function open(url: string, options?: BrowserContextOptions) {
  opened.push(await browser.open(url, options));
  return opened[opened.length - 1].page;
}

const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const card = (page: Page, name: string) => page.getByRole('region', { name, exact: true });

describe('on the demo', () => {
  const TOKEN = 'demo-token';
  const cli = newWorkspace();
  let url: string;
  beforeAll(async () => {
    const { output } = cli.start('demo', '--keep', '--token', TOKEN);
    [url] = await eventually('it prints its address', () => /http:\S+/.exec(output.stdout), 120_000);
  });
  afterAll(() => cli.remove());

  async function signedIn(place: string, options?: BrowserContextOptions) {
    const page = await open(`${url}/#/${place}`, options);
    await page.getByLabel('Token').fill(TOKEN);
    await page.keyboard.press('Enter');
    await button(page, 'Sign out').waitFor();
    return page;
  }

  test('a pool is seen to grow, without a reload', async () => {
    const page = await signedIn('pools/web');
    const nodes = card(page, 'Nodes').getByRole('meter');
    let fewest = Infinity;
    const hasGrown = async () => {
      const count = await nodes.count();
      if (count > 0) fewest = Math.min(fewest, count);
      return count > fewest;
    };
    await eventually('it has more nodes', hasGrown, 200_000);
    await card(page, 'Load and capacity').locator('canvas').waitFor();
  });

  test('only the right token signs in, and it lasts until the sign-out', async () => {
    const page = await open(url);
    await page.getByLabel('Token').fill('wrong');
    await button(page, 'Sign in').click();
    expect(await page.getByRole('alert').innerText()).toBe('That token is wrong.');
    await page.getByLabel('Token').fill(TOKEN);
    await button(page, 'Sign in').click();
    await page.getByRole('article', { name: 'web' }).waitFor();
    await page.reload();
    await button(page, 'Sign out').click();
    await page.getByLabel('Token').waitFor();
    expect(await page.getByRole('article').count()).toBe(0);
  });

  test('each page fits a phone, and follows its dark theme', async () => {
    const page = await signedIn('pools', { viewport: { width: 360, height: 740 }, colorScheme: 'dark' });
    const pages = {
      pools: 'No decision|done',
      'pools/batch': 'Waits because|× report',
      events: 'Add nodes',
    };
    for (const [place, sign] of Object.entries(pages)) {
      await page.goto(`${url}/#/${place}`);
      await page.getByText(new RegExp(sign)).filter({ visible: true }).first().waitFor();
      expect([place, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([place, 360]);
    }
    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await background()).toBe('rgb(16, 19, 24)');
    await page.getByLabel('Theme').selectOption('Light');
    await eventually('it is light', async () => (await background()) === 'rgb(245, 246, 248)');
  });

  test('a stuck pool says what blocks it', async () => {
    const page = await signedIn('pools/batch');
    await card(page, 'Waiting units').getByText('maxNodes 2 allows 0').waitFor();
  });

  test('an event is opened by keyboard alone', async () => {
    const page = await signedIn('events?action=add');
    await page.getByRole('link', { name: 'Add nodes' }).first().waitFor();
    const focused = () => page.evaluate<string>('document.activeElement.closest("a, h1")?.innerText ?? ""');
    await eventually(
      'an event has the focus',
      async () => (await page.keyboard.press('Tab'), /^Add nodes/.test(await focused())),
    );
    await page.keyboard.press('Enter');
    await card(page, 'Steps').getByText('joined').first().waitFor();
    expect(await focused()).toBe('Add nodes');
  });

  test('a pool is paused and resumed', async () => {
    const page = await signedIn('pools/workers');
    await button(page, 'Pause').click();
    await card(page, 'Why')
      .getByText(/paused/i)
      .first()
      .waitFor();
    await button(page, 'Resume').click();
    await button(page, 'Pause').waitFor();
    expect(await page.getByText('Paused', { exact: true }).count()).toBe(0);
  });
});

describe('on a pool of its own', () => {
  const newWorld = useServedWorlds();

  test('a running event is cancelled', async () => {
    const world = await newWorld({ config: { lockLease: '15s' } });
    world.cluster.options.bootMs = Infinity;
    const [{ events }] = (await world.send('POST', '/api/run')).body;
    const page = await open(`${world.url}/#/events/${events[0]}`);
    page.on('dialog', (dialog) => dialog.accept());
    await button(page, 'Cancel event').click();
    await page.getByText('Cancelled', { exact: true }).waitFor();
    expect(await world.history()).toMatchObject([{ running: false, cancelledBy: 'api@127.0.0.1' }]);
  });

  test('a name that looks like markup stays text', async () => {
    const name = '<img src=x onerror=alert(1)>/?#';
    const world = await newWorld();
    await world.setRule({ pool: name, maxNodes: 0, minNodes: 0 });
    world.cluster.setLoad(name, 2, { app: name });
    await world.settle();
    const page = await open(world.url);
    await page.getByRole('link', { name, exact: true }).click();
    await card(page, 'Waiting units').getByText(`2 × ${name}`).waitFor();
    expect(await page.getByRole('heading', { level: 1 }).innerText()).toBe(name);
    expect(await page.locator('main img').count()).toBe(0);
  });
});
