import { createHash } from 'node:crypto';
import type { Machine } from '../../model/machine.js';
import { admits } from '../../model/matching.js';
import { sum } from '../../model/numbers.js';
import type { Taint, Template } from '../../model/rule.js';
import type { Capacity, Unit } from '../../model/snapshot.js';
import { makesAlike } from '../../model/template.js';
import { best, defined, groupBy, remember } from '../../util/collections.js';
import { commonCapacity } from '../plan/grow/offers.js';
import type { Learnt } from '../pool-store.js';
import type { Catalogue, MachineFacts, Rentable } from './catalogue.js';
import type { MergedNode } from './nodes.js';

const MOST_DAEMONS = 200;
const MOST_LABELS = 300;
const sizeKeys = new WeakMap<Template, string>();

/**
 * Equal for templates whose nodes offer the same. A type is alike in every zone, and a template whose image, user-data
 * or stated size changes is learnt anew. With no type or group, any of the driver's own keys may be what sets the size.
 */
export function sizeKey(template: Template): string {
  return remember(sizeKeys, template, () => {
    const { iaas, type, group, image, userData, memory, cpu, resources, maxUnits } = template;
    const named = [iaas, type, group, image, userData, memory, cpu, resources, maxUnits];
    const traits = (type ?? group) ? named : { ...template, zone: undefined };
    return createHash('sha256').update(JSON.stringify(traits)).digest('hex').slice(0, 16);
  });
}

/** What the pool's ready nodes show, over what was learnt from earlier ones. Those that joined by `settledBy` have settled. */
export function learn(
  known: Learnt | undefined,
  nodes: MergedNode[],
  catalogue: Catalogue,
  settledBy: number,
): Learnt | undefined {
  const ready = nodes.filter(
    ({ node, machine }) => machine?.state === 'active' && node.state === 'ready' && node.units,
  );
  if (ready.length === 0 || catalogue.isPartial) return known;
  const { rentable } = catalogue;
  const factsOf = ({ machine }: MergedNode): MachineFacts | undefined => catalogue.machines.get(machine?._id ?? '');
  const byTemplate = groupBy(rentable, ({ index }): number | undefined => index);
  const keys = new Map<MachineFacts | undefined, string | undefined>();
  const byKey = groupBy(ready, (merged) =>
    remember(keys, factsOf(merged), () => {
      const { metadata = {} } = merged.machine ?? {};
      const offers = byTemplate.get(factsOf(merged)?.template);
      const offer = offers?.find(({ template }) => makesAlike(template, metadata));
      return offer && sizeKey(offer.template);
    }),
  );
  const sizes: Learnt['sizes'] = {};
  for (const key of new Set(rentable.map(({ template }) => sizeKey(template)))) {
    // The node itself has the template's figures where its provisioner gives none.
    const seen = byKey.get(key)?.flatMap(({ observed }) => observed ?? []);
    const { memory, cpu, resources, maxUnits } = (seen ? commonCapacity(seen) : known?.sizes[key]) ?? {};
    const size = defined({ memory, cpu, resources, maxUnits });
    if (Object.keys(size).length > 0) sizes[key] = size;
  }
  const machines = ready.flatMap(({ machine }) => machine ?? []);
  const byOffer = groupBy(ready, (merged) => factsOf(merged)?.marksKey);
  const marks: Learnt['marks'] = {};
  for (const { template, marksKey: key } of rentable) {
    const own = marksOf(template, byOffer.get(key) ?? [], known?.marks?.[key], settledBy);
    if (Object.keys(own).length > 0) marks[key] = own;
  }
  return defined({
    sizes,
    marks: Object.keys(marks).length > 0 ? marks : undefined,
    daemons: daemonsOn(ready),
    bootTime: slowestBoot(machines) ?? known?.bootTime,
  });
}

export function learntOf(learnt: Learnt | undefined, { template, marksKey }: Rentable): Capacity | undefined {
  const [size, marks] = [learnt?.sizes[sizeKey(template)], learnt?.marks?.[marksKey]];
  return marks ? { ...size, ...marks } : size;
}

type Marks = NonNullable<Learnt['marks']>[string];

/**
 * A learnt taint keeps a template from being tried, so it must be the template's own and no operator's or fault's: one that its
 * first settled nodes all had, with work that tolerates it. A taint that makes a new node useless is left to the breaker.
 */
function marksOf(template: Template, nodes: MergedNode[], known: Marks = {}, settledBy: number): Marks {
  const seen = nodes.flatMap(({ observed }) => observed ?? []);
  if (seen.length === 0) return known;
  const { labels = {}, taints = [] } = commonCapacity(seen);
  const unstated = Object.entries(labels).filter(([key, value]) => template.labels?.[key] !== value);
  const settled = nodes.filter(({ node, machine }) => !node.useless && Number(machine?.joinedAt) <= settledBy);
  const work = settled.flatMap(({ node }) => node.units ?? []).filter((unit) => !unit.daemon);
  const isOwn = (taint: Taint): boolean =>
    known.taints?.some(({ key }) => key === taint.key) ??
    (taint.effect !== 'PreferNoSchedule' &&
      work.every(({ tolerations }) => admits({ taints: [taint] }, { tolerations })));
  const isTold = known.taints !== undefined || (settled.length > 0 && seen.some((node) => node.labels ?? node.taints));
  return defined({
    labels: unstated.length > 0 ? Object.fromEntries(unstated.slice(0, MOST_LABELS)) : undefined,
    taints: isTold ? taints.filter(isOwn) : undefined,
  });
}

/** Those of the node where they take most, without what differs from node to node. */
function daemonsOn(nodes: MergedNode[]): Unit[] {
  const lists = nodes.map(({ node }) => node.units?.filter((unit) => unit.daemon) ?? []);
  const total = (units: Unit[]): number => sum(units, ({ memory = 0 }) => memory);
  const fullest = best(lists, (a, b) => total(b) - total(a) || b.length - a.length) ?? [];
  return fullest
    .toSorted((a, b) => (b.memory ?? 0) - (a.memory ?? 0) || (b.cpu ?? 0) - (a.cpu ?? 0))
    .slice(0, MOST_DAEMONS)
    .map(({ app, memory, cpu, resources, selector, affinity, tolerations, unlisted }, index) => {
      const where = (selector ?? affinity ?? tolerations) && { app, selector, affinity, tolerations };
      return defined({ id: `daemon-${index + 1}`, daemon: true, memory, cpu, resources, unlisted, ...where });
    });
}

function slowestBoot(machines: Machine[]): number | undefined {
  const seconds = machines.flatMap(({ origin, createdAt, joinedAt }) =>
    origin === 'created' && joinedAt ? Math.ceil((joinedAt.getTime() - createdAt.getTime()) / 1000) : [],
  );
  return best(seconds, (a, b) => b - a);
}
