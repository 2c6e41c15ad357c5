import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, ignore } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import type { Confirm } from '../driver.js';
import { hasLabels, splitChanges } from '../template.js';
import { type Api, errorOfAction } from './api.js';
import { action, type Action, actionReply, server, type Server, serverReply } from './replies.js';

const WORD = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const PREFIX = /^[a-z\d]([a-z\d.-]{0,251}[a-z\d])?$/;
const WORD_RULE = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

function problemOf(key: string, value: string): string | undefined {
  const slash = key.indexOf('/');
  if (key.startsWith('hetzner.cloud/')) return 'the prefix hetzner.cloud/ is reserved';
  if (slash >= 0 && !PREFIX.test(key.slice(0, slash))) return "a key's prefix must be a lower-case domain name";
  if (!WORD.test(key.slice(slash + 1))) return `a key must be ${WORD_RULE}`;
  return value === '' || WORD.test(value) ? undefined : `a value must be ${WORD_RULE}`;
}

export function checkLabels(labels: Labels): void {
  for (const [key, value] of Object.entries(labels)) {
    const problem = problemOf(key, value);
    if (!problem) continue;
    const label = JSON.stringify(truncate(`${key}=${value}`, 200));
    throw new IaasError('fatal', `Hetzner can't hold the label ${label}: ${problem}`);
  }
}

/** Selectors have no quoting, so the check is what keeps a label from changing their meaning. */
export function selectorOf(labels: Labels): string | undefined {
  checkLabels(labels);
  const terms = Object.entries(labels).map(([key, value]) => (value === '' ? key : `${key}=${value}`));
  return terms.join(',') || undefined;
}

/** Any other status is of a server that is in use, such as one that Hetzner is migrating. */
const STATES = new Map<string, CloudMachine['state']>([
  ['initializing', 'starting'],
  ['starting', 'starting'],
  ['rebuilding', 'starting'],
  ['stopping', 'stopped'],
  ['off', 'stopped'],
  ['deleting', 'deleting'],
]);

export function toMachine(server: Server): CloudMachine {
  const { ipv4, ipv6 } = server.public_net;
  // A server gets a whole IPv6 network, and Hetzner's images take its first address.
  const publicIp = ipv4?.ip ?? ipv6?.ip.replace(/::\/64$/, '::1');
  const privateIp = server.private_net[0]?.ip;
  return {
    id: String(server.id),
    name: server.name,
    state: STATES.get(server.status) ?? 'running',
    addresses: { ...(privateIp && { private: privateIp }), ...(publicIp && { public: publicIp }) },
    labels: server.labels,
    type: server.server_type.name,
    zone: server.location.name,
    providerId: `hcloud://${server.id}`,
    createdAt: new Date(server.created),
    protected: server.protection.delete,
  };
}

type Id = string | number;

function pathOf(id: Id): string {
  if (/^\d{1,16}$/.test(String(id))) return `/servers/${id}`;
  throw new IaasError('fatal', `${JSON.stringify(truncate(String(id), 80))} is no Hetzner server id; give its number`);
}

/** The calls on existing servers. */
export class Servers {
  constructor(private readonly api: Api) {}

  /** Read newest first: oldest first, a new server would hide from the total that a deletion has shifted the pages. */
  async list(labels: Labels, signal: AbortSignal): Promise<Server[]> {
    const query = { label_selector: selectorOf(labels), sort: 'id:desc' };
    const servers = await this.api.all('/servers', server, query, signal);
    return servers.filter((one) => hasLabels(one.labels, labels)).reverse();
  }

  async named(name: string, signal: AbortSignal): Promise<Server | undefined> {
    return (await this.api.all('/servers', server, { name }, signal)).find((one) => one.name === name);
  }

  async get(id: Id, signal: AbortSignal): Promise<Server | undefined> {
    const request = { method: 'GET', path: pathOf(id), reply: serverReply } as const;
    return (await this.api.retrying(request, signal).catch(ignore('not_found')))?.server;
  }

  history(id: Id, signal: AbortSignal): Promise<Action[]> {
    return this.api.all(`${pathOf(id)}/actions`, action, { sort: 'id' }, signal);
  }

  async act(id: Id, verb: string, body: Record<string, unknown> | undefined, signal: AbortSignal): Promise<Action> {
    const path = `${pathOf(id)}/actions/${verb}`;
    return (await this.api.retrying({ method: 'POST', path, body, reply: actionReply }, signal)).action;
  }

  /** The deletion, or `undefined` if the server is gone already. */
  async delete(id: Id, signal: AbortSignal, confirm?: Confirm): Promise<Action | undefined> {
    const request = { method: 'DELETE', path: pathOf(id), reply: actionReply } as const;
    const reply = await this.api.retrying(request, signal, confirm).catch(ignore('not_found'));
    if (reply?.action.status === 'error') throw errorOfAction(reply.action);
    return reply?.action;
  }

  /** The API replaces all labels at once, so they are read first. */
  async setLabels(id: Id, changes: Record<string, string | null>, signal: AbortSignal): Promise<void> {
    checkLabels(splitChanges(changes).set);
    const current = await this.get(id, signal);
    const body = { labels: splitChanges({ ...current?.labels, ...changes }).set };
    const request = { method: 'PUT', path: pathOf(id), body, reply: serverReply } as const;
    const updated = current && (await this.api.retrying(request, signal).catch(ignore('not_found')));
    if (!updated) throw new IaasError('gone', `the Hetzner project has no server ${id}`);
  }
}
