import { z } from 'zod';
import { byIdOrName } from './catalogue.js';
import type { Project, StandInServer } from './project.js';
import { invalid, labels, parseBody, Refusal, type Reply } from './protocol.js';

export const ROOT_PASSWORD = 'stand-in-root-password';

const createBody = z.strictObject({
  name: z.hostname(),
  server_type: z.string(),
  image: z.string(),
  location: z.string().default('fsn1'),
  user_data: z
    .string()
    .refine((text) => Buffer.byteLength(text) <= 32_768, 'too long')
    .optional(),
  labels: labels.default({}),
  ssh_keys: z.array(z.union([z.string(), z.int()])).default([]),
  networks: z.array(z.int()).default([]),
  firewalls: z.array(z.strictObject({ firewall: z.int() })).default([]),
  placement_group: z.int().optional(),
  public_net: z
    .strictObject({ enable_ipv4: z.boolean().default(true), enable_ipv6: z.boolean().default(true) })
    .prefault({}),
  start_after_create: z.boolean().default(true),
});

function need<Item extends { id: number; name: string | null }>(field: string, items: Item[], value: string | number) {
  const item = byIdOrName(items, value);
  if (!item) throw invalid(field, `${field} not found`);
  return item;
}

export function serverJson({ catalogue }: Project, server: StandInServer) {
  return {
    id: server.id,
    name: server.name,
    status: server.status,
    created: server.created,
    public_net: {
      ipv4: server.ipv4 && server.publicIp ? { ip: server.publicIp, blocked: false } : null,
      // The first host of this network is the loopback address.
      ipv6: server.ipv6 ? { ip: '::/64', blocked: false } : null,
      floating_ips: [],
      firewalls: server.firewalls.map((id) => ({ id, status: 'applied' })),
    },
    private_net: server.networks.map(({ id }) => ({ network: id, ip: server.privateIp, alias_ips: [] })),
    server_type: byIdOrName(catalogue.server_types, server.type) ?? { id: 0, name: server.type },
    location: byIdOrName(catalogue.locations, server.location),
    image: byIdOrName(catalogue.images, server.imageId) ?? null,
    labels: server.labels,
    locked: false,
    protection: { delete: server.protected, rebuild: server.protected },
  };
}

function admit(project: Project, input: z.output<typeof createBody>): StandInServer {
  const { catalogue, servers, settings } = project;
  const type = need('server_type', catalogue.server_types, input.server_type);
  const location = need('location', catalogue.locations, input.location).name;
  const images = catalogue.images.filter((one) => one.architecture === type.architecture && one.status === 'available');
  const fields = {
    imageId: need('image', images, input.image).id,
    sshKeys: input.ssh_keys.map((key) => need('ssh_keys', catalogue.ssh_keys, key).id),
    firewalls: input.firewalls.map(({ firewall }) => need('firewalls', catalogue.firewalls, firewall).id),
    ipv4: input.public_net.enable_ipv4,
    ipv6: input.public_net.enable_ipv6,
  };
  for (const id of input.networks) {
    const { subnets } = need('networks', catalogue.networks, id);
    const zone = byIdOrName(catalogue.locations, location)?.network_zone;
    if (!subnets.some(({ network_zone }) => network_zone === zone)) throw new Refusal('no_subnet_available');
  }
  if (!fields.ipv4 && !fields.ipv6 && input.networks.length === 0 && input.start_after_create) {
    throw invalid('public_net', 'a server without a network cannot start');
  }
  const group = input.placement_group
    ? need('placement_group', catalogue.placement_groups, input.placement_group)
    : null;

  // The order of these refusals is not documented, so the name, which tells a client most, comes last.
  if (servers.length >= settings.serverLimit) {
    throw new Refusal('resource_limit_exceeded', 'server limit reached', { limits: [{ name: 'project_limit' }] });
  }
  const dedicated = [type, ...servers.map((server) => byIdOrName(catalogue.server_types, server.type))].filter(
    (one) => one?.cpu_type === 'dedicated',
  );
  if (type.cpu_type === 'dedicated' && dedicated.reduce((n, one) => n + one!.cores, 0) > settings.dedicatedCoreLimit) {
    const limits = [{ name: 'dedicated_core_limit' }];
    throw new Refusal('resource_limit_exceeded', 'dedicated core limit exceeded', { limits });
  }
  if (project.soldOut.has(`${type.name}/${location}`) || !byIdOrName(type.locations, location)?.available) {
    throw new Refusal('resource_unavailable');
  }
  if (group && group.servers.length >= 10) throw new Refusal('placement_group_member_limit_reached');
  if (servers.some(({ name }) => name === input.name)) {
    throw new Refusal('uniqueness_error', 'server name is already used', { fields: [{ name: 'name' }] });
  }
  const server = project.addServer({
    ...fields,
    name: input.name,
    status: 'initializing',
    type: type.name,
    location,
    labels: input.labels,
    userData: input.user_data,
    listed: !settings.lagLists,
  });
  group?.servers.push(server.id);
  return server;
}

function advance(server: StandInServer, status: string) {
  if (server.status !== 'deleting') server.status = status;
}

export function createServer(project: Project, body: unknown): Reply {
  const input = parseBody(createBody, body);
  const server = admit(project, input);
  const build = project.startAction('create_server', server, async () => {
    if (server.status !== 'deleting') await project.boot(server);
    advance(server, 'off');
  });
  const follow = (command: string, effect: () => unknown) =>
    project.startAction(command, server, effect, build.succeeded).action;
  const next = input.networks.map((id) => follow('attach_to_network', () => server.networks.push({ id })));
  if (input.start_after_create) next.push(follow('start_server', () => advance(server, 'running')));
  return {
    status: 201,
    body: {
      server: serverJson(project, server),
      action: build.action,
      next_actions: next,
      root_password: server.sshKeys.length === 0 ? ROOT_PASSWORD : null,
    },
  };
}

export function updateServer(project: Project, server: StandInServer, body: unknown): Reply {
  Object.assign(server, parseBody(z.strictObject({ name: z.hostname().optional(), labels: labels.optional() }), body));
  return { status: 200, body: { server: serverJson(project, server) } };
}

export function deleteServer(project: Project, server: StandInServer): Reply {
  if (server.protected) throw new Refusal('protected', 'server is delete protected');
  server.status = 'deleting';
  const { action } = project.startAction('delete_server', server, () => project.deleteServer(server));
  return { status: 200, body: { action } };
}

export function actionsOf(project: Project, server: StandInServer) {
  return project.actions.filter(({ resources }) => resources[0].type === 'server' && resources[0].id === server.id);
}

function attach(project: Project, server: StandInServer, body: unknown) {
  const input = parseBody(z.strictObject({ network: z.int(), ip_range: z.cidrv4().optional() }), body);
  const { id, subnets } = need('network', project.catalogue.networks, input.network);
  if (server.networks.some((network) => network.id === id)) throw new Refusal('server_already_attached');
  if (input.ip_range && !subnets.some(({ ip_range }) => ip_range === input.ip_range)) {
    throw new Refusal('no_subnet_available');
  }
  return project.startAction('attach_to_network', server, () => server.networks.push({ id, range: input.ip_range }));
}

function powerOn(project: Project, server: StandInServer) {
  if (!server.ipv4 && !server.ipv6 && server.networks.length === 0) throw invalid('server', 'has no network');
  return project.startAction('start_server', server, () => advance(server, 'running'));
}

export function actOnServer(project: Project, server: StandInServer, verb: string, body: unknown): Reply {
  if (actionsOf(project, server).some(({ status }) => status === 'running')) throw new Refusal('locked');
  const verbs = new Map([
    ['attach_to_network', () => attach(project, server, body)],
    ['poweron', () => powerOn(project, server)],
    ['poweroff', () => project.startAction('stop_server', server, () => advance(server, 'off'))],
  ]);
  const started = verbs.get(verb)?.();
  if (!started) throw new Refusal('not_found');
  return { status: 201, body: { action: started.action } };
}
