import type { RuleInput } from '../../src/model/rule.js';
import type { Random } from './time.js';

export const GIB = 1024 ** 3;
export const SLOTS = 4;
export const LEASE_MS = 8000;
export const SETTINGS = { installation: 'sim', interval: '15s', waitNewNode: '30s', lockLease: LEASE_MS / 1000 };

/** Every seed that this divides has a cloud's own group. */
export const GROUP_EVERY = 5;
/** Every seed that leaves this remainder has a service whose count poolscale sets. */
export const SERVICE_SEEDS = { every: 6, remainder: 3 };
/** Every seed that leaves this remainder has rollouts, notices and orders by hand. */
export const FLEET_SEEDS = { every: 3, remainder: 1 };
export const SERVICE = {
  name: 'shop',
  minReplicas: 1,
  maxReplicas: 12,
  target: { rps: 100, cpu: 0.5 },
  scaleDownAfter: 45,
};
/** What the group launches. */
export const GROUP_TEMPLATE = { iaas: 'sim', type: 'small', zone: 'a' };

/** What can befall a request. */
export const REQUEST_FAULTS = [
  'crash',
  'stall',
  'freeze',
  'lostRequest',
  'lostReply',
  'lateRequest',
  'lateReply',
] as const;
/** What can befall the world. */
export const MISHAPS = [
  'nodeDies',
  'nodeBlinks',
  'machineDeleted',
  'stockOut',
  'outage',
  'clockJumps',
  'ruleChanges',
  'pause',
  'cancel',
  'restart',
  'pinnedUnit',
  'maintenance',
] as const;
/** What makes the world seem other than it is, with no error. */
export const LIES = ['cloudOmits', 'clusterOmits', 'linkCut', 'timeJumps', 'templateBreaks'] as const;
const CONDITIONS = [
  'listLags',
  'neverJoins',
  'joinsLate',
  'takesNoWork',
  'skew',
  'unreadableUnits',
  'hookFails',
] as const;

export type Fault = (typeof REQUEST_FAULTS | typeof MISHAPS | typeof LIES | typeof CONDITIONS)[number];
export const FAULTS: Fault[] = [...REQUEST_FAULTS, ...MISHAPS, ...LIES, ...CONDITIONS];

export type Scenario = ReturnType<typeof scenarioOf>;
export type PoolRule = RuleInput & { pool: string; minNodes: number; maxNodes: number };

/** Each seed has only some of the faults, since one fault can hide what another would do. */
export function scenarioOf(random: Random, hasGroup: boolean, hasService: boolean) {
  const share = random.pick([0.3, 0.5, 0.8]);
  const repeatableCreate = random.chance(0.3);
  return {
    faults: new Set(FAULTS.filter(() => random.chance(share))),
    /** Of the requests that change something. */
    faultRate: random.pick([0.02, 0.05, 0.12]),
    // A count takes a few passes to fall.
    stormMs: random.between(60, hasService ? 400 : 150) * 1000,
    instances: random.pick([1, 2, 2, 2, 3]),
    pools: (random.chance(0.15) ? ['web', 'jobs'] : ['web']).map((name) => ({
      name,
      // Two of the larger size fill a small node, which counting alone does not show.
      unitMemory: random.pick([1, 1, 1.5]) * GIB,
      byMemory: random.chance(0.3),
      group: hasGroup && name === 'web' ? groupOf(random) : undefined,
      serviceBy: hasService && name === 'web' ? random.pick(['signal', 'cpu'] as const) : undefined,
    })),
    repeatableCreate,
    /** As for `exec`, whose look-up by id is only its list again. */
    goneAfterSeconds: !repeatableCreate && random.chance(0.5) ? 60 : undefined,
    billsHours: !hasGroup && random.chance(0.4),
    hasHooks: random.chance(0.3),
    /** Its lies may last long after the storm. Few seeds have such, since each takes ten times as long. */
    liesLast: random.chance(0.04),
    movesUnits: random.chance(0.6),
    /** Whether the cluster still tells what a dead node held, and whether it is closed. */
    remembersUnits: random.chance(0.5),
  };
}

function groupOf(random: Random) {
  const min = random.pick([0, 0, 1, 2]);
  return { min, max: random.pick([3, 5, 10, 10]), desired: random.between(min, 2) };
}

export function ruleOf(random: Random, { name, byMemory, group, serviceBy }: Scenario['pools'][number]): PoolRule {
  const kinds = [
    { iaas: 'sim', type: 'small', zone: 'a' },
    { iaas: 'sim', type: 'small', zone: 'b' },
    { iaas: 'sim', type: 'large', zone: 'a' },
  ];
  const member = { iaas: 'sim', group: 'workers' };
  const choices = group
    ? [[member], [member], [member], [member, kinds[1]], [member, kinds[2]]]
    : [kinds.slice(0, 1), kinds.slice(0, 2), kinds, kinds.slice(2)];
  const { rps, cpu } = SERVICE.target;
  const target: Record<string, number> = serviceBy === 'cpu' ? { cpu } : { rps };
  return {
    pool: name,
    ...(serviceBy && { services: [{ ...SERVICE, target }] }),
    ...(byMemory ? { maxMemoryRatio: 1 } : { maxContainerCount: SLOTS }),
    minNodes: random.between(0, 2),
    maxNodes: random.between(3, 7),
    scaleDownAfter: random.pick([0, 0, 20]),
    maxRemoveAtOnce: random.pick([1, 2, '100%']),
    drainTimeout: 20,
    keepPaidHour: false,
    repairAfter: random.pick([10, 30]),
    consolidate: random.chance(0.4),
    templates: random.pick<NonNullable<RuleInput['templates']>>(choices),
    ...(random.chance(0.2) && { maxNodeAge: 60 }),
    ...(random.chance(0.35) && { maxHourlyCost: random.pick([0.02, 0.03, 0.05]) }),
  };
}
