const MIB = 2 ** 20;
const NODE = { memory: 32 * 1024 * MIB, cpu: 16 };
const TEMPLATE = { iaas: 'cloud', type: 'large', ...NODE, pricePerHour: 0.1 };
const RULE = {
  maxMemoryRatio: 1,
  spareMemory: 0,
  minNodes: 0,
  maxNodes: 100_000,
  scaleDownAfter: 0,
  maxRemoveAtOnce: '100%',
  templates: [TEMPLATE],
};

function unitMaker(memories, cpus) {
  let state = 1;
  const pick = (items) => items[(state = (state * 48_271) % 2_147_483_647) % items.length];
  let serial = 0;
  return () => ({ id: `u${++serial}`, app: `app${serial % 500}`, memory: pick(memories) * MIB, cpu: pick(cpus) });
}

/** 30 pending units of 30 sizes for each node that they need. `fewest` is the bound that their totals give. */
export function growing(nodes) {
  const unit = unitMaker([128, 256, 512, 1024, 1536, 3072], [0.1, 0.25, 0.5, 0.75, 1]);
  const pending = Array.from({ length: 30 * nodes }, unit);
  const needs = (key) => Math.ceil(pending.reduce((sum, each) => sum + each[key], 0) / NODE[key]);
  return { snapshot: { pool: 'web', rule: RULE, nodes: [], pending }, fewest: Math.max(needs('memory'), needs('cpu')) };
}

/** Nodes of 30 units that fill two thirds of them, under a minimum that lets 30% go. */
export function shrinking(count) {
  const unit = unitMaker([128, 256, 512, 768, 1024, 1536], [0.1, 0.2, 0.25, 0.4, 0.5]);
  const nodes = Array.from({ length: count }, (_, index) => ({
    id: `n${index + 1}`,
    metadata: { iaas: TEMPLATE.iaas, type: TEMPLATE.type },
    ...NODE,
    units: Array.from({ length: 30 }, unit),
  }));
  return { pool: 'web', rule: { ...RULE, minNodes: 0.7 * count }, nodes };
}

const ZONE = 'topology.kubernetes.io/zone';
const ZONES = ['a', 'b', 'c'];
const IN_ZONES = { ...RULE, templates: ZONES.map((zone) => ({ ...TEMPLATE, zone, labels: { [ZONE]: zone } })) };

/** Each has a zone spread, and a third an anti-affinity by host. An app's units share these objects, as a cluster's do. */
function tiedApps(memories, cpus) {
  const unit = unitMaker(memories, cpus);
  return Array.from({ length: 300 }, (_, index) => {
    const app = `app${index}`;
    const ties = { memberOf: [app], spread: [{ of: app, by: ZONE, maxSkew: 1 }] };
    return { ...unit(), app, ...ties, ...(index % 3 === 0 && { apart: [{ of: app }] }) };
  });
}

/** 100 pending units of each of 300 tied apps. */
export function growingTied() {
  const apps = tiedApps([128, 256, 512, 1024, 1536, 3072], [0.1, 0.25, 0.5, 0.75, 1]);
  const pending = Array.from({ length: 30_000 }, (_, index) => ({ ...apps[index % 300], id: `u${index}` }));
  const needs = (key) => Math.ceil(pending.reduce((sum, each) => sum + each[key], 0) / NODE[key]);
  const snapshot = { pool: 'web', rule: IN_ZONES, nodes: [], pending };
  return { snapshot, fewest: Math.max(needs('memory'), needs('cpu')) };
}

/** As `shrinking`, in three zones, with those apps within their rules. */
export function shrinkingTied() {
  const apps = tiedApps([128, 256, 512, 768, 1024, 1536], [0.1, 0.2, 0.25, 0.4, 0.5]);
  const nodes = Array.from({ length: 1000 }, (_, index) => ({
    id: `n${index + 1}`,
    metadata: { iaas: TEMPLATE.iaas, type: TEMPLATE.type, zone: ZONES[index % 3] },
    labels: { [ZONE]: ZONES[index % 3] },
    ...NODE,
    units: [],
  }));
  for (let index = 0; index < 30_000; index++)
    nodes[((index % 100) + 97 * Math.floor(index / 100)) % 999].units.push({
      ...apps[Math.floor(index / 100)],
      id: `u${index}`,
    });
  return { pool: 'web', rule: { ...IN_ZONES, minNodes: 700 }, nodes };
}

/** By family: GiB for each CPU, and the on-demand price of a CPU. */
const FAMILIES = { c: [2, 0.0425], m: [4, 0.048], r: [8, 0.063], x: [16, 0.0835] };
const CPUS = [1, 2, 4, 8, 16, 32, 48, 64, 96, 128];

/**
 * 30,000 small units under one template with patterns. The catalogue has ten sizes of each family in each generation, and
 * spot prices that differ by type and zone. A node keeps some memory for itself, and takes at most 110 units.
 */
export function choosing(count, { zones, markets }) {
  let state = 7;
  const fraction = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  const catalogue = [];
  for (let generation = 1; catalogue.length < count; generation++)
    for (const [family, [gib, price]] of Object.entries(FAMILIES)) {
      const rate = price * (0.85 + 0.3 * fraction());
      for (const [cpu, zone, market] of CPUS.flatMap((cpu) => zones.flatMap((z) => markets.map((m) => [cpu, z, m])))) {
        const pricePerHour = Number((cpu * rate * (market === 'spot' ? 0.25 + 0.4 * fraction() : 1)).toFixed(4));
        const memory = Math.round(cpu * gib * 1024 * 0.95 - 256) * MIB;
        catalogue.push({
          template: 0,
          metadata: { iaas: 'cloud', type: `${family}${generation}.${cpu}`, zone, market },
          offer: { memory, cpu, maxUnits: 110, pricePerHour, currency: 'USD', labels: { [ZONE]: zone } },
        });
      }
    }
  const templates = [{ iaas: 'cloud', type: '*', zone: '*', spot: markets.includes('spot') && 'prefer' }];
  return { ...growing(1000).snapshot, rule: { ...RULE, templates }, catalogue: catalogue.slice(0, count) };
}

/**
 * No plan costs less. Memory, CPU and slots get prices at which no offer is worth more than it costs, and the units are
 * valued at those. The best prices are the dual of the linear program; a grid finds nearly those, which errs low.
 */
export function linearBound({ pending, catalogue }) {
  const total = (key) => pending.reduce((sum, unit) => sum + unit[key], 0);
  const [memory, cpu, steps] = [total('memory'), total('cpu'), 200];
  const shares = catalogue.map(({ offer }) =>
    [offer.memory / memory, offer.cpu / cpu, offer.maxUnits / pending.length].map(
      (share) => share / offer.pricePerHour,
    ),
  );
  let bound = 0;
  for (let a = 0; a <= steps; a++)
    for (let b = 0; a + b <= steps; b++) {
      const most = shares.reduce(
        (top, each) => Math.max(top, a * each[0] + b * each[1] + (steps - a - b) * each[2]),
        0,
      );
      bound = Math.max(bound, steps / most);
    }
  return bound;
}
