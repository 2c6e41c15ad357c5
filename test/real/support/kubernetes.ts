import { generateKeyPairSync } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Pod } from '@kubernetes/client-node';
import { parseAllDocuments } from 'yaml';
import { ApiClient, type ApiRequest } from '../../../src/provision/kubernetes/api/client.js';
import { pluginContext } from '../../support/plugin.js';
import { eventually } from '../../support/wait.js';
import { startCable } from './cable.js';
import { HUB_ADDRESS, isListening, run, scratchFolder, startDaemon } from './hosts.js';

export const CHART = 'deploy/helm/poolscale';
export const PORT = 6443;
const ADMIN_TOKEN = 'admin-test-token';
const NAMESPACED = /^(Pod|Deployment|StatefulSet|DaemonSet|Job|PodDisruptionBudget|PersistentVolumeClaim)$/;
const WORKLOAD_PATHS = [
  ...['deployments', 'replicasets', 'statefulsets', 'daemonsets'].map(
    (kind) => `/apis/apps/v1/namespaces/default/${kind}`,
  ),
  '/apis/batch/v1/namespaces/default/jobs',
  '/apis/policy/v1/namespaces/default/poddisruptionbudgets',
  '/api/v1/namespaces/default/pods',
  '/api/v1/namespaces/default/persistentvolumeclaims',
  '/api/v1/persistentvolumes',
];

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [key: string]: unknown };
  [key: string]: unknown;
}

export function shipped(file: string): Manifest[] {
  const text = readFileSync(new URL(`../../../deploy/kubernetes/${file}`, import.meta.url), 'utf8');
  return parseAllDocuments(text).map((document) => document.toJS());
}

function collectionOf({ apiVersion, kind, metadata }: Manifest) {
  const namespace = metadata.namespace ?? (NAMESPACED.test(kind) ? 'default' : undefined);
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase().replace(/s$/, 'se')}s`;
}

export type Kubernetes = Awaited<ReturnType<typeof startKubernetes>>;

/** What leaves work to a controller, or only costs time. */
const BARE_FLAGS = [
  'disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection',
  'enable-priority-and-fairness=false',
  'watch-cache=false',
];

/**
 * A real control plane on loopback, with no node yet. The chart has made the account poolscale and its rights.
 * A `bare` one has no controller manager, so a test makes each pod itself.
 */
export async function startKubernetes({ bare = false } = {}) {
  const folder = scratchFolder('kubernetes');
  const path = (name: string) => join(folder, name);
  const write = (name: string, content: string | Buffer) => (writeFileSync(path(name), content), path(name));
  const ca = path('apiserver.crt');
  const kubeconfig = (name: string, token: string, port = PORT) =>
    write(
      `${name}.kubeconfig`,
      JSON.stringify({
        'current-context': 'test',
        contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
        clusters: [{ name: 'test', cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': ca } }],
        users: [{ name: 'test', user: { token } }],
      }),
    );
  const admin = kubeconfig('admin', ADMIN_TOKEN);
  const api = new ApiClient({ files: [admin] }, pluginContext());
  const call = <Reply>(request: ApiRequest) => api.request<Reply>(request, new AbortController().signal);
  const create = <Reply>(manifest: Manifest, query?: ApiRequest['query']) =>
    call<Reply>({ method: 'POST', path: collectionOf(manifest), query, body: manifest });
  const start = (program: string, flags: string[], isReady: () => Promise<unknown>) =>
    startDaemon([program, ...flags.map((flag) => `--${flag}`)], path(`${program}.log`), isReady);

  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const signingKey = write('accounts.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
  await start('etcd', [`data-dir=${path('etcd')}`, 'unsafe-no-fsync'], () => isListening('127.0.0.1', 2379));
  await start(
    'kube-apiserver',
    [
      ...['etcd-servers=http://127.0.0.1:2379', 'bind-address=127.0.0.1', `advertise-address=${HUB_ADDRESS}`],
      ...['service-cluster-ip-range=10.96.0.0/24', 'authorization-mode=RBAC', `cert-dir=${folder}`],
      `token-auth-file=${write('tokens.csv', `${ADMIN_TOKEN},admin,admin,system:masters\n`)}`,
      `service-account-issuer=https://127.0.0.1:${PORT}`,
      ...[`service-account-key-file=${signingKey}`, `service-account-signing-key-file=${signingKey}`],
      ...(bare ? BARE_FLAGS : []),
    ],
    // The client keeps the certificate that it first reads, so the server must have written it.
    async () => (await isListening('127.0.0.1', PORT)) && call({ path: '/api/v1/namespaces/kube-node-lease' }),
  );
  const component = [`kubeconfig=${admin}`, 'leader-elect=false', 'secure-port=0', 'kube-api-qps=2000'];
  await start('kube-scheduler', component, async () => true);
  if (!bare)
    await start(
      'kube-controller-manager',
      [...component, `root-ca-file=${ca}`, `flex-volume-plugin-dir=${path('flex')}`, 'pvclaimbinder-sync-period=1s'],
      () => call({ path: '/api/v1/namespaces/default/serviceaccounts/default' }),
    );
  const client = (program: string, ...args: string[]) =>
    run('env', `HOME=${folder}`, program, `--kubeconfig=${admin}`, ...args);
  const accountAlone = '--set=replicaCount=0,serviceAccount.name=poolscale';
  await client('helm', 'install', 'rights', CHART, '--namespace=poolscale', '--create-namespace', accountAlone);

  async function tokenOf(namespace: string, account: string) {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
    return (await call<{ status: { token: string } }>({ method: 'POST', path, body: { spec: {} } })).status.token;
  }
  const pods = async (labelSelector?: string) =>
    (await call<{ items: V1Pod[] }>({ path: '/api/v1/pods', query: { labelSelector } })).items;
  /** The node of each running pod of an app. */
  const nodesRunning = async (app: string) =>
    (await pods(`app=${app}`))
      .filter(({ metadata, status }) => status?.phase === 'Running' && !metadata?.deletionTimestamp)
      .map(({ spec }) => spec?.nodeName ?? '')
      .sort();

  return {
    ca,
    api,
    admin,
    helm: (...args: string[]) => client('helm', ...args),
    kubectl: (...args: string[]) => client('kubectl', ...args),
    call,
    create,
    pods,
    nodesRunning,
    tokenOf,
    kubeconfig,
    /** poolscale's way in. */
    cable: await startCable({ host: '127.0.0.1', port: PORT }),
    patch: (path: string, body: object) => call({ method: 'PATCH', path, body }),
    untilRunning: (app: string, count: number) =>
      eventually(`${count} of ${app} to run`, async () => (await nodesRunning(app)).length === count),
    /** Deletes every workload, budget and volume. */
    async clear() {
      const body = { gracePeriodSeconds: 0, propagationPolicy: 'Background' };
      await eventually('the pods to go', async () => {
        for (const path of WORKLOAD_PATHS) await call({ method: 'DELETE', path, body });
        return (await pods()).length === 0;
      });
    },
    /** The daemons end with the test's namespaces. */
    async close() {
      api.close();
      await this.cable.close();
    },
  };
}
