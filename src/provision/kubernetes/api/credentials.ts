import { readFile } from 'node:fs/promises';
import type { Agent } from 'node:http';
import type { RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import { dirname, resolve, sep } from 'node:path';
import type { Authenticator } from '@kubernetes/client-node/dist/auth.js';
import {
  type Cluster,
  type Context,
  newClusters,
  newContexts,
  newUsers,
  type User,
} from '@kubernetes/client-node/dist/config_types.js';
import { defined } from '../../../util/collections.js';
import { messageOf } from '../../../util/errors.js';
import { listSome } from '../../../util/format.js';
import { isRecord, parseDocuments } from '../../../util/input/documents.js';
import { LIMITS } from '../../../util/input/limits.js';
import { readTextFile } from '../../../util/input/text-file.js';

// The SDK's KubeConfig class would load its whole generated API, some 70 MB, so only its parts are used.

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Where the cluster's address and credentials come from. */
export type Access = { files: string[]; context?: string } | { host: string; port: string };

type Options = RequestOptions & { headers: Record<string, string> };

export interface Credentials {
  server: string;
  /** TLS settings and headers. It has an agent only where a proxy is to be used. */
  options: Options;
}

/** Reads them anew at each call, since tokens and certificates are rotated in place. */
export function loadCredentials(access: Access): Promise<Credentials> {
  return 'files' in access ? fromKubeconfig(access.files, access.context) : fromServiceAccount(access);
}

async function fromServiceAccount({ host, port }: { host: string; port: string }): Promise<Credentials> {
  try {
    const token = await readFile(`${SERVICE_ACCOUNT}/token`, 'utf8');
    const ca = await readFile(`${SERVICE_ACCOUNT}/ca.crt`);
    const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    return { server, options: { ca, headers: { Authorization: `Bearer ${token.trim()}` } } };
  } catch (error) {
    const fix = 'give the pod a service account token, or set kubeconfig';
    throw new Error(`the service account can't be read (${messageOf(error)}); ${fix}`, { cause: error });
  }
}

async function fromKubeconfig(files: string[], wanted: string | undefined): Promise<Credentials> {
  const { cluster, user } = await readContext(files, wanted);
  const { server, skipTLSVerify, tlsServerName: servername } = cluster;
  try {
    if (server.startsWith('http:') && !skipTLSVerify)
      throw new Error('the server is plain HTTP; use https://, or set insecure-skip-tls-verify');
    const ca = await pemOf(cluster.caFile, cluster.caData);
    const options: Options = defined({ headers: {}, ca, servername, rejectUnauthorized: !skipTLSVerify });
    if (user) await signIn(withExecInfo(user, cluster, ca), options);
    return { server, options: { ...options, agent: await proxyOf(cluster) } };
  } catch (error) {
    throw new Error(`the credentials in ${files.join(', ')} can't be used: ${messageOf(error).trim()}`, {
      cause: error,
    });
  }
}

/** kubectl tells an exec plugin what is asked of it, and the SDK does not. */
function withExecInfo(user: KubeUser, cluster: Cluster, ca: Buffer | undefined): KubeUser {
  const { exec } = user;
  if (!exec) return user;
  const about = {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': ca?.toString('base64'),
    'proxy-url': cluster.proxyUrl,
  };
  const spec = { interactive: false, cluster: exec.provideClusterInfo ? about : undefined };
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec });
  return { ...user, exec: { ...exec, env: [...(exec.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value }] } };
}

async function signIn(user: KubeUser, options: Options): Promise<void> {
  options.cert = await pemOf(user.certFile, user.certData);
  options.key = await pemOf(user.keyFile, user.keyData);
  if (user.username) options.auth = `${user.username}:${user.password}`;
  const { impersonateUser, groups, uid } = user;
  Object.assign(
    options.headers,
    defined({ 'Impersonate-User': impersonateUser, 'Impersonate-Group': groups, 'Impersonate-Uid': uid }),
  );
  const token = await tokenOf(user);
  if (token) options.headers.Authorization = `Bearer ${token.trim()}`;
  else if (user.exec ?? user.authProvider) await (await authenticatorOf(user)).applyAuthentication(user, options);
}

/** As in kubectl, a file that can be read comes first, since that is where a token is rotated. */
async function tokenOf({ token, tokenFile }: KubeUser): Promise<string | undefined> {
  if (!tokenFile) return token;
  return readFile(tokenFile, 'utf8').catch((error: unknown) => {
    if (token) return token;
    throw error;
  });
}

async function authenticatorOf(user: KubeUser): Promise<Authenticator> {
  if (user.exec) return new (await import('@kubernetes/client-node/dist/exec_auth.js')).ExecAuth();
  const oidc = new (await import('@kubernetes/client-node/dist/oidc_auth.js')).OpenIDConnectAuth();
  if (oidc.isAuthProvider(user)) return oidc;
  throw new Error(`the auth-provider of user ${user.name} is not oidc; use its cloud's exec plugin instead`);
}

async function pemOf(file: string | undefined, base64: string | undefined): Promise<Buffer | undefined> {
  if (file) return readFile(file);
  return base64 ? Buffer.from(base64, 'base64') : undefined;
}

async function proxyOf({ server, proxyUrl: proxy }: Cluster): Promise<Agent | undefined> {
  if (!proxy) return undefined;
  if (proxy.startsWith('socks')) return new (await import('socks-proxy-agent')).SocksProxyAgent(proxy);
  const { HttpProxyAgent, HttpsProxyAgent } = await import('hpagent');
  return server.startsWith('https:') ? new HttpsProxyAgent({ proxy }) : new HttpProxyAgent({ proxy });
}

/** As in kubectl, an incomplete entry matters only if the context uses it. */
const LENIENT = { onInvalidEntry: 'filter' } as const;

interface ExecPlugin {
  command?: string;
  apiVersion?: string;
  provideClusterInfo?: boolean;
  env?: object[];
}

/** The SDK does not read kubectl's `tokenFile`. */
type KubeUser = Omit<User, 'exec'> & { tokenFile?: string; exec?: ExecPlugin; groups?: string[]; uid?: string };

interface Kubeconfig {
  clusters: Cluster[];
  users: KubeUser[];
  contexts: Context[];
  current?: string;
}

/** What a context names, with absolute paths. Of several entries with one name the first holds, as in kubectl. */
async function readContext(files: string[], wanted?: string): Promise<{ cluster: Cluster; user?: KubeUser }> {
  const parts = await Promise.all(files.map(readKubeconfig));
  const contexts = parts.flatMap((part) => part.contexts);
  const current = wanted ?? parts.find((part) => part.current)?.current;
  const context = contexts.find(({ name }) => name === current);
  const cluster = parts.flatMap((part) => part.clusters).find(({ name }) => name === context?.cluster);
  if (cluster) return { cluster, user: parts.flatMap((part) => part.users).find(({ name }) => name === context?.user) };
  if (context)
    throw new Error(
      `${files.join(', ')}: context ${current} needs a cluster ${context.cluster} that has a server; add it`,
    );
  const known = listSome(contexts.map(({ name }) => name)) || 'none';
  const problem = current ? `no cluster for the context ${current}` : 'no current context';
  throw new Error(`${files.join(', ')} has ${problem}; set context to one of its own: ${known}`);
}

async function readKubeconfig(file: string): Promise<Kubeconfig> {
  const [content = {}] = parseDocuments(await readTextFile(file, LIMITS.config), file);
  const beside = (path: string | undefined): string | undefined => path && resolve(dirname(file), path);
  // A command without a folder is looked for on the PATH.
  const located = (exec: ExecPlugin | undefined): ExecPlugin | undefined =>
    exec?.command?.includes(sep) ? { ...exec, command: beside(exec.command) } : exec;
  try {
    if (!isRecord(content)) throw new Error('it is no map');
    const written = content.users as {
      name?: string;
      user?: { tokenFile?: string; 'as-groups'?: string[]; 'as-uid'?: string };
    }[];
    return {
      clusters: newClusters(content.clusters, LENIENT).map((cluster) => ({
        ...cluster,
        caFile: beside(cluster.caFile),
      })),
      users: newUsers(content.users, LENIENT).map((user) => {
        const {
          tokenFile,
          'as-groups': groups,
          'as-uid': uid,
        } = written.find(({ name }) => name === user.name)?.user ?? {};
        const [certFile, keyFile] = [beside(user.certFile), beside(user.keyFile)];
        const exec = located(user.exec as ExecPlugin | undefined);
        return { ...user, certFile, keyFile, exec, tokenFile: beside(tokenFile), groups, uid };
      }),
      contexts: newContexts(content.contexts, LENIENT),
      current: content['current-context'] as string | undefined,
    };
  } catch (error) {
    throw new Error(`${file} is no kubeconfig (${messageOf(error)}); try it with kubectl`, { cause: error });
  }
}
