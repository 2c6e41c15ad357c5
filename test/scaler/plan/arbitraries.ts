import fc from 'fast-check';
import type { RuleInput } from '../../../src/model/rule.js';
import type { Node, Snapshot, Unit } from '../../../src/model/snapshot.js';
import { GIB, snapshot } from './builders.js';

const TYPES = [
  { type: 'small', memory: 8 * GIB, cpu: 4, labels: { arch: 'amd64' } },
  { type: 'large', memory: 16 * GIB, cpu: 8, labels: { arch: 'amd64' } },
  { type: 'arm', memory: 8 * GIB, cpu: 6, labels: { arch: 'arm64' } },
];

function rarely<Value>(arbitrary: fc.Arbitrary<Value>, oneIn: number): fc.Arbitrary<Value | undefined> {
  return fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
}

const unitFields = fc.record({
  app: fc.constantFrom('shop', 'api', 'mail'),
  memory: fc.constantFrom(0.25, 0.5, 1, 1, 1.5, 2, 3, 5).map((size) => size * GIB),
  cpu: rarely(fc.constantFrom(0.1, 0.5, 1, 2), 2),
  selector: rarely(fc.constantFrom({ arch: 'amd64' }, { arch: 'arm64' }), 10),
  claims: rarely(fc.constant({ 'port:80/tcp': 1 }), 15),
  pinned: rarely(fc.constant(true), 15),
  rebalance: rarely(fc.constant(false), 10),
});

const nodeFields = fc.record({
  kind: fc.nat(TYPES.length - 1),
  zone: fc.constantFrom('a', 'a', 'a', 'b'),
  state: rarely(fc.constantFrom('booting', 'draining', 'cordoned', 'unready'), 6),
  leaving: fc.constantFrom('surplus', 'surplus', 'operator'),
  fixed: rarely(fc.constant(true), 12),
  keep: rarely(fc.constant('is delete-protected'), 20),
  unreadable: rarely(fc.constant(true), 100),
  movingTo: rarely(fc.nat(11), 4),
  held: fc.oneof(fc.array(unitFields, { maxLength: 2 }), fc.array(unitFields, { maxLength: 9 })),
});

const scaler: fc.Arbitrary<RuleInput> = fc.oneof(
  fc.record({ maxContainerCount: fc.integer({ min: 1, max: 10 }) }),
  fc.record({
    maxMemoryRatio: fc.constantFrom(0.5, 0.9, 1, 1.5),
    spareMemory: rarely(fc.constantFrom(0, GIB, 3 * GIB), 2),
  }),
);

const limits = fc.record({
  scaleDownRatio: fc.constantFrom(1.1, 1.333, 2),
  minNodes: fc.constantFrom(0, 1, 1, 3),
  maxNodes: fc.constantFrom(4, 10, 100, 100),
  maxRemoveAtOnce: fc.constantFrom<number | string>(1, '20%', '100%', '100%'),
});

/** Pools with mixed sizes, states, pins, daemons, selectors, claims and pending units. */
export const pools: fc.Arbitrary<Snapshot> = fc
  .record({
    scaler,
    limits,
    kinds: fc.integer({ min: 1, max: TYPES.length }),
    hasTemplates: fc.boolean(),
    hasDaemons: fc.boolean(),
    drafts: fc.array(nodeFields, { maxLength: 12, size: 'max' }),
    waiting: fc.oneof(fc.array(unitFields, { maxLength: 0 }), fc.array(unitFields, { maxLength: 25, size: 'max' })),
  })
  .map(({ scaler, limits, kinds, hasTemplates, hasDaemons, drafts, waiting }) => {
    const nodes = drafts.map(({ kind, zone, state, leaving, fixed, keep, unreadable, movingTo, held }, index): Node => {
      const id = `n${index}`;
      const { type, ...capacity } = TYPES[kind % kinds] as (typeof TYPES)[number];
      const metadata = { iaas: 'cloud', type, zone };
      if (state === 'booting') return { id, state, metadata, ...capacity };
      const units: Unit[] = held.map((fields, at) => ({ id: `${id}-${at}`, ...fields }));
      if (units[0] && state === 'draining' && movingTo !== undefined) units[0].movingTo = `n${movingTo}`;
      if (hasDaemons) units.push({ id: `${id}-agent`, daemon: true, memory: GIB / 2, cpu: 0.2 });
      return {
        ...capacity,
        id,
        state,
        keep,
        leaving: state === 'draining' ? leaving : undefined,
        metadata: fixed ? undefined : metadata,
        units: unreadable ? null : units,
      };
    });
    const templates = TYPES.slice(0, kinds).flatMap((type) =>
      ['a', 'b'].map((zone) => ({ iaas: 'cloud', zone, ...type })),
    );
    const pending = waiting.map((fields, at) => ({ id: `p${at}`, ...fields }));
    return snapshot({ ...scaler, ...limits, templates: hasTemplates ? templates : undefined }, nodes, { pending });
  });

/** Pools of one type of node and one size of unit, in every state. */
export const evenPools = fc.tuple(pools, unitFields).map(([pool, { memory, cpu }]): Snapshot => {
  const { type, ...capacity } = TYPES[0] as (typeof TYPES)[number];
  const alike = (unit: Unit): Unit => (unit.daemon ? unit : { id: unit.id, app: unit.app, memory, cpu });
  const nodes = pool.nodes.map((node) => {
    const metadata = node.metadata && { ...node.metadata, type };
    return { ...node, ...capacity, metadata, units: node.units && node.units.map(alike) };
  });
  const rule = { ...pool.rule, spareMemory: undefined, templates: pool.rule.templates?.slice(0, 2) };
  return { ...pool, rule, nodes, pending: pool.pending?.map(alike) };
});

/** A pool, and the same pool with its nodes and units in another order. */
export const reorderedPools = fc.tuple(pools, fc.infiniteStream(fc.noBias(fc.nat()))).map(([pool, random]) => {
  const shuffled = <Item>(items: Item[]): Item[] =>
    items
      .map((item) => ({ item, rank: random.next().value as number }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
  const nodes = shuffled(pool.nodes).map((node) => ({ ...node, units: node.units && shuffled(node.units) }));
  return [pool, { ...pool, nodes, pending: shuffled(pool.pending ?? []) }] as const;
});
