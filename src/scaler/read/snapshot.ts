import { paidUntil } from '../../machines/paid-hours.js';
import { mayBeNode } from '../../model/machine.js';
import { recordable, type Rule, type Template } from '../../model/rule.js';
import type { Labels, PaidHour, Reason, Snapshot, Unit } from '../../model/snapshot.js';
import { metadataOf, rentsAlike, withEntry } from '../../model/template.js';
import type { Provisioner } from '../../provision/provisioner.js';
import { defined } from '../../util/collections.js';
import { describeBackoff, isWaiting } from '../backoff.js';
import { provisionerNamed, type Uses } from '../context.js';
import type { Learnt } from '../pool-store.js';
import { type Breakers, describeBreaker } from './breakers.js';
import { type Catalogue, identityOf, onlyTemplate } from './catalogue.js';
import { areAllFull, boundsOf, fullGroups } from './groups.js';
import { learn, sizeKey } from './learnt.js';
import type { Findings } from './new-nodes.js';
import { type MergedNode, movesUnderWay, type PoolView } from './nodes.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';
import { timerStart, type Watch } from './watch.js';

/** What has been read of one pool. */
interface Sources extends Pick<Reading, 'record' | 'groups' | 'watch' | 'doubt'> {
  rule: Rule;
  nodes: MergedNode[];
  findings: Findings;
  breakers: Breakers;
  view: PoolView;
  /** Why nothing may be done in the pool. */
  stoppedBy: string | undefined;
  catalogue: Catalogue;
  /** The clouds and groups whose machines could not be listed. */
  unlisted: string[];
  /** The units of its `demand`. Absent where that could not be read. */
  queued: Unit[] | undefined;
}

const MOST_NOTICES = 20;

export function snapshotOf(
  context: Uses<'provisioners' | 'passGap' | 'settings'>,
  sources: Sources,
): { snapshot: Snapshot; learnt?: Learnt } {
  const { record, rule, nodes, groups, view, catalogue, unlisted, queued, watch, breakers, stoppedBy } = sources;
  const { now } = watch;
  const timer = (mark: Date | undefined): string | undefined => mark && timerStart(watch, mark).toISOString();
  const { state, paused } = record;
  const { provisioner } = provisionerNamed(context, view.provisioner);
  const hasStrangers = nodes.some(({ machine }) => !machine);
  const written = record.templates;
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
    bootTime: Math.min(learnt?.bootTime ?? Infinity, record.waitNewNodeMs / 1000) + context.passGap(),
    interval: context.passGap(),
    paused:
      paused && `${paused.by} paused the pool at ${paused.at.toISOString()}; "poolscale resume" restarts its actions`,
    exchange: context.settings.exchange,
    rule: recordable(defined({ ...rule, templates })),
    nodes: nodes.map(({ node }) => node),
    pending: queued?.length ? [...view.pending, ...queued] : view.pending,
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
    newNodeLabels: view.newNodeLabels,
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

interface Restraints {
  holds: NonNullable<Snapshot['holds']>;
  unavailable: Labels[];
  notices: Reason[];
}

/** What the planner may not do at present, for causes that lie outside the pool's nodes. */
function restraintsOn(
  record: PoolRecord,
  provisioner: Provisioner,
  { unlisted, hasStrangers, templates }: { unlisted: string[]; hasStrangers: boolean; templates: Template[] },
  now: number,
): Restraints {
  const restraints: Restraints = { holds: {}, unavailable: [], notices: [] };
  const { holds } = restraints;
  for (const backoff of Object.values(record.state.backoffs ?? {})) {
    if (backoff.action === 'resume' || !isWaiting(backoff, now)) continue;
    const waiting = describeBackoff(backoff, now);
    if (backoff.scope) {
      const isMeant = (template: Template): boolean =>
        Object.values(identityOf(template) ?? {}).includes(backoff.template) &&
        rentsAlike(template, { ...metadataOf(template), ...backoff.scope });
      const meant = templates.flatMap((template, index) => (isMeant(template) ? [onlyTemplate(templates, index)] : []));
      const entries = backoff.template === undefined ? [backoff.scope] : meant;
      if (entries.length === 0) continue;
      restraints.unavailable.push(...entries);
      const message = `Not renting ${Object.values(backoff.scope).join(' ')}: ${waiting}`;
      restraints.notices.push({ code: 'backing-off', message });
    } else holds[backoff.action] = `Still ${waiting}`;
  }
  const moving = movesUnderWay(record);
  if (moving) holds.rebalance = 'Units are still being moved.';
  if (moving === 'rebalance') holds.remove = 'A rebalance is still moving units.';
  // Its node, if it has one, would be taken for a fixed node that can be counted on.
  const leaving = hasStrangers && record.machines.find((machine) => !mayBeNode(machine) && machine.node === undefined);
  if (leaving) holds.remove = holds.rebalance = `${leaving.name} is on its way out, and may be one of the nodes.`;
  if (!provisioner.move) holds.rebalance = 'This provisioner moves units only in a drain.';
  if (unlisted.length > 0) holds.remove = `The machines of ${unlisted.join(', ')} could not be listed.`;
  return restraints;
}
