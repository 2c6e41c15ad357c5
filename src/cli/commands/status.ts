import { DIMENSIONS } from '../../model/rule.js';
import { requirePool } from '../../scaler/named-pool.js';
import { describeHeld } from '../../scaler/read/held.js';
import type { PoolStatus } from '../../scaler/reports.js';
import { readStatus } from '../../scaler/status.js';
import { formatDuration, formatMoney, formatShare, formatSize, plural } from '../../util/format.js';
import type { ExitStatus, Invocation } from '../invocation.js';
import type { Output } from '../output.js';

export async function status({ flags, out, openApp }: Invocation<{ pool?: string }>): Promise<ExitStatus> {
  const app = await openApp();
  await requirePool(app, flags.pool);
  const pools = await readStatus(app, flags.pool);
  out.result(pools, () => printStatus(out, pools, app.clock.now()));
  return pools.some(({ error }) => error !== undefined) ? 1 : 0;
}

function printStatus(out: Output, pools: PoolStatus[], now: number): void {
  const rows = pools.map((pool) => ({
    pool: pool.paused ? `${pool.pool} (paused)` : pool.pool,
    nodes: sizeOf(pool),
    load: loadOf(pool),
    'cost/hour': costOf(pool.costPerHour, pool),
    'cost/month': costOf(pool.costPerMonth, pool),
    lastDecision: lastOf(pool, now),
  }));
  out.list(rows, 'There is no pool yet; "poolscale rule apply" saves a rule.');
  for (const {
    pool,
    error,
    reasons,
    lastDecision,
    warnings,
    next,
    held,
    goal,
    rollout,
    usage,
    services = [],
  } of pools) {
    out.line();
    out.line(pool);
    if (error !== undefined) out.line(`  error:   ${error}`);
    for (const machine of held) out.line(`  held:    ${describeHeld(machine)}`);
    if (usage) for (const line of usageLines(usage)) out.line(`  ${line}`);
    for (const { name, replicas, placed } of services)
      out.line(
        `  service: ${name} has ${plural(replicas, 'replica')}${placed === replicas ? '' : `, ${placed} on the pool's nodes`}`,
      );
    if (goal) out.line(`  goal:    ${describeGoal(goal)}`);
    if (rollout) {
      const { state, outdated, machines } = rollout;
      const progress = `${machines - outdated.length} of ${plural(machines, 'machine')} up to date`;
      out.line(`  rollout: ${progress} (${state === 'outdated' ? 'not begun' : state})`);
    }
    for (const { message } of reasons) out.line(`  now:     ${message}`);
    if (next?.cost?.changePerHour) {
      const { changePerHour, changePerMonth, currency } = next.cost;
      const amount = (change: number): string => formatMoney(Math.abs(change), currency);
      const verb = changePerHour > 0 ? 'adds' : 'saves';
      out.line(`  cost:    the next pass ${verb} ${amount(changePerHour)} an hour, ${amount(changePerMonth)} a month`);
    }
    if (lastDecision)
      out.line(`  last:    ${lastDecision.error ?? lastDecision.reasons[0]?.message} (event ${lastDecision.id})`);
    for (const warning of warnings) out.line(`  warning: ${warning}`);
  }
}

function describeGoal(goal: NonNullable<PoolStatus['goal']>): string {
  const { maxWaiting, state, achieved, extraNodes, costPerMonth, currency } = goal;
  return [
    `at most ${formatShare(maxWaiting)} waiting (${state.replaceAll('-', ' ')})`,
    achieved !== undefined && `${formatShare(achieved)} achieved`,
    extraNodes !== undefined && `${plural(extraNodes, 'more node')} on average`,
    costPerMonth !== undefined && `${formatMoney(costPerMonth, currency)} a month`,
  ]
    .filter(Boolean)
    .join(', ');
}

function sizeOf({ size, nodes }: PoolStatus): string {
  if (!nodes) return `${size} (stale)`;
  const others = Object.entries(nodes).filter(([state, count]) => state !== 'ready' && count > 0);
  const counts = others.map(([state, count]) => `${count} ${state}`).join(', ');
  return counts ? `${size} (${counts})` : String(size);
}

function usageLines({ cpu, memory, unmeasured }: NonNullable<PoolStatus['usage']>): string[] {
  const rest = unmeasured > 0 ? ` (${plural(unmeasured, 'unit')} not measured)` : '';
  const line = ({ used, reserved, capacity }: typeof cpu, format: (amount: number) => string): string =>
    `${used === undefined ? 'use unknown' : `${format(used)} used${rest}`}, ${format(reserved)} reserved${capacity ? `, of ${format(capacity)}` : ''}`;
  return [`cpu:     ${line(cpu, (cores) => String(Number(cores.toFixed(2))))}`, `memory:  ${line(memory, formatSize)}`];
}

/** What is used says more than what is reserved, where that is nothing. */
function loadOf({ load, stale, usage }: PoolStatus): string {
  if (!load || stale) return 'unknown';
  const shares = DIMENSIONS.flatMap((dimension) => {
    const { used, capacity } = usage?.[dimension] ?? {};
    return used !== undefined && capacity ? `${Math.round((100 * used) / capacity)}% ${dimension}` : [];
  });
  const byMemory =
    (load.reservedMemory === 0 && shares.join(', ')) ||
    `${formatSize(load.reservedMemory)} of ${formatSize(load.memory)}`;
  const used = load.slots === undefined ? byMemory : `${load.units} of ${load.slots} units`;
  return load.pending > 0 ? `${used}, ${load.pending} waiting` : used;
}

function costOf(costs: Record<string, number>, { unpriced }: PoolStatus): string {
  const parts = Object.entries(costs).map(([currency, cost]) =>
    formatMoney(cost, currency === 'unknown' ? undefined : currency),
  );
  if (unpriced > 0) parts.push(`${unpriced} unpriced`);
  return parts.join(' + ') || '0';
}

function lastOf({ lastDecision }: PoolStatus, now: number): string {
  if (!lastDecision) return 'none';
  const { action, startTime, running, error } = lastDecision;
  const ago = formatDuration(Math.round((now - startTime.getTime()) / 1000));
  return `${action}, ${ago} ago${running ? ', running' : error === undefined ? '' : ', failed'}`;
}
