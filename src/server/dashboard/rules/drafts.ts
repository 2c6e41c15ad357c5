import { attempt } from '../../../util/errors.js';

const PREFIX = 'poolscale-draft:';

/** A rule as it was read. */
export interface Version {
  text: string;
  /** Absent where the pool has no rule of its own. */
  etag?: string;
}

export interface Draft {
  text: string;
  /** What it was begun from. */
  base: Version;
}

/** Edits that are not saved yet. Like the token they end with the tab, since a boot script may hold a key. */
export const drafts = {
  get: (pool: string): Draft | undefined =>
    attempt(() => JSON.parse(sessionStorage.getItem(PREFIX + pool) ?? '') as Draft),
  pools: (): string[] =>
    Object.keys(sessionStorage).flatMap((key) => (key.startsWith(PREFIX) ? key.slice(PREFIX.length) : [])),
  keep(pool: string, draft: Draft): void {
    if (draft.text === draft.base.text) drafts.drop(pool);
    else attempt(() => sessionStorage.setItem(PREFIX + pool, JSON.stringify(draft)));
  },
  drop: (pool: string): void => sessionStorage.removeItem(PREFIX + pool),
};
