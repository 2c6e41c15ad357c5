// Orders to replace machines. Passes carry them out, a daemon's or those of `seeThrough`.
import { amend } from '../../machines/states.js';
import { isBeingDeleted, isLiving } from '../../model/machine.js';
import { InputError } from '../../util/errors.js';
import { plural } from '../../util/format.js';
import type { ActionResult } from '../act/action.js';
import { hasActions } from '../act/from-plan.js';
import { PoolBackoffs } from '../backoff.js';
import type { ScalerContext } from '../context.js';
import { runReportedPass } from '../pass.js';
import { AT_REST } from '../plan/index.js';
import { preview } from '../preview.js';
import type { Reading } from '../read/reading.js';
import { digestOf } from '../read/templates.js';
import type { RollResult } from '../reports.js';
import { outdatedIn } from '../status.js';
import { nodeOrder } from './cordon.js';
import { RefusedError } from './operate.js';

const POLL_MS = 1000;
const MOST_FAILURES = 3;

/** How far an order got. */
export interface Outcome {
  events: ActionResult[];
  /** What stands in its way, unless it is done. */
  error?: string;
}

export const orderReplacement = nodeOrder('replace', (decision, machine, { record, nodes }) => {
  if (!record.rule?.enabled)
    throw new RefusedError(
      `pool ${record.pool} has no enabled rule to rent by; use "poolscale machine add" and "machine remove"`,
    );
  const { node } = nodes?.find((merged) => merged.machine === machine) ?? {};
  if (node?.state === 'unready')
    throw new RefusedError(
      `${machine._id} is unready, so it can't be drained; repair replaces it, or use "poolscale machine remove"`,
    );
  const replace = machine.replace ?? { cause: 'operator', because: "is to be replaced on an operator's order" };
  return { ...decision, changes: [amend(machine, { replace, backoff: undefined })] };
});

/** Rents a machine in the place of this one, and then drains and destroys it. An order that is blocked is taken back. */
export async function replaceMachine(context: ScalerContext, id: string): Promise<ActionResult & Outcome> {
  const order = await (await orderReplacement(context, id)).result;
  const [key = ''] = order.machines;
  const { pool = '' } = (await context.ledger.get(key)) ?? {};
  const isDone = ({ record }: Reading): boolean =>
    !record.machines.some((each) => each._id === key && !isBeingDeleted(each));
  const outcome = await seeThrough(context, pool, isDone);
  const machine = await context.ledger.get(key);
  if (machine && isLiving(machine) && machine.replace?.cause === 'operator')
    await context.ledger.apply([], [amend(machine, { replace: undefined })]);
  return { ...order, ...outcome, machines: [...new Set([key, ...outcome.events.flatMap(({ machines }) => machines)])] };
}

/** Orders the pool's outdated machines replaced or, with `cancel`, stops that after the steps that are under way. */
export async function orderRollout(context: ScalerContext, pool: string, { cancel = false } = {}): Promise<RollResult> {
  const { owner, clock } = context;
  const [reading] = await preview(context, { pool });
  const { rule, error, templates = [] } = reading?.record ?? {};
  if (!reading || !rule) throw new InputError(error ?? `pool ${pool} has no rule; "poolscale rule list" shows them`);
  if (!cancel && !rule.enabled) throw new RefusedError(`the rule of pool ${pool} is disabled; enable it first`);
  if (!cancel && !reading.nodes) throw new RefusedError(`what is outdated can't be told: ${reading.errors.join('; ')}`);
  const outdated = outdatedIn(reading);
  if (reading.nodes && outdated.length === 0) return { pool, state: 'current', outdated };
  const stopped = cancel ? `${owner} cancelled it` : undefined;
  const rollout = { by: owner, at: new Date(clock.now()), templates: digestOf(templates), stopped };
  await context.pools.apply([{ pool, update: { $set: { rollout } } }]);
  // The order says that what failed has been seen to. The breaker still counts the misses.
  if (!cancel) await new PoolBackoffs(context, pool).reset(({ action, scope }) => action === 'add' && !scope);
  const message = cancel
    ? `${owner} cancelled the rollout.`
    : `${owner} ordered ${plural(outdated.length, 'outdated machine')} replaced.`;
  await context.events.record({
    kind: 'machine',
    action: 'roll',
    pool,
    owner,
    reasons: [{ code: 'operator', message }],
  });
  return { pool, state: cancel ? 'stopped' : 'rolling', outdated };
}

export async function finishRollout(context: ScalerContext, pool: string): Promise<RollResult & Outcome> {
  let outdated: string[] = [];
  const outcome = await seeThrough(context, pool, (reading) => (outdated = outdatedIn(reading)).length === 0);
  return { pool, state: outcome.error === undefined ? 'current' : 'stopped', outdated, ...outcome };
}

/** Runs passes, beside any daemon's, until the pool is as wanted or nothing more happens by itself. */
async function seeThrough(
  context: ScalerContext,
  pool: string,
  isDone: (reading: Reading) => boolean,
): Promise<Outcome> {
  const events: ActionResult[] = [];
  for (let failures = 0; ;) {
    const visits = await runReportedPass(context, { pool, patient: true });
    const ended = await Promise.all(visits.flatMap(({ actions }) => actions));
    events.push(...ended);
    context.shutdown.throwIfAborted();
    const [reading] = (await preview(context, { pool })) as [Reading];
    if (reading.nodes && isDone(reading)) return { events };
    const errors = [...ended.flatMap(({ error }) => error ?? []), ...visits.flatMap((visit) => visit.errors)];
    const hasFailed = ended.some(({ error }) => error !== undefined) || (ended.length === 0 && errors.length > 0);
    const goesOn = isUnderWay(reading) || (hasActions(reading.plan) && !reading.record.paused);
    if (!goesOn || (hasFailed && !isUnderWay(reading) && ++failures === MOST_FAILURES)) {
      const obstacles = reading.plan?.reasons.flatMap(({ code, message }) =>
        code === 'outdated' || !AT_REST.includes(code) ? message : [],
      );
      return { events, error: [...(obstacles ?? []), ...errors].join(' ') || 'nothing more can be done' };
    }
    if (ended.length === 0) await context.clock.sleep(POLL_MS, context.shutdown);
  }
}

function isUnderWay({ record, nodes = [] }: Reading): boolean {
  const isPassing = nodes.some(
    ({ node, machine }) => machine && !machine.backoff && (node.state === 'booting' || node.state === 'draining'),
  );
  return !record.paused && (isPassing || record.events.some(({ running }) => running));
}
