import type { HetznerStandIn } from '../support/hetzner/index.js';

/** The names of all in the project that has the installation's label. */
export function madeIn({ servers, catalogue: { ssh_keys, networks, firewalls } }: HetznerStandIn) {
  return Object.entries({ ssh_keys, networks, firewalls, servers }).flatMap(([kind, all]) =>
    all.flatMap(({ name, labels }) => (labels?.['poolscale-installation'] ? `${kind} ${name}` : [])),
  );
}
