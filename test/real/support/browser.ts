import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import axe from 'axe-core';
import { type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { onPath } from '../../../src/util/find-program.js';

type Browser = Awaited<ReturnType<typeof startBrowser>>;

/** One browser for the file. Returns what opens a page in it; a test fails for any fault of its pages. */
export function useBrowser() {
  let browser: Browser;
  const opened: Awaited<ReturnType<Browser['open']>>[] = [];
  beforeAll(async () => void (browser = await startBrowser()));
  afterAll(() => browser.stop());
  afterEach(async () => {
    const pages = opened.splice(0);
    await Promise.all(pages.map(({ page }) => page.close()));
    expect(pages.flatMap(({ faults }) => faults)).toEqual([]);
  });
  return async (url: string, options?: BrowserContextOptions) => {
    opened.push(await browser.open(url, options));
    return opened[opened.length - 1].page;
  };
}

async function startBrowser() {
  const home = mkdtempSync(join(tmpdir(), 'chromium-'));
  const browser = await chromium.launch({
    executablePath: onPath('chromium', process.env),
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'],
    env: { ...process.env, HOME: home },
    timeout: 120_000,
  });
  return {
    /** `faults` gathers script errors, breaches of the content policy and requests to any other origin. */
    async open(url: string, options: BrowserContextOptions = {}) {
      const page = await browser.newPage({ locale: 'en-GB', viewport: { width: 1280, height: 860 }, ...options });
      const faults: string[] = [];
      page.setDefaultTimeout(90_000);
      page.on('pageerror', (error) => faults.push(error.message));
      page.on('console', (message) => /Content.Security|Trusted/i.test(message.text()) && faults.push(message.text()));
      page.on('request', (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
      await page.goto(url);
      return { page, faults };
    },
    async stop() {
      await browser.close();
      rmSync(home, { recursive: true, force: true });
    },
  };
}

const AXE_OPTIONS: axe.RunOptions = { preload: false, resultTypes: ['violations'] };
/** Colours are all that a theme changes. */
const CONTRAST_ONLY: axe.RunOptions = { ...AXE_OPTIONS, runOnly: ['color-contrast', 'link-in-text-block'] };

/**
 * What is wrong with the page as it stands, at 360 and 1280 px in both themes: sideways overflow, and the serious and
 * critical findings of axe-core. With `SCREENSHOTS` set to a folder, it leaves a picture of each there under `name`.
 */
export async function flawsOf(page: Page, name: string): Promise<string[]> {
  if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe.source);
  const [viewport, flaws] = [page.viewportSize(), [] as string[]];
  for (const width of [360, 1280]) {
    await page.setViewportSize({ width, height: 860 });
    for (const colorScheme of ['dark', 'light'] as const) {
      await page.emulateMedia({ colorScheme, reducedMotion: 'reduce' });
      // Charts and editors follow a new size in the next frame.
      await page.evaluate('new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))');
      const where = `${name}-${width}-${colorScheme}`;
      const options = JSON.stringify(colorScheme === 'light' ? AXE_OPTIONS : CONTRAST_ONLY);
      const violations = await page.evaluate<axe.Result[]>(`axe.run(${options}).then((found) => found.violations)`);
      for (const { id, nodes } of violations.filter(({ impact }) => impact === 'serious' || impact === 'critical'))
        flaws.push(...nodes.map(({ html, failureSummary }) => `${where}: ${id}: ${html}: ${failureSummary}`));
      const needed = await page.evaluate<number>('document.documentElement.scrollWidth');
      if (needed > width) flaws.push(`${where}: it is ${needed} px wide`);
      const folder = process.env.SCREENSHOTS;
      if (folder) await page.screenshot({ path: join(folder, `${where}.png`), fullPage: true });
    }
  }
  if (viewport) await page.setViewportSize(viewport);
  return flaws;
}
