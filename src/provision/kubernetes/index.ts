import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { V1ResourceAttributes, V1SelfSubjectAccessReview, VersionInfo } from '@kubernetes/client-node';
import { z } from 'zod';
import { findingsOf } from '../../plugin/findings.js';
import type { Finding, Plugin, PluginContext, PluginFactory } from '../../plugin/plugin.js';
import { unlessSlow } from '../../util/deadline.js';
import { codeOf } from '../../util/errors.js';
import { validate } from '../../util/input/validate.js';
import { hostNameWarnings } from '../match.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { settingError } from '../setting.js';
import { ApiClient, GRANT_RIGHTS } from './api/client.js';
import type { Access } from './api/credentials.js';
import { Cluster, type ClusterState } from './cluster.js';
import { drain } from './drain.js';
import { Events } from './events.js';
import { Nodes } from './nodes.js';
import { SurplusTaints } from './surplus-taints.js';
import { measurePods } from './usage.js';
import { viewOf } from './view.js';
import { WaitingPods } from './waiting-pods.js';

/** How long an exit waits for Events and taints that are still being written. */
const LONGEST_FLUSH_MS = 5000;
const LABEL_KEY = /^([a-z\d]([a-z\d.-]{0,251}[a-z\d])?\/)?[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/;

const sectionSchema = z.strictObject({
  kubeconfig: z.string().min(1).optional(),
  context: z.string().min(1).optional(),
  poolLabel: z.string().regex(LABEL_KEY, 'must be a label key, such as pool or example.com/pool').default('pool'),
  minPriority: z.int().default(-10),
});

export function readConfig(
  section: Record<string, unknown>,
  plugin: PluginContext,
): { access: Access; poolLabel: string; minPriority: number } {
  const { kubeconfig, context, ...settings } = validate(sectionSchema, section, plugin.origin);
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, KUBECONFIG } = plugin.env;
  const fault = (problem: string): Error => settingError(plugin, 'kubeconfig', problem);
  if (!kubeconfig && !context && host) return { access: { host, port: port || '443' }, ...settings };

  const named = kubeconfig
    ? [resolve(plugin.folder, kubeconfig)]
    : (KUBECONFIG ?? '').split(delimiter).flatMap((file) => (file ? resolve(file) : []));
  const [first] = named;
  if (!first) throw fault('is missing; set it to a file, set KUBECONFIG, or run poolscale in the cluster');
  // kubectl too passes over those of several files that are not there.
  const files = named.filter((file) => !readFault(file));
  if (files.length === 0) throw fault(`can't be read from ${first} (${readFault(first)}); check the path`);
  return { access: { files, context }, ...settings };
}

function readFault(file: string): string | undefined {
  try {
    accessSync(file, constants.R_OK);
    return undefined;
  } catch (error) {
    return codeOf(error) ?? 'unreadable';
  }
}

/** There is no `move`: an eviction can neither choose where a pod goes nor be taken back. */
export const createKubernetesProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock, env } = context;
  const { access, poolLabel, minPriority } = readConfig(section, context);
  const api = new ApiClient(access, context);
  const cluster = new Cluster(api, clock);
  const cache = new ClusterCache(cluster, context);
  const closing = new AbortController();
  const events = new Events(api, context, closing.signal);
  const waitingPods = new WaitingPods(events, clock);
  const taints = new SurplusTaints(api, context, closing.signal);
  const nodes = new Nodes(api, events, clock, poolLabel);
  /** The last reading of the whole cluster. */
  let latest: ClusterState | undefined;
  return {
    async observe(request) {
      const reading = await cache.read(request);
      if (!request.only) latest = reading.state;
      return viewOf(reading, { poolLabel, minPriority, machines: request.machines, env, now: clock.now() });
    },
    announce(bulletin) {
      if (!latest) return;
      for (const [id, isSurplus] of bulletin.surplus) {
        const node = latest.nodes.get(id);
        if (node) taints.set(node, isSurplus);
      }
      waitingPods.tell(bulletin, latest.pods);
    },
    watch: (wake, signal) => void cache.watch(wake, signal),
    measure: (request) => measurePods(api, request, clock),
    refusesUsage:
      'Kubernetes places pods by their requests, so a node that is rented for their use would stay empty; scale by maxMemoryRatio, and let a pod autoscaler follow the use',
    admit: (node, action) => nodes.admit(node, action),
    cordon: (node, action) => nodes.cordon(node, action),
    shutOut: (node, action) => nodes.shutOut(node, action),
    drain: (node, moves, action) => drain(node, moves, action, { cluster, nodes, clock }),
    restore: (node, action) => nodes.restore(node, action),
    forget: (node, action) => nodes.forget(node, action),
    check: (signal) => findingsOf('API', signal, () => check(api, cluster, signal)),
    async close() {
      await unlessSlow(Promise.all([taints.flush(), events.flush()]), LONGEST_FLUSH_MS);
      closing.abort(new Error('poolscale is stopping'));
      api.close();
    },
  };
};

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createKubernetesProvisioner };

interface Right extends Omit<V1ResourceAttributes, 'verb'> {
  resource: string;
  verbs: string[];
  /** More verbs that it can do without, and what is lost then. */
  optional?: { verbs: string[]; loss: string };
}

function optionalReading(group: string, resource: string, loss: string): Right {
  return { group, resource, verbs: [], optional: { verbs: ['list', 'watch'], loss } };
}

/** All that the provisioner needs. */
const RIGHTS: Right[] = [
  {
    resource: 'nodes',
    verbs: ['get', 'list', 'watch', 'patch', 'delete'],
    optional: { verbs: ['create'], loss: 'a machine that joins just as it is destroyed can be given pods' },
  },
  { resource: 'pods', verbs: ['list', 'watch'] },
  { resource: 'pods', subresource: 'eviction', verbs: ['create'] },
  {
    resource: 'events',
    verbs: [],
    optional: { verbs: ['create'], loss: '"kubectl describe" tells nothing of poolscale' },
  },
  { resource: 'persistentvolumes', verbs: ['list', 'watch'] },
  { group: 'policy', resource: 'poddisruptionbudgets', verbs: ['list', 'watch'] },
  { group: 'coordination.k8s.io', resource: 'leases', namespace: 'kube-node-lease', verbs: ['get'] },
  optionalReading('', 'namespaces', 'a pod whose affinity selects namespaces by their labels keeps its node'),
  optionalReading('', 'persistentvolumeclaims', 'a volume that is yet to be made is not planned for'),
  optionalReading('storage.k8s.io', 'storageclasses', 'a volume that is yet to be made is not planned for'),
  optionalReading('storage.k8s.io', 'csinodes', "a node's limit on attached volumes is not planned for"),
  optionalReading('apps', 'daemonsets', "a new node's daemons are known only from the pool's earlier nodes"),
];

async function check(api: ApiClient, cluster: Cluster, signal: AbortSignal): Promise<Finding[]> {
  const { gitVersion } = await api.request<VersionInfo>({ path: '/version' }, signal);
  const rights = await Promise.all(RIGHTS.map((right) => checkRight(api, right, signal)));
  const mayRead = rights.every(({ status }) => status !== 'failed');
  const nodes = mayRead ? [...(await cluster.nodes().list(signal)).values()] : [];
  const warnings = hostNameWarnings(nodes.filter(({ observed }) => observed.keep === undefined));
  return [{ subject: 'API', status: 'ok', message: `runs Kubernetes ${gitVersion}` }, ...rights, ...warnings];
}

async function checkRight(
  api: ApiClient,
  { verbs, optional, ...target }: Right,
  signal: AbortSignal,
): Promise<Finding> {
  const wanted = [...verbs, ...(optional?.verbs ?? [])];
  const denied: string[] = [];
  for (const verb of wanted) {
    const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
    const body = { spec: { resourceAttributes: { ...target, verb } } };
    const { status } = await api.request<V1SelfSubjectAccessReview>({ method: 'POST', path, body }, signal);
    if (!status?.allowed) denied.push(verb);
  }
  const subject = [target.resource, target.subresource].filter(Boolean).join('/');
  if (denied.length === 0) return { subject, status: 'ok', message: `may ${wanted.join(', ')}` };
  return optional && denied.every((verb) => optional.verbs.includes(verb))
    ? { subject, status: 'warning', message: `may not ${denied.join(', ')}, so ${optional.loss}; ${GRANT_RIGHTS}` }
    : { subject, status: 'failed', message: `may not ${denied.join(', ')}; ${GRANT_RIGHTS}` };
}
