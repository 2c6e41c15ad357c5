import type { V1Affinity, V1PodAffinityTerm, V1PodSpec, V1TopologySpreadConstraint } from '@kubernetes/client-node';
import { seeded } from '../../support/random.js';

export const ZONE = 'topology.kubernetes.io/zone';
export const HOST = 'kubernetes.io/hostname';
export const ZONES = ['x', 'y', 'z'];
export const NAMESPACES = { shop: { team: 'a' }, lab: { team: 'b' } };
/** The bound claims of the namespace `shop`. Some can be attached in any zone. */
export const CLAIMS = [...ZONES, undefined].flatMap((zone) =>
  [1, 2, 3].map((number) => ({ name: `disk-${zone ?? 'any'}-${number}`, zone })),
);
const TAINT = { key: 'dedicated', value: 'batch', effect: 'NoSchedule' } as const;

/** A kind of node. Memory is in MiB. */
export interface Kind {
  type: string;
  zone: string;
  memory: number;
  cpu: number;
  volumes: number;
  pricePerHour?: number;
  labels: Record<string, string>;
  taints?: (typeof TAINT)[];
}

export interface Replica {
  name: string;
  namespace: string;
  app: string;
  labels: Record<string, string>;
  annotations?: Record<string, string>;
  /** In MiB. */
  memory: number;
  cpu?: string;
  hostPort?: number;
  spec: Partial<V1PodSpec>;
}

export interface Scenario {
  templates: Kind[];
  nodes: Kind[];
  /** These join once the pool has grown, so that a drain has somewhere to go. */
  spares: Kind[];
  daemons: Replica[];
  /** Some of them end before the pool shrinks. */
  pods: (Replica & { ends: boolean })[];
}

type Random = ReturnType<typeof seeded>;

const times = <Item>(count: number, make: (index: number) => Item) => Array.from({ length: count }, (_, i) => make(i));

export function scenarioOf(seed: number): Scenario {
  const random = seeded(seed);
  const { between, chance, pick } = random;
  const templates = templatesOf(random);
  const nodes = times(between(0, 3), () => pick(templates));
  if (chance(0.25)) {
    const labels = { ...(chance(0.8) && { [ZONE]: pick(ZONES) }) };
    nodes.push({ ...pick(templates), labels, taints: chance(0.3) ? [TAINT] : undefined });
  }
  const daemons = times(pick([0, 0, 1, 2]), (index): Replica => {
    const app = `agent${index}`;
    const spec = { nodeSelector: chance(0.5) ? { disk: 'ssd' } : undefined, tolerations: chance(0.5) ? [TAINT] : [] };
    return { name: app, namespace: 'shop', app, labels: { app }, memory: pick([100, 600]), spec };
  });
  const apps = times(between(1, 4), (index) => `app${index}`);
  const claims = [...CLAIMS];
  const pods = apps.flatMap((app) => {
    const namespace = chance(0.75) ? 'shop' : 'lab';
    const spec = specOf(random, app, [...apps, ...daemons.map(({ app }) => app)]);
    const size = { memory: pick([200, 500, 900, 1500, 2600]), cpu: pick([undefined, '100m', '700m']) };
    const hostPort = chance(0.08) ? 8080 : undefined;
    const [tier, hasVolumes, isRolling] = [pick(['front', 'back']), namespace === 'shop' && chance(0.25), chance(0.2)];
    return times(between(1, 5), (index) => {
      const version = isRolling ? pick(['1', '2']) : '1';
      const taken = hasVolumes ? claims.splice(between(0, claims.length - 1), 1) : [];
      const volumes = taken.map(({ name }) => ({ name: 'data', persistentVolumeClaim: { claimName: name } }));
      const own = { name: `${app}-${index}`, app: `${app}-v${version}`, labels: { app, tier, version } };
      return { ...own, namespace, ...size, hostPort, spec: { ...spec, volumes }, ends: chance(0.2) };
    });
  });
  const spares = times(pick([0, 1, 1]), () => pick(templates));
  return { templates, nodes, spares, daemons, pods };
}

function templatesOf({ between, chance, pick }: Random): Kind[] {
  const isPriced = chance(0.6);
  const zones = ZONES.slice(0, pick([1, 2, 2, 3, 3]));
  const types = [
    { type: 'small', memory: 4000, cpu: 2, price: 0.05, disk: pick(['hdd', 'ssd']), taints: undefined },
    { type: 'large', memory: 8000, cpu: 4, price: 0.09, disk: 'ssd', taints: chance(0.35) ? [TAINT] : undefined },
  ];
  return types.slice(0, between(1, 2)).flatMap(({ price, disk, ...type }, index) => {
    const volumes = between(1, 3);
    return zones
      .filter(() => index === 0 || chance(0.7))
      .map((zone) => {
        const labels = { pool: 'web', disk, [ZONE]: zone };
        return { ...type, zone, volumes, labels, pricePerHour: isPriced ? price : undefined };
      });
  });
}

function specOf({ between, chance, pick }: Random, app: string, apps: string[]): Partial<V1PodSpec> {
  const selecting = (ownShare: number) => {
    if (chance(ownShare)) return { matchLabels: { app } };
    if (chance(0.7)) return { matchLabels: { app: pick(apps) } };
    return { matchExpressions: [{ key: 'tier', operator: 'In', values: [pick(['front', 'back'])] }] };
  };
  const spread = (topologyKey: string): V1TopologySpreadConstraint => ({
    topologyKey,
    maxSkew: pick([1, 1, 2]),
    whenUnsatisfiable: 'DoNotSchedule',
    labelSelector: selecting(0.8),
    minDomains: chance(0.3) ? between(2, 4) : undefined,
    matchLabelKeys: chance(0.3) ? ['version'] : undefined,
    nodeAffinityPolicy: pick([undefined, 'Honor', 'Ignore']),
    nodeTaintsPolicy: pick([undefined, 'Honor', 'Ignore']),
  });
  const terms = (ownShare: number) => ({
    requiredDuringSchedulingIgnoredDuringExecution: times(pick([1, 1, 1, 2]), (): V1PodAffinityTerm => ({
      topologyKey: pick([ZONE, HOST]),
      labelSelector: selecting(ownShare),
      ...pick([{}, {}, {}, {}, { matchLabelKeys: ['version'] }, { mismatchLabelKeys: ['version'] }]),
      ...pick([
        ...times(4, () => ({})),
        { namespaces: [pick(Object.keys(NAMESPACES))] },
        { namespaceSelector: {} },
        { namespaceSelector: { matchLabels: pick(Object.values(NAMESPACES)) } },
      ]),
    })),
  });
  const matchExpressions = [{ key: ZONE, operator: pick(['In', 'NotIn']), values: [pick(ZONES)] }];
  const affinity: V1Affinity = {
    nodeAffinity: chance(0.12)
      ? { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } }
      : undefined,
    podAffinity: chance(0.2) ? terms(0.4) : undefined,
    podAntiAffinity: chance(0.35) ? terms(0.6) : undefined,
  };
  return {
    nodeSelector: { ...(chance(0.7) && { pool: 'web' }), ...(chance(0.12) && { disk: 'ssd' }) },
    tolerations: chance(0.4) ? [TAINT] : undefined,
    topologySpreadConstraints: pick([[], [], [], [ZONE], [ZONE], [HOST], [ZONE, HOST]]).map(spread),
    affinity,
  };
}
