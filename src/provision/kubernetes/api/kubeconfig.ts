import { dirname, resolve } from 'node:path';
import {
  type Cluster,
  type Context,
  newClusters,
  newContexts,
  newUsers,
  type User,
} from '@kubernetes/client-node/dist/config_types.js';
import { messageOf } from '../../../util/errors.js';
import { listSome } from '../../../util/format.js';
import { isRecord, parseDocuments } from '../../../util/input/documents.js';
import { LIMITS } from '../../../util/input/limits.js';
import { readTextFile } from '../../../util/input/text-file.js';

// The SDK's KubeConfig class would load its whole generated API, some 80 MB, so only its parts are used.

/** As in kubectl, an incomplete entry matters only if the context uses it. */
const LENIENT = { onInvalidEntry: 'filter' } as const;

/** The SDK does not read kubectl's `tokenFile`. */
export type KubeUser = User & { tokenFile?: string };

/** What a context names, with absolute paths. */
export interface KubeContext {
  cluster: Cluster;
  user?: KubeUser;
}

interface Kubeconfig {
  clusters: Cluster[];
  users: KubeUser[];
  contexts: Context[];
  current?: string;
}

/** Of several entries with one name the first holds, as in kubectl. */
export async function readContext(files: string[], wanted: string | undefined): Promise<KubeContext> {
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
  try {
    if (!isRecord(content)) throw new Error('it is no map');
    const written = content.users as { name?: string; user?: { tokenFile?: string } }[];
    return {
      clusters: newClusters(content.clusters, LENIENT).map((cluster) => ({
        ...cluster,
        caFile: beside(cluster.caFile),
      })),
      users: newUsers(content.users, LENIENT).map((user) => ({
        ...user,
        certFile: beside(user.certFile),
        keyFile: beside(user.keyFile),
        tokenFile: beside(written.find(({ name }) => name === user.name)?.user?.tokenFile),
      })),
      contexts: newContexts(content.contexts, LENIENT),
      current: content['current-context'] as string | undefined,
    };
  } catch (error) {
    throw new Error(`${file} is no kubeconfig (${messageOf(error)}); try it with kubectl`, { cause: error });
  }
}
