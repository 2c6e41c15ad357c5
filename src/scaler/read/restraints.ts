import { marketOf, SPOT, typePatternOf } from '../../model/choice.js';
import { mayBeNode } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels, Snapshot } from '../../model/snapshot.js';
import { rentsAlike } from '../../model/template.js';
import type { Provisioner } from '../../provision/provisioner.js';
import { groupBy, Tally } from '../../util/collections.js';
import { describeBackoff, isWaiting } from '../backoff.js';
import type { PoolBackoff } from '../pool-store.js';
import { only, type Rentable } from './catalogue.js';
import type { Sources } from './snapshot.js';
import { identityOf } from './templates.js';

/** After so many of its spot offers were refused, a template that only prefers spot tries no more of them. */
const MOST_SPOT_REFUSALS = 4;
/** By the CPU, for an offer that stands in for those under a quota. */
const MOST_TIMES_DEARER = 2;

type Restraints = Required<Pick<Snapshot, 'holds' | 'unavailable' | 'notices'>>;

/** What the planner may not do at present, for causes that lie outside the pool's nodes. */
export function restraintsOn(sources: Sources, provisioner: Provisioner): Restraints {
  const { record, findings, watch, unlisted, queued, stoppedBy, catalogue } = sources;
  const unavailable = catalogue.rentable.filter((offer) => offer.unavailable).map(only);
  const restraints: Restraints = { holds: {}, unavailable, notices: [] };
  const { holds } = restraints;
  const spotRefusals = new Tally<string | undefined>();
  for (const backoff of Object.values(record.state.backoffs ?? {})) {
    if (backoff.action === 'resume' || backoff.action === 'scale' || !isWaiting(backoff, watch.now)) continue;
    const waiting = describeBackoff(backoff, watch.now);
    if (backoff.scope) {
      const entries = ruledOutBy(backoff, backoff.scope, sources);
      if (entries.length === 0) continue;
      unavailable.push(...entries);
      const { market, ...scope } = backoff.scope;
      if (market === SPOT) spotRefusals.add(backoff.template);
      const names = backoff.limit
        ? [scope.iaas, 'under the limit on', backoff.limit]
        : Object.values(market === SPOT ? backoff.scope : scope);
      restraints.notices.push({ code: 'backing-off', message: `Not renting ${names.join(' ')}: ${waiting}` });
    } else holds[backoff.action] = `Still ${waiting}`;
  }
  record.templates.forEach((template, index) => {
    if (template.spot === 'prefer' && spotRefusals.of(identityOf(template)?.id) >= MOST_SPOT_REFUSALS)
      unavailable.push({ template: String(index), market: SPOT });
  });
  const moving = record.events.filter((event) => event.running && event.openMoves?.length);
  if (moving.length > 0) holds.rebalance = 'Units are still being moved.';
  // No draining node accounts for the units that a rebalance moves.
  if (moving.some((event) => event.action !== 'remove' && event.action !== 'drain'))
    holds.remove = 'A rebalance is still moving units.';
  const hasStrangers = findings.nodes.some(({ machine }) => !machine);
  // Its node, if it has one, would be taken for a fixed node that can be counted on.
  const leaving = hasStrangers && record.machines.find((machine) => !mayBeNode(machine) && machine.node === undefined);
  if (leaving) holds.remove = holds.rebalance = `${leaving.name} is on its way out, and may be one of the nodes.`;
  if (!provisioner.move) holds.rebalance = 'This provisioner moves units only in a drain.';
  if (unlisted.length > 0) holds.remove = `The machines of ${unlisted.join(', ')} could not be listed.`;
  if (!queued) holds.remove = "The pool's demand could not be read.";
  if (stoppedBy !== undefined) holds.add = holds.remove = holds.rebalance = stoppedBy;
  return restraints;
}

/** As entries of a snapshot's `unavailable`. */
export function ruledOutBy(
  { template, limit }: PoolBackoff,
  scope: Labels,
  { record, catalogue }: Pick<Sources, 'record' | 'catalogue'>,
): Labels[] {
  if (record.templates.length === 0 ? template === undefined : (template ?? limit) === undefined) return [scope];
  const isMeant = (offer: Rentable): boolean =>
    (limit !== undefined && offer.metadata.iaas === scope.iaas && offer.limits?.includes(limit)) ||
    (Object.values(identityOf(record.templates[offer.index]) ?? {}).includes(template) &&
      rentsAlike(offer.template, { ...offer.metadata, ...scope }));
  const meant = catalogue.rentable.filter(isMeant);
  const dearer = limit === undefined ? [] : catalogue.rentable.filter(isDearerThan(meant, record.templates));
  return [...new Set([...meant, ...dearer])].map(only);
}

/** Where a template names no family, a quota on the usual ones must not lead to a GPU at a hundred times the price. */
function isDearerThan(refused: Rentable[], templates: Template[]): (offer: Rentable) => boolean {
  const perCpu = ({ facts }: Rentable): number => (facts?.pricePerHour ?? Infinity) / (facts?.cpu ?? 1);
  const kindOf = ({ index, metadata }: Rentable): string => `${index} ${marketOf(metadata)}`;
  const least = new Map(
    [...groupBy(refused, kindOf)].map(([kind, some]) => [
      kind,
      some.reduce((low, one) => Math.min(low, perCpu(one)), Infinity),
    ]),
  );
  return (offer) =>
    typePatternOf(templates[offer.index] as Template) === '*' &&
    perCpu(offer) > MOST_TIMES_DEARER * (least.get(kindOf(offer)) ?? Infinity);
}
