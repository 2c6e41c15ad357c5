import pLimit from 'p-limit';

/** What a list leaves out of its entries. That is fetched one by one, and again only once it changes. */
export class Details<Entry, Detail> {
  private known = new Map<string, Detail>();

  /** `keyOf` gives another key once an entry's details have changed. */
  constructor(
    readonly keyOf: (entry: Entry) => string,
    /** A Nomad agent takes 100 connections from one address. */
    private readonly atOnce = 8,
  ) {}

  /** Gives the details of those entries that are still there, by key and in their order, and forgets all others. */
  async load(entries: Entry[], fetch: (entry: Entry) => Promise<Detail | undefined>): Promise<Map<string, Detail>> {
    const { known } = this;
    const limit = pLimit(this.atOnce);
    const loadOne = async (entry: Entry): Promise<[string, Detail][]> => {
      const key = this.keyOf(entry);
      const detail = known.get(key) ?? (await limit(fetch, entry));
      if (detail === undefined) return [];
      // A first reading that is cut short leaves less for the next.
      known.set(key, detail);
      return [[key, detail]];
    };
    const found = (await Promise.all(entries.map(loadOne)).finally(() => limit.clearQueue())).flat();
    this.known = new Map(found);
    return new Map(found);
  }
}
