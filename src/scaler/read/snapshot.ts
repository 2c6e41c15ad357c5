import { paidUntil } from '../../machines/paid-hours.js';
import type { Reason } from '../../model/plan.js';
import { recordable, type Rule } from '../../model/rule.js';
import type { PaidHour, Snapshot, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { provisionerNamed, type ScalerContext } from '../context.js';
import type { Learnt } from '../pool-store.js';
import { type Breakers, describeBreaker } from './breakers.js';
import { type Catalogue, completeTemplates } from './catalogue.js';
import { waitNewNodeMs } from './drift.js';
import { areAllFull, fullGroups } from './groups.js';
import { restraintsOn } from './holds.js';
import { learn, sizeKey } from './learnt.js';
import type { Findings } from './new-nodes.js';
import type { MergedNode, PoolView } from './nodes.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';
import { timerStart } from './watch.js';

/** What has been read of one pool. */
interface Sources extends Pick<Reading, 'record' | 'groups' | 'watch' | 'doubt'> {
  rule: Rule;
  nodes: MergedNode[];
  findings: Findings;
  breakers: Breakers;
  sighting: PoolView;
  /** Why nothing may be done in the pool. */
  stoppedBy: string | undefined;
  catalogue: Catalogue;
  /** The clouds and groups whose machines could not be listed. */
  unlisted: string[];
  /** The units of its `demand`. Absent where that could not be read. */
  queued: Unit[] | undefined;
}

/** The planner's input, with what the planner is not told and the user should be. */
export function snapshotOf(
  context: ScalerContext,
  sources: Sources,
): { snapshot: Snapshot; notices: Reason[]; learnt?: Learnt } {
  const { record, rule, nodes, groups, sighting, catalogue, unlisted, queued, watch, breakers, stoppedBy } = sources;
  const { now } = watch;
  const timer = (mark: Date | undefined): string | undefined => mark && timerStart(watch, mark).toISOString();
  const { state, paused } = record;
  const { provisioner } = provisionerNamed(context, sighting.provisioner);
  const hasStrangers = nodes.some(({ machine }) => !machine);
  const { holds, unavailable, notices } = restraintsOn(record, provisioner, { unlisted, hasStrangers }, now);
  if (!queued) holds.remove = "The pool's demand could not be read.";
  if (stoppedBy !== undefined) holds.add = holds.remove = holds.rebalance = stoppedBy;
  const full = fullGroups(groups);
  const written = completeTemplates(context, record);
  const learnt = learn(state.learnt, nodes, written);
  const sizes = written.map((template) => learnt?.sizes[sizeKey(template)]);
  const templates = catalogue.templates?.map((template, index) => {
    const size = sizes[index];
    // A device that reports 0 may have yet to start.
    const offered = Object.entries(size?.resources ?? {}).filter(([, amount]) => amount > 0);
    const resources = size?.resources && { ...size.resources, ...template.resources, ...Object.fromEntries(offered) };
    return { ...template, ...defined({ ...size, resources }) };
  });
  const snapshot = defined({
    pool: record.pool,
    now: new Date(now).toISOString(),
    surplusSince: timer(state.surplusSince),
    savingSince: timer(state.savingSince),
    consolidatedAt: state.consolidatedAt?.toISOString(),
    // A window may open just after a pass. Until a boot has been seen, it is taken to be as slow as it may be.
    // One that seems slower still was mended by hand, or joined while nothing was watching.
    bootTime: Math.min(learnt?.bootTime ?? Infinity, waitNewNodeMs(context, record) / 1000) + context.passGap(),
    interval: context.passGap(),
    paused:
      paused && `${paused.by} paused the pool at ${paused.at.toISOString()}; "poolscale resume" restarts its actions`,
    exchange: context.settings.exchange,
    rule: recordable(defined({ ...rule, templates })),
    nodes: nodes.map(({ node }) => node),
    pending: queued?.length ? [...sighting.pending, ...queued] : sighting.pending,
    daemons: learnt?.daemons.length ? learnt.daemons : undefined,
    unavailable: [...catalogue.unavailable, ...unavailable, ...full.map((group) => group.unavailable)],
    groupsFull: areAllFull(written, groups) || undefined,
    templateLimits: breakers.limits.length > 0 ? breakers.limits : undefined,
    paidHours: paidHoursOf(record, now),
    doubt: sources.doubt,
    holds,
    newNodeLabels: sighting.newNodeLabels,
  });
  notices.unshift(
    ...breakers.open.map((breaker) => ({ code: 'breaker-open', message: describeBreaker(record.pool, breaker) })),
    ...catalogue.notices,
  );
  return { snapshot, learnt, notices: [...notices, ...full.map(({ notice }) => notice), ...sources.findings.notices] };
}

/** The machines that are no nodes any more and are still paid for. */
function paidHoursOf({ rule, machines, ended }: PoolRecord, now: number): PaidHour[] | undefined {
  if (rule?.maxHourlyCost === undefined) return undefined;
  const living = new Set(machines.map(({ _id }) => _id));
  const paid = [
    ...machines.filter(({ state }) => state === 'forgetting'),
    ...ended.filter(({ _id }) => !living.has(_id)),
  ]
    .filter((machine) => machine.price && paidUntil(machine) > now)
    .map((machine) => ({ ...machine.price, until: new Date(paidUntil(machine)).toISOString() }));
  return paid.length > 0 ? paid : undefined;
}
