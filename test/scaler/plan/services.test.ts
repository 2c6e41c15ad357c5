import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseRule, type RuleInput } from '../../../src/model/rule.js';
import type { Node, Service, Snapshot, Unit } from '../../../src/model/snapshot.js';
import { planPool } from '../../../src/scaler/plan/index.js';
import { counts, GIB, node, nodes, NOTHING, plan, said, snapshot, units } from './builders.js';

type Entry = Partial<NonNullable<RuleInput['services']>[number]>;

const NOW = '2027-01-04T09:00:00Z';
const ago = (seconds: number) => new Date(Date.parse(NOW) - seconds * 1000).toISOString();
const SIZE = { cpu: 4, memory: 4 * GIB };
const TEMPLATES = [{ iaas: 'cloud', ...SIZE, pricePerHour: 1 }];
const SHOP = { name: 'shop', maxReplicas: 40, target: { rps: 100 } };
const replicas = (count: number, traits: Partial<Unit> = {}) => units(count, { app: 'shop', ...traits });

interface Case extends Partial<Pick<Snapshot, 'pending' | 'paused' | 'doubt' | 'signals' | 'nodes'>> {
  rps?: number | null;
  entry?: Entry;
  service?: Partial<Service>;
  rule?: RuleInput;
  running?: Unit[];
}

/** Four replicas, which fill a node of four slots. A lower count has long been enough. */
function shop({ rps = null, entry, service, rule, running = replicas(4), nodes: all, ...rest }: Case) {
  return plan(
    { maxContainerCount: 4, templates: TEMPLATES, services: [{ ...SHOP, ...entry }], ...rule },
    all ?? nodes([running], { ...SIZE, pricePerHour: 1 }),
    { now: NOW, signals: { rps }, services: [{ name: 'shop', replicas: 4, lowSince: ago(3600), ...service }], ...rest },
  );
}
const countIn = (given: Case) => shop(given).scale?.[0]?.to ?? given.service?.replicas ?? 4;
const using = (...cores: (number | undefined)[]) =>
  cores.flatMap((cpu) => replicas(1, cpu === undefined ? {} : { used: { cpu, memory: GIB / 4 } }));

describe('the rule', () => {
  it.each([
    [{ services: [{ ...SHOP, minReplicas: 41 }] }, "services[0].minReplicas is above the service's maxReplicas"],
    [{ services: [{ ...SHOP, minReplicas: 0, target: { cpu: 1 } }] }, 'add a signal to target that wakes the service'],
    [{ services: [{ ...SHOP, target: {} }] }, 'services[0].target needs cpu, memory or a signal'],
    [{ services: [{ name: 'shop', target: { cpu: 1 } }] }, 'services[0].maxReplicas'],
    [{ services: [SHOP, SHOP] }, 'services[1].name names shop a second time'],
    [{ pool: '*', services: [SHOP] }, "can't be in the default rule"],
  ])('refuses %j', (rule, message) => expect(() => parseRule({ maxContainerCount: 4, ...rule })).toThrow(message));

  it('has no scale in its plan unless it has services', () => {
    expect(plan({ maxContainerCount: 4 }, nodes([1]))).not.toHaveProperty('scale');
    expect(shop({ rps: 400 }).scale).toEqual([]);
  });
});

describe('the count', () => {
  it.each([
    [400, 4],
    [440, 4],
    [441, 5],
    [1200, 12],
    [1201, 13],
    [360, 4],
    [300, 3],
    [0, 1],
    [1e300, 40],
  ])('is, for %d at 100 a replica, %d', (rps, count) => expect(countIn({ rps })).toBe(count));

  it('is not raised by a binary fraction', () => {
    expect(countIn({ rps: 4.9, entry: { target: { rps: 0.7 } } })).toBe(7);
  });

  it.each([
    [{ cpu: 0.5 }, 8],
    [{ cpu: '0.5' }, 8],
    [{ cpu: '250m' }, 16],
    [{ cpu: '40%' }, 5],
    [{ memory: '128Mi' }, 8],
    [{ memory: '10%' }, 10],
    [{ cpu: 0.5, rps: 100 }, 9],
    [{ cpu: 0.25, rps: 100 }, 16],
  ])('is the largest that %j asks for', (target, count) => {
    const service = { unit: { cpu: 2, memory: GIB } };
    expect(countIn({ rps: 900, entry: { target }, service, running: using(1, 1, 1, 1) })).toBe(count);
  });

  it('sleeps at 0 and is woken by its signal', () => {
    const entry = { minReplicas: 0, target: { rps: 100, cpu: 1 } };
    expect(countIn({ rps: 0, entry, running: using(0, 0, 0, 0) })).toBe(0);
    const asleep = { entry, service: { replicas: 0 }, running: [] };
    expect([0, null, 1].map((rps) => countIn({ ...asleep, rps }))).toEqual([0, 0, 1]);
  });

  it.each([null, NaN, -1, Infinity])('is neither lowered nor raised by a reading of %s', (rps) => {
    const planned = shop({ rps, entry: { maxReplicas: 2, target: { rps: 100, cpu: 1 } }, running: using(0, 0, 0, 0) });
    expect(planned).toMatchObject({ scale: [], enough: [] });
    expect(said(planned, 'replicas-unknown')).toContain('signal rps is unknown');
  });

  it('is raised by what is known, and to minReplicas, while a reading is unknown', () => {
    expect(countIn({ entry: { target: { rps: 100, cpu: 0.5 } }, running: using(1, 1, 1, 1) })).toBe(8);
    expect(countIn({ entry: { minReplicas: 6 } })).toBe(6);
  });

  it('is neither raised nor lowered by a replica that is not measured', () => {
    const entry = { target: { cpu: 0.5 } };
    expect(countIn({ entry, running: using(1, 1, undefined, undefined) })).toBe(4);
    expect(countIn({ entry, running: using(0.1, 0.1, 0.1, undefined) })).toBe(4);
    expect(countIn({ entry, running: replicas(4, { used: { cpu: 0, memory: 0 } }) })).toBe(4);
    expect(countIn({ entry, running: using(2, 1, undefined, undefined) })).toBe(6);
  });

  it("takes a replica that is not on the pool's nodes to carry its target", () => {
    expect(countIn({ entry: { target: { cpu: 0.5 } }, running: using(0.1, 0.1) })).toBe(3);
  });

  it("keeps within the scheduler's own bounds", () => {
    expect(countIn({ rps: 2000, service: { max: 6 } })).toBe(6);
    expect(countIn({ rps: 0, service: { min: 3 } })).toBe(3);
    expect(said(shop({ rps: 2000, service: { max: 4 } }), 'max-replicas')).toContain("scheduler's own bound is 4");
  });
});

describe('waiting', () => {
  it.each([
    [undefined, 4],
    [ago(299), 4],
    [ago(300), 1],
  ])('lowers a count only once fewer have been enough for scaleDownAfter (since %s)', (lowSince, count) => {
    expect(countIn({ rps: 100, service: { lowSince } })).toBe(count);
    expect(shop({ rps: 100, service: { lowSince } }).enough).toEqual([{ service: 'shop', replicas: 1 }]);
  });

  it('lowers it only as far as has been enough all along', () => {
    const enoughSince = [
      { replicas: 1, since: ago(10) },
      { replicas: 3, since: ago(400) },
    ];
    expect(countIn({ rps: 100, service: { enoughSince } })).toBe(3);
  });

  it('needs no clock with scaleDownAfter 0, and none to come down to maxReplicas', () => {
    expect(countIn({ rps: 100, entry: { scaleDownAfter: 0 }, service: { lowSince: undefined } })).toBe(1);
    expect(countIn({ rps: 100, entry: { maxReplicas: 3 }, service: { lowSince: undefined } })).toBe(3);
  });

  it.each([
    ['it is being deployed', { service: { held: 'is being deployed' } }],
    ['someone else has just set its count', { service: { setAt: ago(30) } }],
    ['the pool is paused', { paused: 'It is paused' }],
    ['not credible', { doubt: 'half of the nodes are missing' }],
  ])('changes nothing and rents nothing while %s', (cause, given) => {
    for (const rps of [100, 1200]) {
      const planned = shop({ rps, ...given });
      expect(planned).toMatchObject({ scale: [], add: [] });
      expect(said(planned, 'replicas-held')).toContain(cause);
    }
  });

  it("raises someone else's count after a minute, and lowers it after scaleDownAfter", () => {
    expect([1200, 100].map((rps) => countIn({ rps, service: { setAt: ago(61) } }))).toEqual([12, 4]);
    expect(countIn({ rps: 100, service: { setAt: ago(301) } })).toBe(1);
  });
});

describe('one plan', () => {
  it('orders the nodes of the new replicas at once, and tells the figures first', () => {
    const planned = shop({ rps: 1200 });
    expect(planned.scale).toEqual([{ service: 'shop', from: 4, to: 12 }]);
    expect(planned.add).toEqual(Array(2).fill({ metadata: { iaas: 'cloud' }, template: 0, units: [] }));
    expect(planned.reasons[0].message).toBe('Scaling shop from 4 to 12 replicas: rps is 1200, at 100 a replica.');
  });

  it('places them by what a replica reserves and requires', () => {
    expect(
      shop({ rps: 700, service: { unit: { memory: 3 * GIB } }, running: replicas(4, { memory: GIB }) }).add,
    ).toHaveLength(3);
    expect(shop({ rps: 700, service: { unit: { claims: { 'port:80/tcp': 1 } } } }).add).toHaveLength(3);
  });

  it('sizes them, under the usage scaler, as their share of the use at the new count', () => {
    const rule = { maxContainerCount: undefined, targetUsage: { cpu: '50%' } };
    const given = { rule, rps: 800, running: using(0.5, 0.5, 0.5, 0.5) };
    // Four more at a quarter of a core fill half a node.
    expect(counts(shop(given))).toEqual({ ...NOTHING, add: 1 });
    expect(counts(shop({ ...given, rps: 4000 }))).toEqual({ ...NOTHING, add: 1 });
    expect(counts(shop({ ...given, service: { unit: { cpu: 3 } } }))).toEqual({ ...NOTHING, add: 4 });
  });

  it('removes no node that they need', () => {
    const pool = nodes([replicas(4), [], []], SIZE);
    expect(shop({ rps: 400, nodes: pool }).remove).toHaveLength(1);
    expect(counts(shop({ rps: 1200, nodes: pool })).remove).toBe(0);
  });

  it('rents nothing for waiting replicas that the lower count takes away', () => {
    const given = { service: { replicas: 12 }, pending: replicas(8) };
    expect([1200, 600, 400].map((rps) => shop({ ...given, rps }).add.length)).toEqual([2, 1, 0]);
  });

  it('rents nothing ahead of a change that has failed before', () => {
    expect(shop({ rps: 1200, service: { failing: true } })).toMatchObject({ scale: [{ to: 12 }], add: [] });
  });

  it.each([
    ['maxNodes lets', { maxNodes: 3 }, 12],
    ['maxHourlyCost lets', { maxHourlyCost: 2 }, 8],
    ['maxNodes lets', { schedules: [{ from: '08:00', to: '10:00', maxNodes: 2 }] }, 8],
    ['maxNodes lets', { maxNodes: 1 }, 4],
  ])('raises no count past what %s the pool hold (%j)', (cause, rule, count) => {
    const planned = shop({ rps: 3000, rule });
    expect([countIn({ rps: 3000, rule }), planned.add.length]).toEqual([count, count / 4 - 1]);
    expect(said(planned, 'replicas-limited')).toContain(`needs 30 replicas and gets ${count}: ${cause}`);
  });

  it('leaves the room that other waiting units need, and adds no replica that no node could hold', () => {
    expect(countIn({ rps: 3000, rule: { maxNodes: 3 }, pending: units(3) })).toBe(9);
    const planned = shop({ rps: 3000, service: { unit: { memory: 64 * GIB } } });
    expect(planned).toMatchObject({ scale: [], add: [], unplaceable: [] });
  });

  it("gives what room there is to the rule's first service, and each its minReplicas", () => {
    const services = [SHOP, { ...SHOP, name: 'api', minReplicas: 2 }];
    const planned = plan({ maxContainerCount: 4, maxNodes: 2, templates: TEMPLATES, services }, nodes([0]), {
      signals: { rps: 2000 },
      services: services.map(({ name }) => ({ name, replicas: 0 })),
    });
    expect(planned.scale?.map(({ to }) => to)).toEqual([6, 2]);
  });
});

describe('bad input stops only its service', () => {
  it.each([
    [{ name: 'shpo' }, 'Service shpo is not scaled: the cluster has no such service; did you mean "shop"?'],
    [{ name: 'agent' }, 'it has no count to set'],
    [{ target: { rsp: 1 } }, 'target.rsp is no signal of the config; did you mean "rps"?'],
    [{ target: { cpus: 1 } }, 'did you mean "cpu"?'],
    [{ target: { memory: '512Mx' } }, 'target.memory has the unknown unit "Mx"; did you mean "512Mi"?'],
    [{ target: { cpu: '2 cores' } }, 'target.cpu has the unknown unit "cores"; did you mean "2"?'],
    [{ target: { cpu: '60%' } }, 'the service reserves no CPU; reserve some, or set cores'],
    [{ target: { rps: '60%' } }, 'set a plain number'],
    [{ target: { rps: 0 } }, 'target.rps is 0; set an amount above 0'],
    [{ target: { rps: 'many' } }, 'target.rps is "many"; set an amount above 0'],
  ])('%j', (entry, message) => {
    const planned = plan(
      {
        maxContainerCount: 4,
        services: [
          { ...SHOP, ...entry },
          { ...SHOP, name: 'api' },
        ],
      },
      nodes([0]),
      {
        signals: { rps: 300 },
        services: [
          { name: 'shop', replicas: 1 },
          { name: 'api', replicas: 1 },
          { name: 'agent', replicas: 0, global: true },
        ],
      },
    );
    expect(said(planned, 'service-error')).toContain(message);
    expect(planned.scale).toEqual([{ service: 'api', from: 1, to: 3 }]);
  });
});

describe('properties', () => {
  const cases = fc.record({
    min: fc.integer({ min: 1, max: 5 }),
    span: fc.nat(25),
    start: fc.nat(35),
    maxNodes: fc.integer({ min: 2, max: 9 }),
    byUse: fc.boolean(),
    loads: fc.array(fc.option(fc.nat(4000), { nil: null }), { minLength: 1, maxLength: 4 }),
  });

  /** The replicas share the load, each node takes four, and the rest wait. */
  function spread(count: number, size: number, load: number | null): Pick<Snapshot, 'nodes' | 'pending'> {
    const placed = Math.min(count, 4 * size);
    const running = replicas(placed, load === null ? {} : { used: { cpu: load / 1000 / placed, memory: 1 } });
    const all = Array.from({ length: size }, (_, n): Node =>
      node(
        `n${n}`,
        running.filter((_, i) => i % size === n),
        SIZE,
      ),
    );
    return { nodes: all, pending: replicas(count - placed) };
  }

  it('a count never leaves its bounds or falls on an unknown reading, and settles under a steady load', () => {
    fc.assert(
      fc.property(cases, ({ min, span, start, maxNodes, byUse, loads }) => {
        const target: Record<string, number> = byUse ? { cpu: 0.1 } : { rps: 100 };
        const services = [{ name: 'shop', minReplicas: min, maxReplicas: min + span, target, scaleDownAfter: 0 }];
        const rule = { maxContainerCount: 4, maxNodes, templates: TEMPLATES, services };
        let [count, size] = [start, 2];
        for (const rps of loads) {
          for (let pass = 0; ; pass++) {
            const { nodes: all, pending } = spread(count, size, rps);
            const {
              scale = [],
              add,
              remove,
            } = planPool(
              snapshot(rule, all, { pending, signals: { rps }, services: [{ name: 'shop', replicas: count }] }),
            );
            if (scale.length + add.length + remove.length === 0) break;
            expect(pass).toBeLessThan(12);
            for (const { to } of scale) {
              expect(to).toBeGreaterThanOrEqual(rps === null ? Math.max(min, count) : min);
              expect(to).toBeLessThanOrEqual(min + span);
              if (to > count) expect(to).toBeLessThanOrEqual(4 * maxNodes);
              count = to;
            }
            size += add.length - remove.length;
            expect(size).toBeLessThanOrEqual(maxNodes);
          }
          if (rps !== null)
            expect(count * 110).toBeGreaterThanOrEqual(Math.min(rps, 110 * Math.min(min + span, 4 * maxNodes)));
        }
      }),
      { numRuns: 300, seed: 14 },
    );
  });
});

describe('what can be trusted', () => {
  const withIdle = nodes([replicas(4), 0, 0], { ...SIZE, pricePerHour: 1 });

  it.each<Partial<Node>>([{ units: null }, { state: 'unready', unseen: true }])(
    'lowers no count while replicas may be on a node with %j',
    (fields) => {
      const given = { entry: { target: { cpu: 0.5 } }, service: { replicas: 8 } };
      const seen = node('n1', using(0.1, 0.1, 0.1, 0.1), SIZE);
      expect(countIn({ ...given, nodes: [seen, node('n2', 0, SIZE)] })).toBe(5);
      expect(countIn({ ...given, nodes: [seen, node('n2', 0, { ...SIZE, ...fields })] })).toBe(8);
    },
  );

  it('removes no node while a signal is unknown, or a raise is held', () => {
    const service = { held: 'is being deployed' };
    expect(shop({ rps: 400, service, nodes: withIdle }).remove).toHaveLength(1);
    expect(said(shop({ rps: null, nodes: withIdle }), 'held')).toContain('Signal rps could not be read');
    expect(said(shop({ rps: 4000, service, nodes: withIdle }), 'held')).toContain('waits for more replicas');
  });

  it('replaces a dead node at maxNodes though a raise is held', () => {
    const all = [withIdle[0], node('dead', 0, { ...SIZE, state: 'unready', stateSince: ago(86_400) })];
    const planned = shop({ rps: 4000, service: { held: 'is being deployed' }, nodes: all, rule: { maxNodes: 2 } });
    expect(planned.remove).toEqual(['dead']);
  });

  it.each([
    [{ memory: 512 }, 'is 512 bytes; did you mean "512Mi"?'],
    [{ cpu: 60 }, 'is 60 cores, more than any node has; did you mean "60%"'],
  ])('takes the target %j for a forgotten unit of measure', (target, message) => {
    const planned = shop({ entry: { target }, running: using(1, 1, 1, 1) });
    expect([planned.scale, said(planned, 'service-error')]).toEqual([[], expect.stringContaining(message)]);
  });

  it('reports a goal as out of reach while a limit keeps replicas from a service', () => {
    const under = (maxNodes: number) => shop({ rps: 1200, rule: { maxWaiting: '1%', maxNodes } });
    expect(said(under(2), 'goal-out-of-reach')).toContain('maxNodes keeps replicas from service shop');
    expect(said(under(20), 'goal-out-of-reach')).toBeUndefined();
  });
});
