import { expect, test } from 'vitest';
import { useServedWorlds } from '../support/server.js';
import { flawsOf, startBrowser } from './support/browser.js';

const newWorld = useServedWorlds();

test('the list of rules fits a phone and is accessible', async () => {
  const [world, browser] = await Promise.all([newWorld(), startBrowser()]);
  const { page, faults } = await browser.open(`${world.url}/#/rules`);
  await page.getByText('units a node').waitFor();
  expect([...(await flawsOf(page, 'rules')), ...faults]).toEqual([]);
  await browser.stop();
});
