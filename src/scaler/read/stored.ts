import type { UnfinishedEvent } from '../../events/types.js';
import { LONGEST_PAID_MS } from '../../machines/paid-hours.js';
import { isLiving, type Machine, mayBeNode } from '../../model/machine.js';
import { type KnownMachine, toKnownMachine } from '../../model/observation.js';
import { DEFAULT_POOL } from '../../model/rule.js';
import { RuleBook, type RuleLookup } from '../../rules/book.js';
import type { WrittenRule } from '../../rules/store.js';
import { groupBy } from '../../util/collections.js';
import type { ScalerContext } from '../context.js';
import type { Pause, PoolState } from '../pool-store.js';

/** What the database holds on one pool. */
export interface PoolRecord extends RuleLookup {
  pool: string;
  /** The living ones. */
  machines: Machine[];
  /** Those that have ended lately, which may still be paid for. Read only where some rule has `maxHourlyCost`. */
  ended: Machine[];
  state: PoolState;
  /** Its own pause, or that of every pool. */
  paused?: Pause;
  events: UnfinishedEvent[];
  /** Of every pool's groups. */
  groupRecords: PoolState['groups'];
}

/** One reading of the database, in a fixed number of requests. */
export class Stored {
  private readonly machinesByPool: Map<string, Machine[]>;
  private readonly endedByPool: Map<string, Machine[]>;
  private readonly eventsByPool: Map<string, UnfinishedEvent[]>;
  private readonly states: Map<string, PoolState>;

  constructor(
    readonly rules: RuleBook,
    /** Of every pool, released ones too. */
    readonly machines: Machine[],
    states: PoolState[],
    readonly events: UnfinishedEvent[],
    /** The one pool that it was read for. */
    readonly only?: string,
    private readonly ended: Machine[] = [],
  ) {
    this.endedByPool = groupBy(ended, (machine) => machine.pool);
    this.machinesByPool = groupBy(machines.filter(isLiving), (machine) => machine.pool);
    this.eventsByPool = groupBy(
      events.filter(({ target }) => target.type === 'pool'),
      (event) => event.target.value,
    );
    this.states = new Map(states.map((state) => [state._id, state]));
  }

  /** The pools with a rule of their own, a machine or unfinished work. */
  get pools(): string[] {
    return [...new Set([...this.rules.pools, ...this.machinesByPool.keys(), ...this.eventsByPool.keys()])];
  }

  of(pool: string): PoolRecord {
    return {
      pool,
      ...this.rules.lookUp(pool),
      machines: this.machinesByPool.get(pool) ?? [],
      ended: this.endedByPool.get(pool) ?? [],
      state: this.states.get(pool) ?? { _id: pool },
      paused: this.states.get(pool)?.paused ?? this.states.get(DEFAULT_POOL)?.paused,
      events: this.eventsByPool.get(pool) ?? [],
      groupRecords: this.states.get(DEFAULT_POOL)?.groups,
    };
  }

  /** As if the ledger had these entries too. */
  with(entries: Machine[]): Stored {
    return new Stored(
      this.rules,
      [...this.machines, ...entries],
      [...this.states.values()],
      this.events,
      this.only,
      this.ended,
    );
  }
}

/** With `pool`, only that pool's events are read. */
export async function readStored(
  context: ScalerContext,
  { pool, unsavedRules = [] }: { pool?: string; unsavedRules?: WrittenRule[] } = {},
): Promise<Stored> {
  const [events, rules] = await Promise.all([
    context.events.unfinished(pool),
    context.rules.list(),
    context.checkDatabase(),
  ]);
  // After the events: one that ends in between has let its machines go, so none looks abandoned or free too early.
  const machines = await context.ledger.list();
  // After the machines: a failed one is dropped only once its back-off is stored.
  const states = await context.pools.list();
  const written = [...rules, ...unsavedRules];
  // After the machines too, so that one that ends meanwhile is not missed by both.
  const hasCap = written.some(({ maxHourlyCost }) => maxHourlyCost !== undefined);
  const ended = hasCap ? await context.ledger.endedSince(context.clock.now() - LONGEST_PAID_MS) : [];
  return new Stored(new RuleBook(written), machines, states, events, pool, ended);
}

/** The machines to tell a provisioner of: its own, and those that no other in the config has as nodes. */
export function machinesOf({ provisioners }: ScalerContext, provisioner: string, machines: Machine[]): KnownMachine[] {
  const isOthers = ({ provisioner: own = '' }: Machine): boolean => own !== provisioner && provisioners.has(own);
  return machines.filter((machine) => mayBeNode(machine) && !isOthers(machine)).map(toKnownMachine);
}
