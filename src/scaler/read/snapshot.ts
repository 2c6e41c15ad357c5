import { paidUntil } from '../../machines/paid-hours.js';
import { isChoice } from '../../model/choice.js';
import { recordable, type Rule, type Template } from '../../model/rule.js';
import { type CatalogueEntry, groupKey, type PaidHour, type Snapshot, type Unit } from '../../model/snapshot.js';
import { withEntry } from '../../model/template.js';
import { defined } from '../../util/collections.js';
import { provisionerNamed, type Uses } from '../context.js';
import type { Learnt } from '../pool-store.js';
import { breakerReason, type Breakers } from './breakers.js';
import { boundsOf, fullGroups } from './groups.js';
import { learn, learntOf } from './learnt.js';
import type { Findings } from './new-nodes.js';
import type { NodeSources } from './nodes.js';
import type { Reading } from './reading.js';
import { restraintsOn } from './restraints.js';
import type { PoolRecord } from './stored.js';
import { timerStart, type Watch } from './watch.js';

export interface Sources extends NodeSources, Pick<Reading, 'groups'> {
  rule: Rule;
  findings: Findings;
  breakers: Breakers;
  /** Why nothing may be done in the pool. */
  stoppedBy: string | undefined;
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
  const { record, rule, groups, view, catalogue, queued, watch, findings, breakers } = sources;
  const timer = (mark: Date | undefined): string | undefined => mark && timerStart(watch, mark).toISOString();
  const { state, paused, templates: written } = record;
  const { provisioner } = provisionerNamed(context, view.provisioner);
  const { holds, unavailable, ...restraints } = restraintsOn(sources, provisioner);
  const full = fullGroups(groups);
  const isFull = (template: Template): boolean => full.some((one) => groupKey(one.unavailable) === groupKey(template));
  const learnt = learn(state.learnt, findings.nodes, catalogue, watch.now - record.waitNewNodeMs);
  const hasChoice = written.some(isChoice);
  const entries = catalogue.rentable.map((offer) =>
    defined({
      template: hasChoice ? offer.index : undefined,
      metadata: offer.metadata,
      offer: offer.facts,
      learnt: learntOf(learnt, offer),
    }),
  );
  const entryOf = (index: number): CatalogueEntry | undefined =>
    hasChoice ? entries.find(({ template }) => template === index) : entries[index];
  const templates =
    rule.templates &&
    written.map((template, index) => (isChoice(template) ? template : withEntry(template, entryOf(index))));
  const daemons = view.daemons?.concat(learnt?.daemons?.filter(({ unlisted }) => unlisted) ?? []) ?? learnt?.daemons;
  const notices = [
    ...breakers.open.map((breaker) => breakerReason(record.pool, breaker, watch.now)),
    ...catalogue.notices,
    ...restraints.notices,
    ...full.map(({ notice }) => notice),
    ...findings.notices,
    ...(view.notices ?? []),
  ];
  const snapshot = defined({
    pool: record.pool,
    now: new Date(watch.now).toISOString(),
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
    nodes: findings.nodes.map(({ node }) => node),
    pending: queued?.length ? [...view.pending, ...queued] : view.pending,
    daemons: daemons?.length ? daemons : undefined,
    unavailable: [...unavailable, ...full.map((group) => group.unavailable)],
    groupsFull: (written.length > 0 && written.every(isFull)) || undefined,
    groups: groups.size > 0 ? boundsOf(groups) : undefined,
    catalogue: entries.length > 0 ? entries : undefined,
    notices: notices.length > 0 ? notices.slice(0, MOST_NOTICES) : undefined,
    templateLimits: breakers.limits.length > 0 ? breakers.limits : undefined,
    paidHours: paidHoursOf(record, watch),
    rollout: record.rollout && defined({ stopped: record.rollout.stopped }),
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
