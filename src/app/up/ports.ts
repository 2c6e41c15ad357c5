import type { FirewallRule } from '../../iaas/hetzner/resources.js';
import { InputError } from '../../util/errors.js';

const MOST_RULES = 50;

/** The firewall's rules for SSH and a list such as `80,443,5000-5010/udp`. */
export function rulesFor(ports: string): FirewallRule[] {
  const named = ports === 'none' ? [] : ports.split(/[\s,]+/).filter(Boolean);
  const rules = new Map(['22', ...named].map(ruleFor).map((rule) => [portOf(rule), rule]));
  if (rules.size > MOST_RULES)
    throw new InputError(`--ports names over ${MOST_RULES - 1}; use ranges such as 8000-8100`);
  return [...rules.values()];
}

function ruleFor(text: string): FirewallRule {
  const [, first, last = first, protocol = 'tcp'] = /^([1-9]\d*)(?:-([1-9]\d*))?(?:\/(tcp|udp))?$/.exec(text) ?? [];
  if (!(Number(first) <= Number(last) && Number(last) <= 65_535))
    throw new InputError(`--ports must be a list such as 80,443,5000-5010/udp, or none (got ${JSON.stringify(text)})`);
  return {
    direction: 'in',
    protocol,
    port: first === last ? first : `${first}-${last}`,
    source_ips: ['0.0.0.0/0', '::/0'],
  };
}

const portOf = ({ port, protocol }: FirewallRule): string => (port ? `${port}/${protocol}` : protocol);

/** What the rules let in, in a fixed order. */
export function openedBy(rules: FirewallRule[]): string {
  const ports = rules.filter(({ direction }) => direction === 'in').map(portOf);
  return ports.sort((a, b) => a.localeCompare(b, 'en', { numeric: true })).join(', ');
}
