import type { Labels } from './protocol.js';

export interface Image {
  id: number;
  name: string | null;
  type: 'system' | 'snapshot';
  status: 'available' | 'creating';
  architecture: 'x86' | 'arm';
  created: string;
  deprecated: string | null;
  labels: Labels;
}

interface Made {
  id: number;
  name: string;
  labels?: Labels;
}

export interface SshKey extends Made {
  public_key?: string;
  fingerprint?: string;
}

export interface Network extends Made {
  ip_range: string;
  subnets: { type: string; ip_range: string; network_zone: string }[];
}

export interface Firewall extends Made {
  rules?: { direction: string; protocol: string; port?: string; source_ips: string[] }[];
}

const LOCATIONS = ['fsn1', 'nbg1', 'hel1'].map((name, i) => ({ id: i + 1, name, network_zone: 'eu-central' }));

function pricesOf(hourly: number, monthly = hourly * 624) {
  const amount = (net: number) => ({ net: net.toFixed(10), gross: (net * 1.19).toFixed(10) });
  return LOCATIONS.map(({ name }) => ({
    location: name,
    price_hourly: amount(hourly),
    price_monthly: amount(monthly),
  }));
}

export const PRIMARY_IPS = [
  { type: 'ipv4', prices: pricesOf(0.0008, 0.5) },
  { type: 'ipv6', prices: pricesOf(0) },
];

export function serverType(id: number, name: string, cores: number, memory: number, disk: number, hourly: number) {
  return {
    id,
    name,
    cores,
    memory,
    disk,
    architecture: name.startsWith('cax') ? 'arm' : 'x86',
    cpu_type: name.startsWith('ccx') ? 'dedicated' : 'shared',
    prices: pricesOf(hourly),
    locations: LOCATIONS.map((location) => ({
      id: location.id,
      name: location.name,
      available: true,
      recommended: true,
      deprecation: null as { announced: string; unavailable_after: string } | null,
    })),
  };
}

export function image(id: number, fields: Partial<Image>): Image {
  const created = '2026-01-01T00:00:00Z';
  const usual = { status: 'available', architecture: 'x86', created, deprecated: null, labels: {} } as const;
  return { id, name: null, type: fields.name ? 'system' : 'snapshot', ...usual, ...fields };
}

/** What a project holds besides servers, keyed by path. The prices are made up. Tests may change any of it. */
export function newCatalogue() {
  const subnets = ['127.64.0.0/24', '127.64.1.0/24'].map((ip_range) => ({
    type: 'cloud',
    ip_range,
    network_zone: 'eu-central',
  }));
  return {
    locations: structuredClone(LOCATIONS),
    server_types: [
      serverType(1, 'cx22', 2, 4, 40, 0.006),
      serverType(2, 'cx23', 2, 4, 40, 0.0056),
      serverType(3, 'cx32', 4, 8, 80, 0.0113),
      serverType(4, 'cx42', 8, 16, 160, 0.0273),
      serverType(5, 'cax11', 2, 4, 40, 0.0061),
      serverType(22, 'cpx22', 2, 4, 80, 0.0312),
    ],
    images: [
      image(11, { name: 'debian-12' }),
      image(12, { name: 'debian-12', architecture: 'arm' }),
      image(13, { name: 'ubuntu-24.04' }),
      image(14, { name: 'ubuntu-24.04', architecture: 'arm' }),
    ],
    ssh_keys: [{ id: 21, name: 'ops' }] as SshKey[],
    networks: [{ id: 31, name: 'private', ip_range: '127.64.0.0/16', subnets }] as Network[],
    firewalls: [
      { id: 41, name: 'nodes' },
      { id: 42, name: 'web' },
    ] as Firewall[],
    placement_groups: [{ id: 51, name: 'spread', type: 'spread', servers: [] as number[] }],
  };
}

export type Catalogue = ReturnType<typeof newCatalogue>;

export function byIdOrName<Item extends { id: number; name: string | null }>(
  items: Item[],
  reference: string | number,
) {
  return items.find(({ id, name }) => String(id) === String(reference) || name === reference);
}
