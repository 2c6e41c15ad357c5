import { paidUntil } from '../../machines/paid-hours.js';
import { recordable, type Rule } from '../../model/rule.js';
import type { PaidHour, Snapshot, Unit } from '../../model/snapshot.js';
import { metadataOf, withEntry } from '../../model/template.js';
import { defined } from '../../util/collections.js';
import { provisionerNamed, type ScalerContext } from '../context.js';
import type { Learnt } from '../pool-store.js';
import { type Breakers, describeBreaker } from './breakers.js';
import { type Catalogue, completeTemplates } from './catalogue.js';
import { waitNewNodeMs } from './drift.js';
import { areAllFull, boundsOf, fullGroups } from './groups.js';
import { restraintsOn } from './holds.js';
import { learn, sizeKey } from './learnt.js';
import type { Findings } from './new-nodes.js';
import type { MergedNode, PoolView } from './nodes.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';
import { timerStart, type Watch } from './watch.js';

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

const MOST_NOTICES = 20;

export function snapshotOf(context: ScalerContext, sources: Sources): { snapshot: Snapshot; learnt?: Learnt } {
  const { record, rule, nodes, groups, sighting, catalogue, unlisted, queued, watch, breakers, stoppedBy } = sources;
  const { now } = watch;
  const timer = (mark: Date | undefined): string | undefined => mark && timerStart(watch, mark).toISOString();
  const { state, paused } = record;
  const { provisioner } = provisionerNamed(context, sighting.provisioner);
  const hasStrangers = nodes.some(({ machine }) => !machine);
  const written = completeTemplates(context, record);
  const { holds, unavailable, ...restraints } = restraintsOn(
    record,
    provisioner,
    { unlisted, hasStrangers, templates: written },
    now,
  );
  if (!queued) holds.remove = "The pool's demand could not be read.";
  if (stoppedBy !== undefined) holds.add = holds.remove = holds.rebalance = stoppedBy;
  const full = fullGroups(groups);
  const learnt = learn(state.learnt, nodes, written);
  const entries = written.map((template, index) =>
    defined({
      metadata: metadataOf(template),
      offer: catalogue.described[index],
      learnt: learnt?.sizes[sizeKey(template)],
    }),
  );
  const templates = rule.templates && written.map((template, index) => withEntry(template, entries[index]));
  const notices = [
    ...breakers.open.map((breaker) => ({ code: 'breaker-open', message: describeBreaker(record.pool, breaker) })),
    ...catalogue.notices,
    ...restraints.notices,
    ...full.map(({ notice }) => notice),
    ...sources.findings.notices,
  ];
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
    groups: groups.size > 0 ? boundsOf(groups) : undefined,
    catalogue: entries.length > 0 ? entries : undefined,
    notices: notices.length > 0 ? notices.slice(0, MOST_NOTICES) : undefined,
    templateLimits: breakers.limits.length > 0 ? breakers.limits : undefined,
    paidHours: paidHoursOf(record, watch),
    doubt: sources.doubt,
    holds,
    newNodeLabels: sighting.newNodeLabels,
  });
  return { snapshot, learnt };
}

/** The machines that are no nodes any more and are still paid for. */
function paidHoursOf({ rule, machines, ended }: PoolRecord, { now, since }: Watch): PaidHour[] | undefined {
  if (rule?.maxHourlyCost === undefined) return undefined;
  const living = new Set(machines.map(({ _id }) => _id));
  const paid = [
    ...machines.filter(({ state }) => state === 'forgetting'),
    ...ended.filter(({ _id }) => !living.has(_id)),
  ]
    .filter((machine) => machine.price && paidUntil(machine, since) > now)
    .map((machine) => ({ ...machine.price, until: new Date(paidUntil(machine, since)).toISOString() }));
  return paid.length > 0 ? paid : undefined;
}
