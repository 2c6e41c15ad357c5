import { EventEmitter, once } from 'node:events';
import type { V1Pod } from '@kubernetes/client-node';
import type { Kubernetes } from '../support/kubernetes.js';
import { claim, csiNode, csiVolume } from '../support/workloads.js';
import { CLAIMS, HOST, type Kind, NAMESPACES, type Replica } from './scenario.js';

const AT_ONCE = { gracePeriodSeconds: 0 };
const VERDICT_MS = 60_000;
const TOO_SMALL: Kind = { type: 'none', zone: 'none', memory: 1, cpu: 1, volumes: 1, labels: {} };
const CORDON_TAINT = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

/** The name of the replica that a unit stands for. */
export const replicaOf = (unit: string) => unit.slice(unit.indexOf('/') + 1, unit.lastIndexOf('.'));

/** Only this node has it. A pod that asks for it can go nowhere else, and unlike a selector it leaves a spread's domains alone. */
const ticketTo = (node: string) => ({ [`example.com/${node}`]: '1' });

function templateOf({ labels, memory, cpu, hostPort, spec }: Replica, node?: string) {
  const resources = { requests: { memory: `${memory}Mi`, cpu }, limits: node ? ticketTo(node) : undefined };
  const ports = hostPort ? [{ containerPort: hostPort, hostPort }] : undefined;
  return { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none', resources, ports }], ...spec } };
}

/** Stands in for the controllers and the kubelets of a bare control plane, so that each step is over before the next begins. */
export class Stage {
  readonly nodes = new Map<string, Kind>();
  /** The node of each pod that the scheduler has placed. */
  readonly placed = new Map<Replica, string>();
  /** What it says of each that it refuses, as things stand. */
  readonly waiting = new Map<Replica, string>();
  private daemons: Replica[] = [];
  private readonly verdicts = new Map<string, { node?: string; refusal?: string }>();
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly closing = new AbortController();
  /** Each pod of a replica has a name of its own, or the scheduler could write its verdict on one to the next. */
  private readonly podNames = new Map<string, string>();
  private serial = 0;

  constructor(private readonly kube: Kubernetes) {}

  async open() {
    const { create, api } = this.kube;
    for (const [name, labels] of Object.entries(NAMESPACES))
      await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
    const bound = { namespace: 'shop', annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } };
    for (const { name, zone } of CLAIMS) {
      await create(csiVolume(name, 'shop', zone));
      await create(claim(name, { volumeName: name }, bound));
    }
    const take = ({ object: { metadata, spec, status } }: { object: V1Pod }) => {
      const refusal = status?.conditions?.find(({ reason }) => reason === 'Unschedulable')?.message;
      const { uid = '' } = metadata ?? {};
      if (spec?.nodeName || refusal)
        this.verdicts.set(uid, { node: spec?.nodeName, refusal: refusal ?? this.verdicts.get(uid)?.refusal });
      this.changes.emit('pod');
    };
    const day = 86_400;
    const request = { path: '/api/v1/pods', query: { watch: 'true', timeoutSeconds: String(day) } };
    // If it breaks, the next wait for a verdict times out.
    api.stream(request, day * 1000, this.closing.signal, take).catch(() => undefined);
  }

  close() {
    this.closing.abort();
  }

  /** Leaves a cluster with only these DaemonSets and nodes. */
  async reset(daemons: Replica[], nodes: Kind[] = []) {
    const paths = [
      ...Object.keys(NAMESPACES).map((namespace) => `/api/v1/namespaces/${namespace}/pods`),
      ...['/api/v1/nodes', '/apis/storage.k8s.io/v1/csinodes', '/apis/apps/v1/namespaces/shop/daemonsets'],
    ];
    await Promise.all(paths.map((path) => this.kube.call({ method: 'DELETE', path, body: AT_ONCE })));
    for (const each of [this.nodes, this.placed, this.waiting, this.verdicts, this.podNames]) each.clear();
    this.daemons = daemons;
    for (const daemon of daemons) {
      const { app, namespace, labels } = daemon;
      const spec = { selector: { matchLabels: labels }, template: templateOf(daemon) };
      await this.kube.create({ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: app, namespace }, spec });
    }
    // Only a new node tells when the scheduler has forgotten the last ones.
    const [first] = await this.addNodes(nodes.length > 0 ? nodes : [TOO_SMALL]);
    if (nodes.length === 0) await this.removeNode(first);
  }

  async addNodes(kinds: Kind[], names = kinds.map(() => `n${String(++this.serial).padStart(6, '0')}`)) {
    for (const [index, kind] of kinds.entries()) await this.addNode(names[index], kind);
    if (names.length > 0) await this.untilSeen({ [HOST]: names[names.length - 1] });
    return names;
  }

  /** The scheduler is sure to know of it only after the next change of nodes. */
  async removeNode(name: string) {
    for (const daemon of this.daemonsOn(this.nodes.get(name) as Kind))
      await this.deletePod({ ...daemon, name: `${daemon.name}-${name}` });
    await this.kube.call({ method: 'DELETE', path: `/api/v1/nodes/${name}` });
    this.nodes.delete(name);
  }

  async cordon(names: string[]) {
    const labels = { cordon: String(++this.serial) };
    for (const name of names) {
      const metadata = name === names.at(-1) ? { labels } : {};
      const spec = { unschedulable: true, taints: [...(this.nodes.get(name)?.taints ?? []), CORDON_TAINT] };
      await this.kube.patch(`/api/v1/nodes/${name}`, { metadata, spec });
    }
    await this.untilSeen(labels);
  }

  /**
   * Has the scheduler place what it can of these, each on the node that `targets` gives it or else where it likes.
   * Those that it refuses are made anew until none is placed after a refusal, which might have made that out of date.
   */
  async submit(pods: Replica[], targets?: Map<string, string>) {
    for (let round = pods; round.length > 0;) {
      const uids: string[] = [];
      for (const pod of round) uids.push(await this.createPod(pod, 'ReplicaSet', targets?.get(pod.name)));
      await Promise.all(uids.map((uid) => this.verdictOn(uid)));
      for (const [index, pod] of round.entries()) {
        const { node, refusal = '' } = this.verdicts.get(uids[index]) ?? {};
        if (node) this.placed.set(pod, node);
        else this.waiting.set(pod, refusal);
      }
      const firstRefused = uids.findIndex((uid) => this.verdicts.get(uid)?.refusal);
      if (firstRefused < 0 || round.slice(firstRefused).every((pod) => this.waiting.has(pod))) return;
      round = await this.withdraw(round.filter((pod) => this.waiting.has(pod)));
    }
  }

  async withdraw(pods: Replica[]) {
    await Promise.all(pods.map((pod) => this.deletePod(pod)));
    for (const pod of pods) for (const each of [this.placed, this.waiting]) each.delete(pod);
    return pods;
  }

  /** Puts a pod where it once was. */
  async putBack(pod: Replica, nodeName: string) {
    await this.verdictOn(await this.createPod({ ...pod, spec: { ...pod.spec, nodeName } }, 'ReplicaSet'));
    // The record that it was made with its node would pin it.
    await this.kube.patch(this.pathOf(pod), { metadata: { managedFields: [{}] } });
    this.placed.set(pod, nodeName);
  }

  private async addNode(name: string, kind: Kind) {
    const { memory, cpu, volumes, labels, taints } = kind;
    const tickets = Object.keys(ticketTo(name)).map((resource) => [resource, '110']);
    const capacity = { memory: `${memory}Mi`, cpu: String(cpu), pods: '110', ...Object.fromEntries(tickets) };
    const status = { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] };
    const metadata = { name, labels: { ...labels, [HOST]: name } };
    await this.kube.create(csiNode(name, volumes));
    await this.kube.create({ apiVersion: 'v1', kind: 'Node', metadata, spec: { taints }, status });
    for (const daemon of this.daemonsOn(kind)) {
      const spec = { ...daemon.spec, nodeName: name };
      await this.createPod({ ...daemon, name: `${daemon.name}-${name}`, spec }, 'DaemonSet');
    }
    this.nodes.set(name, kind);
  }

  private daemonsOn({ labels, taints }: Kind) {
    return this.daemons.filter(
      ({ spec: { nodeSelector, tolerations } }) =>
        (!nodeSelector || nodeSelector.disk === labels.disk) && (!taints || tolerations?.length),
    );
  }

  /** The scheduler hears of nodes in order. Once it knows one with these labels, it refuses this pod for its size. */
  private async untilSeen(nodeSelector: Record<string, string>) {
    const spec = { nodeSelector, tolerations: [{ operator: 'Exists' }] };
    const pod = { name: 'giant', namespace: 'lab', app: 'giant', labels: {}, memory: 1e6, spec };
    for (let refusal = ''; !refusal.includes('Insufficient memory'); await this.deletePod(pod))
      refusal = (await this.verdictOn(await this.createPod(pod, 'ReplicaSet')))?.refusal ?? '';
  }

  private async createPod(pod: Replica, kind: string, node?: string) {
    const { namespace, app, labels, annotations } = pod;
    const name = `${pod.name}.${++this.serial}`;
    this.podNames.set(pod.name, name);
    const ownerReferences = [{ apiVersion: 'apps/v1', kind, name: app, uid: app, controller: true }];
    const metadata = { name, namespace, labels, annotations, ownerReferences };
    const made = await this.kube.create<V1Pod>({ apiVersion: 'v1', kind: 'Pod', ...templateOf(pod, node), metadata });
    return made.metadata?.uid ?? '';
  }

  private pathOf({ namespace, name }: Replica) {
    return `/api/v1/namespaces/${namespace}/pods/${this.podNames.get(name)}`;
  }

  private deletePod(pod: Replica) {
    return this.kube.call({ method: 'DELETE', path: this.pathOf(pod), body: AT_ONCE });
  }

  private async verdictOn(uid: string) {
    const signal = AbortSignal.timeout(VERDICT_MS);
    while (!this.verdicts.has(uid)) await once(this.changes, 'pod', { signal });
    return this.verdicts.get(uid);
  }
}
