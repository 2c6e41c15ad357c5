import { type Catalogue, PRIMARY_IPS } from './catalogue.js';
import type { Project } from './project.js';
import { allowParameters, invalid, type Labels, listing, Refusal, type Reply } from './protocol.js';
import {
  createResource,
  deleteResource,
  isResource,
  type Resource,
  resourcesJson,
  setRules,
  updateResource,
} from './resources.js';
import { actionsOf, actOnServer, createServer, deleteServer, serverJson, updateServer } from './servers.js';

export interface StandInRequest {
  method: string;
  /** Without `/v1` and the query. */
  path: string;
  query: URLSearchParams;
  headers: Record<string, string | string[] | undefined>;
  body: unknown;
}

const SEARCH = ['name', 'sort', 'label_selector'];
const PARAMETERS: Record<keyof Catalogue, string[]> = {
  locations: ['name', 'sort'],
  server_types: ['name'],
  images: [...SEARCH, 'type', 'status', 'architecture', 'include_deprecated'],
  ssh_keys: SEARCH,
  networks: SEARCH,
  firewalls: SEARCH,
  placement_groups: SEARCH,
};

function withId<Item extends { id: number }>(items: Item[], id: string): Item {
  const item = items.find((one) => String(one.id) === id);
  if (!item) throw new Refusal('not_found');
  return item;
}

function serverRoute(project: Project, { method, path, query, body }: StandInRequest): Reply {
  const [, , id, part, verb] = path.split('/');
  if (id === undefined && method === 'POST') return createServer(project, body);
  if (id === undefined && method === 'GET') {
    const listed = project.servers.filter((server) => server.listed).map((server) => serverJson(project, server));
    return listing('servers', listed, query, [...SEARCH, 'status']);
  }
  const server = withId(project.servers, id);
  if (part === undefined && method === 'GET') return { status: 200, body: { server: serverJson(project, server) } };
  if (part === undefined && method === 'PUT') return updateServer(project, server, body);
  if (part === undefined && method === 'DELETE') return deleteServer(project, server);
  if (part !== 'actions') throw new Refusal('not_found');
  if (method === 'POST') return actOnServer(project, server, verb, body);
  if (verb !== undefined) throw new Refusal('deprecated_api_endpoint');
  return listing('actions', actionsOf(project, server), query, ['sort', 'status']);
}

function changeRoute(project: Project, key: Resource, { method, path, body }: StandInRequest): Reply {
  const [, , id, ...rest] = path.split('/');
  if (id === undefined && method === 'POST') return createResource(project, key, body);
  const item = withId<{ id: number; name: string }>(project.catalogue[key], id);
  if (method === 'PUT' && rest.length === 0) return updateResource(project, key, item, body);
  if (method === 'DELETE' && rest.length === 0) return deleteResource(project, key, item.id);
  if (`${method} ${key}/${rest.join('/')}` === 'POST firewalls/actions/set_rules') return setRules(project, item, body);
  throw new Refusal('not_found');
}

function actionRoute({ actions }: Project, id: string | undefined, query: URLSearchParams): Reply {
  if (id !== undefined) return { status: 200, body: { action: withId(actions, id) } };
  allowParameters(query, ['id']);
  const ids = query.getAll('id');
  if (ids.length === 0 || ids.length > 25) throw invalid('id', 'give 1 to 25 ids');
  return { status: 200, body: { actions: actions.filter((action) => ids.includes(String(action.id))) } };
}

export function route(project: Project, request: StandInRequest): Reply {
  const { method, path, query } = request;
  const [, collection, id] = path.split('/');
  if (method !== 'GET' && project.settings.readOnly) throw new Refusal('token_readonly');
  if (collection === 'servers') return serverRoute(project, request);
  if (method !== 'GET' && isResource(collection)) return changeRoute(project, collection, request);
  if (method !== 'GET') throw new Refusal('not_found');
  if (collection === 'actions') return actionRoute(project, id, query);
  if (collection === 'datacenters') throw new Refusal('deprecated_api_endpoint');
  if (collection === 'pricing') {
    const server_types = project.catalogue.server_types.map(({ id, name, prices }) => ({ id, name, prices }));
    return {
      status: 200,
      body: { pricing: { currency: 'EUR', vat_rate: '19.00', server_types, primary_ips: PRIMARY_IPS } },
    };
  }
  if (!Object.hasOwn(PARAMETERS, collection)) throw new Refusal('not_found');
  const key = collection as keyof Catalogue;
  const items: { id: number; labels?: Labels; deprecated?: string | null }[] = isResource(key)
    ? resourcesJson(project, key)
    : project.catalogue[key];
  if (id !== undefined) return { status: 200, body: { [key.slice(0, -1)]: withId(items, id) } };
  const shown = items.filter((item) => !item.deprecated || query.get('include_deprecated') === 'true');
  return listing(key, shown, query, PARAMETERS[key]);
}
