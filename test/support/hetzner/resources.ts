// What a client may make besides servers: networks, firewalls and SSH keys.
import { createHash } from 'node:crypto';
import { BlockList } from 'node:net';
import ssh2 from 'ssh2';
import { z } from 'zod';
import type { Firewall, Network, SshKey } from './catalogue.js';
import type { Project } from './project.js';
import { invalid, labels, parseBody, Refusal, type Reply } from './protocol.js';

const RESOURCES = ['networks', 'firewalls', 'ssh_keys'] as const;
export type Resource = (typeof RESOURCES)[number];
export const isResource = (key: string): key is Resource => RESOURCES.includes(key as Resource);

const bitsOf = (range: string) => Number(range.split('/')[1]);

function isWithin(inner: string, outer: string) {
  const list = new BlockList();
  list.addSubnet(outer.split('/')[0], bitsOf(outer));
  return bitsOf(inner) >= bitsOf(outer) && list.check(inner.split('/')[0]);
}

const common = { name: z.string().min(1).max(128), labels: labels.default({}) };
const isPrivate = (range: string) =>
  ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'].some((one) => isWithin(range, one));
const subnet = z.strictObject({ type: z.enum(['cloud', 'server']), ip_range: z.cidrv4(), network_zone: z.string() });
const networkBody = z.strictObject({
  ...common,
  ip_range: z
    .cidrv4({ abort: true })
    .refine((range) => isPrivate(range) && bitsOf(range) <= 24, 'must be private, and a /24 or more'),
  subnets: z.array(subnet).default([]),
});

const isPortRange = (text: string) => {
  const [from, to = from] = text.split('-').map(Number);
  return /^\d+(-\d+)?$/.test(text) && from >= 1 && from <= to && to <= 65_535;
};
const rule = z
  .strictObject({
    description: z.string().max(255).nullish(),
    direction: z.literal('in'),
    protocol: z.enum(['tcp', 'udp', 'icmp', 'esp', 'gre']),
    port: z.string().refine(isPortRange).optional(),
    source_ips: z
      .array(z.union([z.cidrv4(), z.cidrv6()]))
      .min(1)
      .max(100),
  })
  .refine(
    ({ protocol, port }) => ['tcp', 'udp'].includes(protocol) === (port !== undefined),
    'only tcp and udp have a port',
  );
const rules = z.array(rule).max(50);

const taken = (name: string) => new Refusal('uniqueness_error', `${name} is already used`, { fields: [{ name }] });

function newNetwork({ catalogue }: Project, body: unknown): Omit<Network, 'id'> {
  const network = parseBody(networkBody, body);
  for (const { ip_range, network_zone } of network.subnets) {
    if (!isWithin(ip_range, network.ip_range)) throw invalid('subnets', 'is not within ip_range');
    if (!catalogue.locations.some((one) => one.network_zone === network_zone)) throw invalid('subnets', 'unknown zone');
  }
  return network;
}

function newFirewall(_: Project, body: unknown): Omit<Firewall, 'id'> {
  return parseBody(z.strictObject({ ...common, rules: rules.default([]) }), body);
}

function newSshKey({ catalogue }: Project, body: unknown): Omit<SshKey, 'id'> {
  const input = parseBody(z.strictObject({ ...common, public_key: z.string() }), body);
  const key = ssh2.utils.parseKey(input.public_key);
  if (key instanceof Error || key.isPrivateKey()) throw invalid('public_key', 'is no public key');
  const fingerprint = createHash('md5').update(key.getPublicSSH()).digest('hex').match(/../g)!.join(':');
  if (catalogue.ssh_keys.some((other) => other.fingerprint === fingerprint)) throw taken('public_key');
  return { ...input, fingerprint };
}

const behind = ({ servers }: Project, firewall: number) => servers.filter((one) => one.firewalls.includes(firewall));

export function resourcesJson(project: Project, key: Resource) {
  const usersOf = (id: number) =>
    ({
      networks: {
        servers: project.servers.filter(({ networks }) => networks.some((one) => one.id === id)).map((one) => one.id),
        load_balancers: [],
        protection: { delete: false },
      },
      firewalls: {
        rules: [],
        applied_to: behind(project, id).map((one) => ({ type: 'server', server: { id: one.id } })),
      },
      ssh_keys: { public_key: '' },
    })[key];
  return project.catalogue[key].map((item) => ({ labels: {}, ...usersOf(item.id), ...item }));
}

export function createResource(project: Project, key: Resource, body: unknown): Reply {
  const fields = { networks: newNetwork, firewalls: newFirewall, ssh_keys: newSshKey }[key](project, body);
  const items: { id: number; name: string }[] = project.catalogue[key];
  if (items.some(({ name }) => name === fields.name)) throw taken('name');
  items.push({ id: ++project.lastOtherId, ...fields });
  const made = { [key.slice(0, -1)]: resourcesJson(project, key).at(-1) };
  return { status: 201, body: key === 'firewalls' ? { ...made, actions: [] } : made };
}

export function updateResource(project: Project, key: Resource, item: { id: number }, body: unknown): Reply {
  const input = parseBody(z.strictObject({ name: common.name.optional(), labels: labels.optional() }), body);
  if (project.catalogue[key].some(({ id, name }) => name === input.name && id !== item.id)) throw taken('name');
  Object.assign(item, input);
  return { status: 200, body: { [key.slice(0, -1)]: resourcesJson(project, key).find(({ id }) => id === item.id) } };
}

/** A firewall that is in use stays. A network does not: its servers lose it. */
export function deleteResource(project: Project, key: Resource, id: number): Reply {
  if (key === 'firewalls' && behind(project, id).length > 0) throw new Refusal('resource_in_use');
  if (key === 'networks')
    for (const server of project.servers) server.networks = server.networks.filter((one) => one.id !== id);
  const items: { id: number }[] = project.catalogue[key];
  items.splice(
    items.findIndex((item) => item.id === id),
    1,
  );
  return { status: 204, body: '' };
}

export function setRules(project: Project, firewall: Firewall, body: unknown): Reply {
  const input = parseBody(z.strictObject({ rules }), body);
  const { action } = project.startAction('set_firewall_rules', firewall, () => Object.assign(firewall, input));
  return { status: 201, body: { actions: [action] } };
}
