import { createHash } from 'node:crypto';
import type { CoreV1Event } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { PluginContext } from '../../plugin/plugin.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { type ApiClient, ApiError } from './api/client.js';

const AT_ONCE = 4;
/** A cluster drops an Event after an hour, so one that still holds is offered again this often. */
const REMEMBERED_MS = 600_000;
const MOST_REMEMBERED = 20_000;
const MOST_QUEUED = 2000;

export interface KubeEvent {
  /** A pod's id has its namespace. */
  on: { kind: 'Pod' | 'Node'; id: string; uid: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** Of the Events with one object, reason and occasion, only the first is written. */
  occasion?: string;
}

/**
 * Writes Events in the background. An Event's name follows from what it tells, so the API server itself refuses a
 * repeat, whichever process sends it.
 */
export class Events {
  private readonly limit = pLimit(AT_ONCE);
  private readonly sending = new Set<Promise<void>>();
  /** When each Event was sent, by its name. */
  private readonly sentAt = new LRUCache<string, number>({ max: MOST_REMEMBERED });
  /** When each namespace last forbade one. That may be for a quota of its own, or because it is being deleted. */
  private readonly forbiddenAt = new LRUCache<string, number>({ max: MOST_REMEMBERED });

  constructor(
    private readonly api: ApiClient,
    private readonly context: Pick<PluginContext, 'clock' | 'log'>,
    private readonly signal: AbortSignal,
  ) {}

  /** Whether it was new, and so costs a request. */
  record(event: KubeEvent): boolean {
    const { namespace, name } = placeOf(event);
    if (this.isRecent(this.sentAt.get(name)) || this.isForbidden(namespace) || this.sending.size >= MOST_QUEUED)
      return false;
    const now = this.context.clock.now();
    this.sentAt.set(name, now);
    const sent = this.limit(() => this.send(event, now)).finally(() => this.sending.delete(sent));
    this.sending.add(sent);
    return true;
  }

  async flush(): Promise<void> {
    await Promise.all(this.sending);
  }

  private async send(event: KubeEvent, at: number): Promise<void> {
    const { namespace, name } = placeOf(event);
    if (this.isForbidden(namespace)) return;
    const request = {
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/events`,
      body: bodyOf(event, at),
    } as const;
    try {
      await this.api.request(request, this.signal);
    } catch (error) {
      const status = error instanceof ApiError ? error.status : undefined;
      if (status === 409) return;
      if (status === 403) this.forbiddenAt.set(namespace, this.context.clock.now());
      else this.sentAt.delete(name);
      this.context.log.debug(`could not write an Event on ${event.on.id}: ${messageOf(error)}`);
    }
  }

  private isForbidden(namespace: string): boolean {
    return this.isRecent(this.forbiddenAt.get(namespace));
  }

  private isRecent(time = -Infinity): boolean {
    return this.context.clock.now() - time < REMEMBERED_MS;
  }
}

function objectOf({ on: { kind, id, uid } }: KubeEvent): CoreV1Event['involvedObject'] {
  const [first, second] = id.split('/');
  return { apiVersion: 'v1', kind, uid, ...(second ? { namespace: first, name: second } : { name: first }) };
}

/** A Node has no namespace, and its Events go in `default`. */
function placeOf(event: KubeEvent): { namespace: string; name: string } {
  const { namespace = 'default', name = '', uid } = objectOf(event);
  const hash = createHash('sha256').update(`${uid}/${event.reason}/${event.occasion}`).digest('hex');
  return { namespace, name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${hash.slice(0, 16)}` };
}

function bodyOf(event: KubeEvent, at: number): CoreV1Event {
  return {
    metadata: placeOf(event),
    involvedObject: objectOf(event),
    type: event.type,
    reason: event.reason,
    message: truncate(event.message, 1000),
    source: { component: 'poolscale' },
    reportingComponent: 'poolscale',
    firstTimestamp: new Date(at),
    lastTimestamp: new Date(at),
    count: 1,
  };
}
