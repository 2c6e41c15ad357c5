import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { BrowserContextOptions, Locator, Page } from 'playwright-core';
import { newWorkspace } from '../support/cli.js';
import { useServedWorlds } from '../support/server.js';
import { hang, type Served, sixTroubles } from '../support/troubles.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept } from '../support/world.js';
import { flawsOf, useBrowser } from './support/browser.js';

const open = useBrowser();

const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const card = (page: Page, name: string) => page.getByRole('region', { name, exact: true });
const poolCard = (page: Page, name: string) => page.getByRole('article', { name, exact: true });
const figure = (page: Page, label: string) => page.locator('main > .stats > div').filter({ hasText: label });
const shown = (scope: Page | Locator, text: string | RegExp) => scope.getByText(text).first().waitFor();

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
    const nodes = card(page, 'Nodes').getByRole('link');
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
    expect(await flawsOf(page, 'sign-in')).toEqual([]);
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

  test('a service shows its signals, and a node what is reserved against what is used', async () => {
    const page = await signedIn('pools/api');
    await shown(card(page, 'Services'), /^cpu [\d.]+0.4 a replica$/);
    await shown(card(page, 'Nodes'), /CPU: [\d.]+ used, none reserved, of 2/);
    expect(await flawsOf(page, 'services')).toEqual([]);
  });

  test('the theme follows the system until one is chosen', async () => {
    const page = await signedIn('pools', { colorScheme: 'dark' });
    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await background()).toBe('rgb(16, 19, 24)');
    await page.getByLabel('Theme').selectOption('Light');
    await eventually('it is light', async () => (await background()) === 'rgb(245, 246, 248)');
  });

  test('a stuck pool says what blocks it', async () => {
    const page = await signedIn('pools/batch');
    await card(page, 'Waiting units').getByText('it has 2 nodes, and maxNodes is 2').waitFor();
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

describe('with six pools in trouble', () => {
  const newWorld = useServedWorlds(afterAll);
  let world: Served;
  let troubles: Awaited<ReturnType<typeof sixTroubles>>;
  beforeAll(async () => void (troubles = await sixTroubles((world = await newWorld()))));
  afterAll(() => troubles.answer());

  test('the overview has each cause and its fix, and calls nothing unknown zero', async () => {
    const page = await open(world.url);
    await shown(poolCard(page, 'api'), /has not answered for \d/);
    expect(await poolCard(page, 'api').innerText()).toMatch(/Stale.*Units\s+unknown.*To do: .*Last read/s);
    expect(await figure(page, 'Need attention').innerText()).toMatch(/6\s+api, batch, ci and 3 more/);
    expect(await figure(page, 'Units').innerText()).toMatch(/\d+\+\s+\d+ waiting, unknown in 1 pool/);
    expect(await page.getByText('To do:').count()).toBe(6);
    expect(await page.getByRole('article').last().innerText()).toMatch(/^web\s+Steady/);
  });

  test('every page passes the checks of width, contrast and accessibility', async () => {
    const [event] = await world.get('/api/events?pool=batch&outcome=failed');
    const pages = {
      pools: 'Latest events',
      'pools/api': 'As last read',
      'pools/batch': 'Open breakers',
      'pools/db': 'Held machines',
      'pools/front': '0 of 2 machines up to date',
      [`explain/${world.cluster.nodesOf('web')[0].name}?pool=web`]: 'Why it is here',
      events: 'Add nodes',
      [`events/${event.id}`]: 'Steps',
      cost: 'By day',
    };
    const page = await open(world.url);
    for (const [place, sign] of Object.entries(pages)) {
      await page.goto(`${world.url}/#/${place}`);
      await page.getByText(sign).filter({ visible: true }).first().waitFor();
      await page.getByText('Loading…').first().waitFor({ state: 'detached' });
      expect(await flawsOf(page, place.replace(/\W/g, '-').slice(0, 11))).toEqual([]);
    }
  });

  test('the cost page adds up by day and by pool', async () => {
    const page = await open(`${world.url}/#/cost`);
    await card(page, 'By pool').getByRole('link', { name: 'db' }).click();
    await page.getByRole('heading', { name: 'Cost of db' }).waitFor();
    await shown(card(page, 'By day'), /^€0\.0/);
    expect(await figure(page, 'Spent').innerText()).toMatch(/€0\.0/);
  });

  test('events are filtered by every state and action', async () => {
    const page = await open(`${world.url}/#/events`);
    await page.getByLabel('State').selectOption('Failed');
    await page.getByLabel('Action').selectOption('add');
    await eventually('two are left', async () => (await page.locator('.events li').count()) === 2);
    const values = (label: string) =>
      page
        .getByLabel(label)
        .locator('option')
        .evaluateAll((all) => all.map((one) => one.getAttribute('value')));
    expect(await values('State')).toEqual(expect.arrayContaining(['done', 'cancelled']));
    const actions = ['unpause', 'delete', 'resume', 'join', 'release', 'forget', 'scale'];
    expect(await values('Action')).toEqual(expect.arrayContaining(actions));
  });

  test('a pool is paused while a pass waits for its cluster', async () => {
    const page = await open(`${world.url}/#/pools/api`);
    await button(page, 'Run a pass').click();
    await button(page, 'Pause').click();
    await button(page, 'Resume').waitFor();
    expect(await page.locator('.page-head').innerText()).toMatch(/Stale\s+Paused/);
    expect(await button(page, 'Run a pass').getAttribute('aria-busy')).toBe('true');
  });

  test('a held machine is destroyed by keyboard, after a question that names its data', async () => {
    const { lost } = troubles;
    const page = await open(`${world.url}/#/pools/db`);
    const question = page.getByRole('dialog');
    await button(page, `Destroy ${lost.name}`).press('Enter');
    await shown(question, 'postgres, a job or a unit with local data');
    expect(await flawsOf(page, 'question')).toEqual([]);
    await page.keyboard.press('Enter');
    await question.waitFor({ state: 'detached' });
    expect(await world.events.countDocuments({ 'target.value': 'db', action: 'remove' })).toBe(0);
    await page.keyboard.press('Enter');
    await question.waitFor();
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shown(card(page, 'Steps'), `${lost.name}: destroyed`);
    expect(world.cloud.machines.has(lost.id)).toBe(false);
  });

  test('a breaker is closed and a rollout goes on, each after a question', async () => {
    world.cluster.options.bootMs = 0;
    const page = await open(`${world.url}/#/pools/batch`);
    await button(page, 'Close the breakers and resume…').click();
    await button(page, 'Close').click();
    await eventually('it is closed', async () => !(await world.pools.findOne({ _id: 'batch' }))?.misses);
    await page.goto(`${world.url}/#/pools/front`);
    await button(page, 'Go on…').click();
    await shown(page.getByRole('dialog'), world.cluster.nodesOf('front')[0].name);
    await button(page, 'Replace').click();
    await eventually('it is ordered', async () => (await world.events.countDocuments({ action: 'roll' })) === 2);
  });
});

describe('on a pool of its own', () => {
  const newWorld = useServedWorlds();

  test('a running event is cancelled, and is called so on its pool too', async () => {
    const world = await newWorld({ config: { lockLease: '15s' } });
    world.cluster.options.bootMs = Infinity;
    const [{ events }] = (await world.send('POST', '/api/run')).body;
    const page = await open(`${world.url}/#/events/${events[0]}`);
    await button(page, 'Cancel event').click();
    await shown(page.getByRole('dialog'), 'has not joined yet is destroyed');
    await button(page, 'Stop it').click();
    await page.getByText('Cancelled', { exact: true }).waitFor();
    expect(await world.history()).toMatchObject([{ running: false, cancelledBy: 'api@127.0.0.1' }]);
    await page.getByRole('link', { name: 'Pools', exact: true }).click();
    await shown(poolCard(page, 'web'), 'Add nodes · cancelled');
  });

  test('a node is cordoned, opened and removed, and a late cancel says that it is late', async () => {
    const world = await newWorld({ rule: { scaleDownAfter: '1h' } });
    const [node] = await world.withNodes(1, 1);
    await world.settle();
    const gate = newGate();
    intercept(world.cloud, 'destroy', async (proceed) => (await gate.pass(), proceed()));
    const page = await open(`${world.url}/#/pools/web`);
    await card(page, 'Nodes').getByRole('link', { name: node.name }).click();
    for (const verb of ['Cordon', 'Uncordon']) await button(page, `${verb} ${node.name}`).click();
    await button(page, `Cordon ${node.name}`).waitFor();
    await button(page, `Remove ${node.name}`).click();
    await shown(page.getByRole('dialog'), `It runs ${node.units[0].id}.`);
    await button(page, 'Remove').click();
    await gate.reached;
    await button(page, 'Cancel event').click();
    await button(page, 'Stop it').click();
    await shown(page, 'It is too late to cancel');
    gate.open();
    await page.getByText('Done', { exact: true }).waitFor();
    expect([await page.getByRole('alert').count(), world.loads()]).toEqual([0, [2]]);
  });

  test("Resume all leaves a pool's own pause, and is the only way offered while all are paused", async () => {
    const world = await newWorld();
    await world.setRule({ pool: 'db' });
    await world.settle();
    for (const pool of ['db', '*']) await world.send('POST', `/api/pools/${pool}/pause`);
    const page = await open(`${world.url}/#/pools/web`);
    await button(page, 'Resume all').waitFor();
    expect(await button(page, 'Resume').count()).toBe(0);
    await button(page, 'Resume all').click();
    await button(page, 'Pause').waitFor();
    expect(await world.get('/api/pools')).toMatchObject([{ pool: 'db', paused: true }, { paused: false }]);
  });

  test("a pause hides no error, and an outage's messages go with it", async () => {
    const world = await newWorld();
    await world.settle();
    const mend = intercept(world.cluster, 'observe', () => Promise.reject(new Error('refused')));
    await world.send('POST', '/api/pools/*/pause');
    await world.settle();
    const page = await open(world.url);
    await shown(poolCard(page, 'web'), 'refused');
    expect(await page.locator('main > .stats').innerText()).toMatch(/Units\s+unknown.*Need attention\s+1\s+web/s);
    await page.route('**/api/**', (route) => route.abort());
    await button(page, 'Run a pass').click();
    await button(page, 'Dismiss').waitFor();
    mend();
    await world.settle();
    await page.unrouteAll();
    await shown(page, 'all is well');
    await eventually(
      'nothing is left',
      async () =>
        !/does not answer|refused|failed/.test(await poolCard(page, 'web').innerText()) &&
        (await page.getByRole('alert').count()) === 0,
    );
  });

  test('a hang shows without a reload, and ends with the answer', async () => {
    const world = await newWorld();
    await world.settle();
    const page = await open(world.url);
    await shown(poolCard(page, 'web'), 'Steady');
    const answer = await hang(world, 'web');
    await shown(poolCard(page, 'web'), 'Stale');
    await answer();
    await shown(poolCard(page, 'web'), 'Steady');
  });

  test('a large cost stays on one line on a phone', async () => {
    const world = await newWorld({
      rule: { templates: [{ iaas: 'sim', type: 'small', pricePerHour: 150, currency: 'USD' }] },
    });
    await world.settle();
    const page = await open(world.url, { viewport: { width: 360, height: 740 } });
    await shown(poolCard(page, 'web'), '$109,500.00');
    const lines = await page.getByText('$109,500.00').evaluateAll((all) =>
      all.map((one) => {
        const range = one.ownerDocument.createRange();
        range.selectNodeContents(one);
        return range.getClientRects().length;
      }),
    );
    expect([lines, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([[1, 1], 360]);
  });

  test('200 pools and 1,000 nodes are paged and searched', async () => {
    const world = await newWorld({ rule: { pool: '*', minNodes: 0, maxNodes: 1000 } });
    const pools = Array.from({ length: 200 }, (_, n) => `pool-${n}`);
    const nodes = Array.from({ length: 1000 }, (_, n) => ({
      id: `n${n}`,
      state: 'ready',
      units: [{ id: `shop-${n}` }],
    }));
    const read = async (pool: string) => ({ nodes: pool === 'pool-137' ? nodes : [], pending: [] });
    intercept(world.cluster, 'observe', () => ({ pools, read }));
    await world.settle();
    const page = await open(world.url);
    await shown(page, '1 to 18 of 200');
    await page.getByRole('searchbox').fill('137');
    await poolCard(page, 'pool-137').getByRole('link', { name: 'pool-137' }).click();
    await button(page, 'Next').click();
    await shown(page, '26 to 50 of 1000');
    await page.getByRole('searchbox').pressSequentially('shop-731');
    await card(page, 'Nodes').getByRole('link', { name: 'n731' }).waitFor();
    expect(await card(page, 'Nodes').getByRole('row').count()).toBe(2);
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
