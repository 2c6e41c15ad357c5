import type { UnfinishedEvent } from '../../events/types.js';
import { LONGEST_PAID_MS } from '../../machines/paid-hours.js';
import { isLiving, type Machine, mayBeNode } from '../../model/machine.js';
import { type KnownMachine, toKnownMachine } from '../../model/observation.js';
import { DEFAULT_POOL, type Template } from '../../model/rule.js';
import { RuleBook, type RuleLookup } from '../../rules/book.js';
import type { WrittenRule } from '../../rules/store.js';
import { groupBy } from '../../util/collections.js';
import type { ScalerContext, Uses } from '../context.js';
import type { Pause, PoolState, Rollout } from '../pool-store.js';
import { completeTemplates, digestOf } from './templates.js';

/** What the database holds on one pool. */
export interface PoolRecord extends RuleLookup {
  pool: string;
  /** Its rule's, from `completeTemplates`. */
  templates: Template[];
  /** Its rule's, or else the config's. */
  waitNewNodeMs: number;
  /** The living ones. */
  machines: Machine[];
  /** Those that have ended lately, which may still be paid for. Read only where some rule has `maxHourlyCost`. */
  ended: Machine[];
  state: PoolState;
  /** Its own pause, or that of every pool. */
  paused?: Pause;
  /** One that was ordered or has stopped under the present templates. */
  rollout?: Rollout;
  events: UnfinishedEvent[];
  /** Of every pool's groups. */
  groupRecords: PoolState['groups'];
}

interface Contents {
  rules: RuleBook;
  /** Of every pool, released ones too. */
  machines: Machine[];
  ended: Machine[];
  states: PoolState[];
  events: UnfinishedEvent[];
  /** The one pool that it was read for. */
  only?: string;
}

/** One reading of the database, in a fixed number of requests. */
export interface Stored extends Contents {
  /** The pools with a rule of their own, a machine or unfinished work. */
  pools: string[];
  of(pool: string): PoolRecord;
}

export function indexStored({ clouds, settings }: Uses<'clouds' | 'settings'>, contents: Contents): Stored {
  const ended = groupBy(contents.ended, ({ pool }) => pool);
  const machines = groupBy(contents.machines.filter(isLiving), ({ pool }) => pool);
  const events = groupBy(
    contents.events.filter(({ target }) => target.type === 'pool'),
    ({ target }) => target.value,
  );
  const states = new Map(contents.states.map((state) => [state._id, state]));
  const of = (pool: string): PoolRecord => {
    const { rule, error } = contents.rules.lookUp(pool);
    const templates = completeTemplates(clouds, { pool, rule });
    const { rollout } = states.get(pool) ?? {};
    return {
      pool,
      rule,
      error,
      templates,
      rollout: rollout && rollout.templates === digestOf(templates) ? rollout : undefined,
      waitNewNodeMs: (rule?.waitNewNode ?? settings.waitNewNode) * 1000,
      machines: machines.get(pool) ?? [],
      ended: ended.get(pool) ?? [],
      state: states.get(pool) ?? { _id: pool },
      paused: states.get(pool)?.paused ?? states.get(DEFAULT_POOL)?.paused,
      events: events.get(pool) ?? [],
      groupRecords: states.get(DEFAULT_POOL)?.groups,
    };
  };
  return { ...contents, of, pools: [...new Set([...contents.rules.pools, ...machines.keys(), ...events.keys()])] };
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
  return indexStored(context, { rules: new RuleBook(written), machines, ended, states, events, only: pool });
}

/** The machines to tell a provisioner of: its own, and those that no other in the config has as nodes. */
export function machinesOf(
  { provisioners }: Uses<'provisioners'>,
  provisioner: string,
  machines: Machine[],
): KnownMachine[] {
  const isOthers = ({ provisioner: own = '' }: Machine): boolean => own !== provisioner && provisioners.has(own);
  return machines.filter((machine) => mayBeNode(machine) && !isOthers(machine)).map(toKnownMachine);
}
