import type { V1ListMeta, V1ObjectMeta, V1Status } from '@kubernetes/client-node';
import type { Clock } from '../../../util/clock.js';
import { type ApiClient, ApiError, type ApiRequest } from './client.js';

const PAGE_SIZE = '500';
/** A watch says nothing while nothing changes. Its punctual end is the sign that it was alive. */
export const WATCH_MS = 10_000;

export interface ApiObject {
  metadata?: V1ObjectMeta;
}

type WatchEvent<Raw> = { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: Raw } | WatchFailure;
type WatchFailure = { type: 'ERROR'; object: V1Status };

export function idOf({ metadata }: ApiObject): string {
  return metadata?.namespace ? `${metadata.namespace}/${metadata.name}` : (metadata?.name ?? '');
}

/** The objects of one kind, each cut down to what is needed as soon as it is read. */
export class Collection<Raw extends ApiObject, Item> {
  readonly items = new Map<string, Item>();
  /** It holds all that happened before this time. */
  asOf = 0;
  private version?: string;

  constructor(
    private readonly api: ApiClient,
    private readonly clock: Clock,
    private readonly source: Pick<ApiRequest, 'path' | 'query'>,
    private readonly slim: (raw: Raw) => Item,
  ) {}

  async list(signal: AbortSignal): Promise<this> {
    const { path, query } = this.source;
    this.asOf = this.clock.now();
    let next: string | undefined;
    do {
      const page = await this.api.request<{ items?: Raw[]; metadata?: V1ListMeta & { continue?: string } } | null>(
        { path, query: { ...query, limit: PAGE_SIZE, continue: next } },
        signal,
      );
      if (!Array.isArray(page?.items)) throw new Error(`the reply on ${path} is no list; check the API's address`);
      for (const raw of page.items) this.items.set(idOf(raw), this.slim(raw));
      this.version = page.metadata?.resourceVersion;
      next = page.metadata?.continue;
    } while (next);
    return this;
  }

  /** Keeps a listed collection up to date, until that fails. */
  async follow(changed: () => void, signal: AbortSignal): Promise<never> {
    const watch = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: String(WATCH_MS / 1000) };
    for (;;) {
      const startedAt = this.clock.now();
      const request = { ...this.source, query: { ...this.source.query, ...watch, resourceVersion: this.version } };
      await this.api.stream<WatchEvent<Raw>>(request, 2 * WATCH_MS, signal, (event) => {
        this.apply(event);
        changed();
      });
      // A server that shuts down, or whose client reads too slowly, ends a watch early and with changes untold.
      if (this.clock.now() - startedAt < WATCH_MS * 0.9) await this.clock.sleep(500, signal);
      else this.asOf = this.clock.now();
      changed();
    }
  }

  private apply(event: WatchEvent<Raw>): void {
    if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object);
    if (event.type === 'DELETED') this.items.delete(idOf(event.object));
    else if (event.type !== 'BOOKMARK') this.items.set(idOf(event.object), this.slim(event.object));
    this.version = event.object.metadata?.resourceVersion;
  }
}
