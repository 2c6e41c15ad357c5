// Random clients and jobs, from all that poolscale models of Nomad's scheduler.
import type { seeded } from '../../support/random.js';
import type { ClientSpec } from '../support/nomad-clients.js';

type Random = ReturnType<typeof seeded>;

export const constraint = (LTarget: string, Operand: string, RTarget = '') => ({ LTarget, Operand, RTarget });

export const PLAIN_CLIENT: ClientSpec = {
  pool: 'web',
  datacenter: 'eu-1',
  nodeClass: '',
  memoryMb: 2048,
  cores: 4,
  meta: {},
  attributes: {},
  volumes: {},
  devices: [],
};

export function randomClient({ pick, chance, between }: Random): ClientSpec {
  const [Vendor, Name] = pick([
    ['nvidia', 'T4'],
    ['nvidia', 'A100'],
    ['amd', 'MI50'],
  ]);
  return {
    pool: 'web',
    datacenter: pick(['eu-1', 'eu-2', 'us-1']),
    nodeClass: pick(['', 'general', 'compute']),
    memoryMb: pick([2048, 3072, 4096]),
    cores: pick([2, 4]),
    meta: {
      rack: pick(['r1', 'r2', 'r3']),
      rank: pick(['2', '9', '10', '10.5', 'top']),
      floor: pick(['2', '9']),
      features: pick(['ssd', 'ssd,avx', 'avx, sse', 'ssd,avx,sse']),
      ...(chance(0.5) && { spot: pick(['yes', 'no']) }),
    },
    attributes: {
      'cpu.arch': pick(['amd64', 'amd64', 'arm64']),
      'kernel.version': pick(['5.15.0', '6.1.0', '6.1.0-rc2', '6.12.3']),
    },
    volumes: chance(0.6) ? { data: chance(0.3) } : {},
    devices: chance(0.4) ? [{ Vendor, Type: 'gpu', Name, count: between(1, 3) }] : [],
  };
}

/** One that someone set up by hand, and that lacks some of the usual meta. */
export function oddClient(random: Random, pool: string): ClientSpec {
  const client = randomClient(random);
  return { ...client, pool, meta: Object.fromEntries(Object.entries(client.meta).filter(() => random.chance(0.6))) };
}

/** The template that describes such clients in full. */
export function templateOf(client: ClientSpec, type: string, pricePerHour = 1) {
  const [gpus] = client.devices;
  const { data } = client.volumes;
  const labels = {
    ...client.meta,
    ...Object.fromEntries(Object.entries(client.attributes).map(([key, value]) => [`attr.${key}`, value])),
    'node.datacenter': client.datacenter,
    'node.class': client.nodeClass,
    'node.volume.data': data === undefined ? 'none' : data ? 'read-only' : 'writable',
    ...(gpus && { 'node.device.gpu.vendor': gpus.Vendor, 'node.device.gpu.model': gpus.Name }),
  };
  const size = { memory: `${client.memoryMb}Mi`, cpu: client.cores, ...(gpus && { resources: { gpu: gpus.count } }) };
  return { iaas: 'cloud', type, zone: client.datacenter, pricePerHour, labels, ...size };
}

function randomConstraint({ pick }: Random) {
  const order = () => pick(['<', '<=', '>', '>=']);
  const equality = () => pick(['=', '==', 'is', '!=', 'not', '!=']);
  return pick([
    () => constraint('${attr.cpu.arch}', equality(), 'amd64'),
    () => constraint('${node.class}', equality(), 'compute'),
    () => constraint('${meta.spot}', equality(), 'yes'),
    () => constraint('r1', equality(), '${meta.rack}'),
    () => constraint('${meta.spot}', pick(['is_set', 'is_not_set'])),
    () => constraint('${meta.rank}', order(), pick(['9', '10', '9.5', 'm'])),
    () => constraint('9', order(), '${meta.rank}'),
    () => constraint('${meta.rank}', pick([order(), equality()]), '${meta.floor}'),
    () => constraint('${meta.rack}', 'regexp', pick(['^r[12]$', '(?i)R(2|3)', '[[:digit:]]\\z'])),
    () => constraint('${meta.features}', pick(['set_contains', 'set_contains_all']), pick(['ssd', 'avx', 'avx,ssd'])),
    () => constraint('${meta.features}', 'set_contains_any', pick(['sse', 'sse, ssd'])),
    () => constraint('r1,r3', 'set_contains', '${meta.rack}'),
    () => constraint('${attr.kernel.version}', 'version', pick(['>= 6.0', '~> 6.1', '< 6.12, >= 5', '>= 6.1.0-rc1'])),
    () => constraint('${attr.kernel.version}', 'semver', pick(['>= 6.0.0', '< 6.1.0', '!= 6.1.0'])),
  ])();
}

function randomDistinct({ pick, chance }: Random) {
  const property = pick(['${node.datacenter}', '${node.datacenter}', '${meta.rack}', '${attr.unique.hostname}']);
  return chance(0.3)
    ? constraint('', 'distinct_hosts', pick(['', 'true', 'true', 'false']))
    : constraint(property, 'distinct_property', pick(['', '1', '2', '3']));
}

interface GroupOptions {
  count?: number;
  memoryMb?: number;
  cpu?: number;
  devices?: object[];
  taskConstraints?: object[];
  Constraints?: ReturnType<typeof constraint>[];
  Volumes?: object;
  Networks?: object[];
}

export function groupOf(Name: string, options: GroupOptions = {}) {
  const { count = 1, memoryMb = 10, cpu = 1, devices, taskConstraints, Constraints = [], ...more } = options;
  const task = {
    Name: 'idle',
    Driver: 'raw_exec',
    Config: { command: '/bin/true' },
    Constraints: taskConstraints,
    Resources: { CPU: cpu, MemoryMB: memoryMb, Devices: devices },
  };
  return { Name, Count: count, Tasks: [task], Constraints, ...more };
}

export function jobOf(ID: string, TaskGroups: ReturnType<typeof groupOf>[]) {
  const Constraints: ReturnType<typeof constraint>[] = [];
  // Without deployments, which only take time here. Volumes pin nothing, so that their allocations move too.
  const easy = { Update: { MaxParallel: 0 }, Meta: { 'poolscale.disposable': 'true' } };
  return { ID, Type: 'service', NodePool: 'web', TaskGroups, Constraints, ...easy };
}

export type TestJob = ReturnType<typeof jobOf>;

export function randomJob(random: Random, ID: string): TestJob {
  const { pick, chance, between } = random;
  const maybe = <T>(share: number, make: (random: Random) => T) => (chance(share) ? [make(random)] : []);
  const device = () => ({
    Name: pick(['gpu', 'gpu', 'nvidia/gpu', 'nvidia/gpu/T4']),
    Count: pick([1, 1, 2]),
    Constraints: maybe(0.2, () => constraint('${device.model}', pick(['!=', 'regexp']), 'A100')),
  });
  const groups = ['a', 'b'].slice(0, chance(0.25) ? 2 : 1).map((name) =>
    groupOf(name, {
      count: between(1, 5),
      memoryMb: pick([200, 500, 900, 1400]),
      cpu: pick([100, 100, 700]),
      devices: maybe(0.15, device),
      taskConstraints: maybe(0.2, randomConstraint),
      Constraints: [...maybe(0.3, randomConstraint), ...maybe(0.35, randomDistinct)],
      Volumes: chance(0.15) ? { data: { Type: 'host', Source: 'data', ReadOnly: chance(0.5) } } : {},
      Networks: maybe(0.1, () => ({ ReservedPorts: [{ Label: 'http', Value: pick([80, 443]) }] })),
    }),
  );
  const where = {
    NodePool: chance(0.25) ? 'all' : 'web',
    Datacenters: chance(0.7) ? ['*'] : pick([['eu-*'], ['*-1'], ['eu-1', 'us-1'], ['eu-2', 'u*']]),
    Constraints: [...maybe(0.25, randomConstraint), ...maybe(0.2, randomDistinct)],
  };
  return { ...jobOf(ID, groups), ...where };
}

/** Its priority has it take its room on a new node even where a service got there first. */
export function randomSystemJob(random: Random, ID: string): TestJob {
  const group = groupOf('a', {
    memoryMb: random.pick([100, 400, 700]),
    Constraints: random.chance(0.7) ? [randomConstraint(random)] : [],
  });
  const system = { Type: 'system', Priority: 90, NodePool: random.pick(['web', 'web', 'all']) };
  return { ...jobOf(ID, [group]), ...system };
}
