import type { CloudMachine } from '../model/machine.js';
import type { Clock } from '../util/clock.js';
import { unlessSlow } from '../util/deadline.js';
import { messageOf } from '../util/errors.js';
import type { Group } from './group.js';

/** The listing is kept longer the more requests it takes, so that its share of the cloud's allowance stays the same. */
const FRESH_MS_PER_PAGE = 25_000;
const PAGE_SIZE = 50;
const LONGEST_FRESH_MS = 300_000;
const FAILURE_FRESH_MS = 10_000;
/** How long those who can do without a cloud's first listing wait for it. */
const SHORT_WAIT_MS = 3000;

/** A process's idea of the database's clock shifts a little with each reading. */
const CLOCK_SLACK_MS = 1000;

/** An installation's machines in one cloud, or one group's members, by id. After a failure `machines` says nothing. */
export interface Listing {
  /** 0 where the clock has been set back since, so that its age is unknown. */
  startedAt: number;
  machines: Map<string, CloudMachine>;
  /** Ids that a look-up has not found either. */
  denied: Set<string>;
  group?: Omit<Group, 'members'>;
  error?: string;
}

/** Lists in bulk, at a pace that leaves the cloud's rate limit to others. */
export class Inventory {
  private stored?: Listing;
  private freshUntil = 0;
  private refreshing?: Promise<Listing>;
  private shortWait?: Promise<unknown>;

  constructor(
    private readonly list: () => Promise<CloudMachine[] | Group>,
    private readonly clock: Clock,
  ) {}

  /** Only the first call waits for the cloud; after that an old listing serves while the next is fetched. */
  read(): Promise<Listing> {
    const latest = this.peek();
    if (latest && this.clock.now() < this.freshUntil) return Promise.resolve(latest);
    this.refreshing ??= this.refresh().finally(() => (this.refreshing = undefined));
    return latest ? Promise.resolve(latest) : this.refreshing;
  }

  /** As `read`, but a cloud that hangs costs one short wait, and gives nothing. */
  async readUnlessSlow(): Promise<Listing | undefined> {
    const reading = this.read();
    await (this.shortWait ??= unlessSlow(reading, SHORT_WAIT_MS));
    return this.peek();
  }

  /** A listing that was begun no earlier than now. Callers that wait at the same time share one. */
  async readAfresh(): Promise<Listing> {
    await this.refreshing;
    return (this.refreshing ??= this.refresh().finally(() => (this.refreshing = undefined)));
  }

  /** Lists now. It never rejects. */
  async refresh(): Promise<Listing> {
    const startedAt = this.clock.now();
    try {
      return this.store(startedAt, await this.list());
    } catch (error) {
      this.freshUntil = this.clock.now() + FAILURE_FRESH_MS;
      return (this.stored = { startedAt, machines: new Map(), denied: new Set(), error: messageOf(error) });
    }
  }

  /** Takes in a list that was asked for at `startedAt`. */
  store(startedAt: number, listed: CloudMachine[] | Group): Listing {
    const { members, ...group } = Array.isArray(listed) ? { members: listed } : listed;
    const machines = new Map(members.map((machine) => [machine.id, machine]));
    const listing: Listing = { startedAt, machines, denied: new Set(), group: 'desired' in group ? group : undefined };
    const latest = this.peek();
    if (latest && !latest.error && latest.startedAt > startedAt && this.clock.now() < this.freshUntil) return listing;
    const pages = Math.max(1, Math.ceil(members.length / PAGE_SIZE));
    // Expiring early at random keeps several instances from listing in step.
    this.freshUntil =
      this.clock.now() + Math.min(LONGEST_FRESH_MS, pages * FRESH_MS_PER_PAGE) * (1 - Math.random() / 4);
    return (this.stored = listing);
  }

  /** Records what a look-up by id has shown since the listing. */
  correct(id: string, machine: CloudMachine | undefined): void {
    const latest = this.peek();
    if (machine) latest?.machines.set(id, machine);
    else latest?.machines.delete(id);
    latest?.denied[machine ? 'delete' : 'add'](id);
  }

  /**
   * The latest listing, if there is one yet. One from the future shows that the clock was set back, and must not pass
   * for newer than what has happened since.
   */
  peek(): Listing | undefined {
    if (this.stored && this.stored.startedAt > this.clock.now() + CLOCK_SLACK_MS) {
      this.stored.startedAt = 0;
      this.expire();
    }
    return this.stored;
  }

  expire(): void {
    this.freshUntil = 0;
  }
}
