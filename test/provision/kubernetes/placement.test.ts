import type {
  V1DaemonSet,
  V1Pod,
  V1PodAffinityTerm,
  V1PodSpec,
  V1TopologySpreadConstraint,
} from '@kubernetes/client-node';
import { describe, expect, test } from 'vitest';
import type { Unit } from '../../../src/model/snapshot.js';
import { observe, ownedBy, pod, unitOf } from './support.js';

const HOST = 'kubernetes.io/hostname';
const SHOP = { matchLabels: { app: 'shop' } };
const required = (...terms: Partial<V1PodAffinityTerm>[]) => ({
  requiredDuringSchedulingIgnoredDuringExecution: terms.map((term) => ({
    topologyKey: 'zone',
    labelSelector: SHOP,
    ...term,
  })),
});
const apart = (...terms: Partial<V1PodAffinityTerm>[]) => ({ affinity: { podAntiAffinity: required(...terms) } });
const spread = (fields: Partial<V1TopologySpreadConstraint> = {}) => ({
  topologySpreadConstraints: [
    { topologyKey: 'zone', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector: SHOP, ...fields },
  ],
});
const waiting = (spec: Partial<V1PodSpec>, message = 'no room') =>
  pod(
    { nodeName: undefined, nodeSelector: { pool: 'web' }, ...spec },
    {},
    { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }] },
  );

describe('a rule between pods', () => {
  const others: V1Pod[] = [
    pod({}, { name: 'old', labels: { app: 'shop', version: '1' } }),
    pod({}, { name: 'db', labels: { app: 'db', version: '2' } }),
    pod({}, { name: 'far', namespace: 'lab', labels: { app: 'shop', version: '2' } }),
    pod(
      {},
      { name: 'ending', ...ownedBy('Job'), deletionTimestamp: new Date(0), labels: { app: 'shop', version: '2' } },
    ),
  ];
  const namespaces = [{ metadata: { name: 'ns' } }, { metadata: { name: 'lab', labels: { team: 'b' } } }];

  /** The names of the pods that each of the pod's rules counts. */
  async function counted(spec: Partial<V1PodSpec>, objects: object = { namespaces }) {
    const own = pod(spec, { labels: { app: 'shop', version: '2' } });
    const units = (await observe({ pods: [own, ...others], ...objects })).node?.units as Unit[];
    const { spread = [], near = [], apart = [] } = units[0];
    return [...spread, ...near, ...apart].map(({ of }) =>
      units.flatMap(({ id, memberOf }) => (memberOf?.includes(of) ? id.split('/')[1] : [])).join(),
    );
  }

  test.each<[string, Partial<V1PodSpec>, string[]]>([
    ['a spread counts its own namespace, less what is shutting down', spread(), ['p,old']],
    ['a spread goes by matchLabelKeys', spread({ matchLabelKeys: ['version', 'absent'] }), ['p']],
    ['a spread with an empty selector counts none', spread({ labelSelector: {} }), ['']],
    ['a spread that is only preferred is no rule', spread({ whenUnsatisfiable: 'ScheduleAnyway' }), []],
    [
      'an anti-affinity counts each term apart',
      apart({}, { labelSelector: { matchLabels: { app: 'db' } } }),
      ['p,old,ending', 'db'],
    ],
    [
      'a term with an empty selector counts all, and one with no selector none',
      apart({ labelSelector: {} }, { labelSelector: undefined }),
      ['p,old,db,ending', ''],
    ],
    ['a term goes by mismatchLabelKeys', apart({ mismatchLabelKeys: ['version'] }), ['old']],
    ['a term with namespaces leaves its own out', apart({ namespaces: ['lab'] }), ['far']],
    ['a term selects namespaces by label', apart({ namespaceSelector: { matchLabels: { team: 'b' } } }), ['far']],
    ['a term selects every namespace', apart({ namespaceSelector: {} }), ['p,old,far,ending']],
    [
      'an affinity counts only pods that pass all of its terms',
      {
        affinity: {
          podAffinity: required({}, { topologyKey: HOST, labelSelector: { matchLabels: { version: '1' } } }),
        },
      },
      ['old', 'old'],
    ],
  ])('%s', async (_, spec, members) => expect(await counted(spec)).toEqual(members));

  test('needs the right to read namespaces only where it selects them by more than their names', async () => {
    const byName = apart({ namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'lab' } } });
    const byTeam = apart({ namespaceSelector: { matchLabels: { team: 'b' } } });
    expect(await counted(byName, {})).toEqual(['far']);
    const units = await Promise.all([unitOf(pod(byName)), unitOf(pod(byTeam)), unitOf(pod(byTeam), { namespaces })]);
    expect(units.map((unit) => unit?.pinned)).toEqual([undefined, true, undefined]);
  });

  test('keeps its settings, and takes a host name for the node itself', async () => {
    const settings = { maxSkew: 2, minDomains: 3, nodeAffinityPolicy: 'Ignore', nodeTaintsPolicy: 'Honor' };
    const unit = await unitOf(pod({ ...spread(settings), ...apart({ topologyKey: HOST }) }));
    const of = expect.any(String);
    expect([unit?.spread, unit?.apart]).toEqual([
      [{ of, by: 'zone', maxSkew: 2, minDomains: 3, ignoresAffinity: true, honorsTaints: true }],
      [{ of }],
    ]);
  });
});

test("a waiting pod carries the scheduler's words, and no pin", async () => {
  const { pending } = await observe({ pods: [waiting({ volumes: [{ name: 'v', emptyDir: {} }] }, 'too few zones')] });
  expect(Object.keys(pending[0]).filter((key) => /pinned|localData/.test(key))).toEqual([]);
  expect(pending[0].waitsBecause).toBe('too few zones');
});

describe('volumes', () => {
  const inZone = (zone: string) => [[{ key: 'zone', operator: 'In', values: [zone] }]];
  const claims = ['bound', 'unbound', 'p-scratch'].map((name) => ({
    metadata: { name, namespace: 'ns' },
    spec: { storageClassName: 'fast' },
  }));
  const allowedTopologies = [{ matchLabelExpressions: [{ key: 'zone', values: ['x'] }] }];
  const storageClasses = [{ metadata: { name: 'fast' }, provisioner: 'disk', allowedTopologies }];
  const volumes = ['bound', 'p-scratch'].map((name) => ({
    metadata: { name },
    spec: {
      claimRef: { namespace: 'ns', name },
      csi: { driver: 'disk', volumeHandle: name },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: inZone('y')[0] }] } },
    },
  }));
  const objects = { claims, storageClasses, volumes };
  const mounting = (...names: string[]) => ({
    volumes: names.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } })),
  });
  const pendingWith = async (spec: Partial<V1PodSpec>) =>
    (await observe({ pods: [waiting(spec)], ...objects })).pending[0];

  test("each count once against their driver's limit, made or not", async () => {
    const unit = await pendingWith(mounting('bound', 'bound', 'unbound'));
    expect(unit.resources).toEqual({ 'attachable-volumes/disk': 2 });
    const drivers = [
      { name: 'disk', nodeID: '1', allocatable: { count: 16 } },
      { name: 'files', nodeID: '1' },
    ];
    const { node } = await observe({ csiNodes: [{ metadata: { name: 'n1' }, spec: { drivers } }] });
    expect(node?.resources).toEqual({ 'attachable-volumes/disk': 16 });
  });

  test('tie a pod to where they are, or to where their class would make them', async () => {
    const scratch = { volumes: [{ name: 'scratch', ephemeral: {} }] };
    const units = [pendingWith(mounting('unbound')), pendingWith(scratch), unitOf(pod(scratch), objects)];
    expect((await Promise.all(units)).map((unit) => unit?.affinity)).toEqual(['x', 'y', 'x'].map(inZone));
  });

  test("take no domain from the pod's spread", async () => {
    const unit = await pendingWith({ ...mounting('bound'), ...spread() });
    expect([unit.affinity, unit.spread?.[0].affinity]).toEqual([inZone('y'), []]);
  });
});

describe('a DaemonSet', () => {
  const affinity = [[{ key: 'gpu', operator: 'Exists' }]];
  const nodeSelectorTerms = [{ matchExpressions: affinity[0] }];
  const container = { name: 'c', resources: { limits: { memory: '1Mi' } }, ports: [{ containerPort: 9100 }] };
  const spec = {
    hostNetwork: true,
    containers: [container],
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
  };
  const daemonSets: V1DaemonSet[] = [
    { metadata: { name: 'shop', namespace: 'ns', uid: 'DaemonSet' }, spec: { selector: {}, template: { spec } } },
  ];

  test('tells what its pod would ask of a new node, and which nodes it admits', async () => {
    expect((await observe({ daemonSets })).daemons).toMatchObject([
      { app: 'ns/shop', daemon: true, memory: 2 ** 20, claims: { 'port:9100/tcp': 1 }, affinity, tolerations: [] },
    ]);
  });

  test('gives its pods its affinity, and takes their size where admission has added to it', async () => {
    const real = pod({ containers: [{ name: 'c', resources: { requests: { memory: '3Mi' } } }] }, ownedBy('DaemonSet'));
    const { daemons, unit } = await observe({ daemonSets, pods: [real] });
    expect([daemons?.[0].memory, unit?.affinity, unit?.unlisted]).toEqual([3 * 2 ** 20, affinity, undefined]);
  });
});
