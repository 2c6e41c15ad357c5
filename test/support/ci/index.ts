import { serve } from '../http.js';
import * as APIS from './apis.js';
import { CiSite, TOKEN } from './site.js';

const SETTINGS = {
  github: { repos: ['acme/shop', 'acme/docs'], org: 'acme', labels: ['self-hosted', 'pool'] },
  gitlab: { projects: ['acme/shop', 'acme/docs'], tags: ['pool'] },
  woodpecker: { labels: { pool: 'yes' } },
  gitea: { org: 'acme', labels: ['pool'] },
};

export type Service = keyof typeof SETTINGS;
export const SERVICES = Object.keys(SETTINGS) as Service[];

/** A stand-in until the test ends, and the `demand` entry for its jobs with the label `pool`. */
export async function startCi(service: Service, settings: object = {}, now?: () => number) {
  const site = new CiSite(now);
  const { url, requests } = await serve(async (asked) => (await site.before?.(asked)) ?? APIS[service](site, asked));
  return { site, url, requests, demand: { [service]: { url, token: TOKEN, ...SETTINGS[service], ...settings } } };
}
