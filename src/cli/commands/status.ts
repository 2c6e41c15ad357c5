import { outcomeText } from '../../events/outcome.js';
import { DIMENSIONS } from '../../model/rule.js';
import { requirePool } from '../../scaler/named-pool.js';
import { heldReason } from '../../scaler/read/held.js';
import type { PoolStatus } from '../../scaler/reports.js';
import { readStatus } from '../../scaler/status.js';
import { formatDuration, formatMoney, formatShare, formatSize, listSome, plural } from '../../util/format.js';
import { readLimitFlag } from '../flags.js';
import type { ExitStatus, Invocation } from '../invocation.js';
import { type Output, reasonText } from '../output.js';

interface StatusFlags {
  pool?: string;
  timeout: string;
  verbose?: boolean;
}

export async function status({ flags, out, openApp }: Invocation<StatusFlags>): Promise<ExitStatus> {
  const longestReadMs = readLimitFlag(flags.timeout);
  const app = await openApp();
  await requirePool(app, flags.pool, { longestReadMs });
  const pools = await readStatus(app, flags.pool, longestReadMs);
  out.result(pools, () => {
    printTable(out, pools, app.clock.now());
    if (flags.verbose) for (const pool of pools) printAll(out, pool);
    else printCauses(out, pools);
  });
  return pools.some(({ error }) => error !== undefined) ? 1 : 0;
}

function printTable(out: Output, pools: PoolStatus[], now: number): void {
  const hasUsage = pools.some(({ usage }) => usage);
  const hasServices = pools.some(({ services }) => services);
  const hasGoal = pools.some(({ goal }) => goal);
  const rows = pools.map((pool) => ({
    pool: pool.pool,
    state: stateOf(pool),
    nodes: sizeOf(pool),
    load: loadOf(pool),
    ...(hasUsage && { used: usedOf(pool) }),
    ...(hasServices && { replicas: replicasOf(pool) }),
    ...(hasGoal && { goal: pool.goal && describeGoal(pool.goal) }),
    'cost/hour': costOf(pool.costPerHour, pool),
    'cost/month': costOf(pool.costPerMonth, pool),
    lastDecision: lastOf(pool, now),
  }));
  out.list(rows, 'There is no pool yet; "poolscale rule apply" saves a rule.');
}

/** A line for each pool that is not steady, those that need an operator first. What is paid for in vain is never left out. */
function printCauses(out: Output, pools: PoolStatus[]): void {
  const lines = pools
    .toSorted((a, b) => Number(b.health.attention) - Number(a.health.attention))
    .flatMap(({ pool, health: { state, cause, fix }, held, reasons, warnings }) => {
      const others = [
        ...held.slice(0, 1).map((first) => heldReason(first, held.length - 1)),
        ...reasons.filter(({ code }) => ['breaker-open', 'cordoned-idle', 'outdated'].includes(code)),
      ].filter(({ code }) => state === 'steady' || code !== cause?.code);
      return [
        ...(state === 'steady' || !cause ? [] : [[cause.message, fix].filter(Boolean).join(' ')]),
        ...others.map(({ message }) => message),
        ...warnings.filter((warning) => warning.startsWith('installation ')),
      ].map((line) => `${pool}: ${line}`);
    });
  if (lines.length > 0) for (const line of ['', ...lines]) out.line(line);
}

function printAll(out: Output, status: PoolStatus): void {
  const { pool, error, reasons, lastDecision, warnings, next, held, rollout, usage, services = [] } = status;
  out.line();
  out.line(pool);
  if (error !== undefined) out.line(`  error:   ${error}`);
  for (const machine of held) out.line(`  held:    ${heldReason(machine).message}`);
  if (usage) for (const line of usageLines(usage)) out.line(`  ${line}`);
  for (const { name, replicas, placed } of services)
    out.line(
      `  service: ${name} has ${plural(replicas, 'replica')}${placed === replicas ? '' : `, ${placed} on the pool's nodes`}`,
    );
  if (rollout) {
    const { state, outdated, machines } = rollout;
    const progress = `${machines - outdated.length} of ${plural(machines, 'machine')} up to date`;
    out.line(`  rollout: ${progress} (${state === 'outdated' ? 'not begun' : state})`);
  }
  for (const reason of reasons) out.line(`  now:     ${reasonText(reason, true)}`);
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

function stateOf({ health: { state, attention }, paused }: PoolStatus): string {
  const word = state.replaceAll('-', ' ');
  return `${attention ? word.toUpperCase() : word}${paused && state !== 'paused' ? ', paused' : ''}`;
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

function sizeOf({ size, nodes, rollout }: PoolStatus): string {
  if (!nodes) return `${size} (stale)`;
  const others = Object.entries({ ...nodes, outdated: rollout?.outdated.length ?? 0 }).filter(
    ([state, count]) => state !== 'ready' && count > 0,
  );
  const counts = others.map(([state, count]) => `${count} ${state}`).join(', ');
  return counts ? `${size} (${counts})` : String(size);
}

function usageLines({ cpu, memory, unmeasured }: NonNullable<PoolStatus['usage']>): string[] {
  const rest = unmeasured > 0 ? ` (${plural(unmeasured, 'unit')} not measured)` : '';
  const line = ({ used, reserved, capacity }: typeof cpu, format: (amount: number) => string): string =>
    `${used === undefined ? 'use unknown' : `${format(used)} used${rest}`}, ${format(reserved)} reserved${capacity ? `, of ${format(capacity)}` : ''}`;
  return [`cpu:     ${line(cpu, (cores) => String(Number(cores.toFixed(2))))}`, `memory:  ${line(memory, formatSize)}`];
}

function replicasOf({ services }: PoolStatus): string | undefined {
  return (
    services &&
    listSome(
      services.map(({ name, replicas }) => `${name} ${replicas}`),
      2,
    )
  );
}

function usedOf({ usage }: PoolStatus): string | undefined {
  const shares = DIMENSIONS.flatMap((dimension) => {
    const { used, capacity } = usage?.[dimension] ?? {};
    return used !== undefined && capacity ? `${Math.round((100 * used) / capacity)}% ${dimension}` : [];
  });
  return shares.join(', ') || undefined;
}

function loadOf({ load, stale }: PoolStatus): string {
  if (!load || stale) return 'unknown';
  const byMemory =
    load.reservedMemory === 0
      ? plural(load.units, 'unit')
      : `${formatSize(load.reservedMemory)} of ${formatSize(load.memory)}`;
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
  const { action, startTime } = lastDecision;
  const outcome = outcomeText(lastDecision);
  const ago = formatDuration(Math.round((now - startTime.getTime()) / 1000));
  return `${action}, ${ago} ago${outcome === 'done' ? '' : `, ${outcome}`}`;
}
