import type { Rule } from '../model/rule.js';
import type { RuleBook } from './book.js';

/** What a rule needs to know of its provisioner. */
interface Abilities {
  refusesUsage?: string;
  scale?: unknown;
}

/** Why the rule can't work on this provisioner, with the fix. */
export function unsupportedIn(rule: Rule, name: string, { refusesUsage, scale }: Abilities): string | undefined {
  if (rule.targetUsage && refusesUsage !== undefined)
    return `targetUsage can't work on provisioner ${name}: ${refusesUsage}`;
  if (rule.services?.length && !scale)
    return `services can't work on provisioner ${name}, which sets no replica counts; only swarm, nomad and exec do, so remove services`;
  return undefined;
}

/** A phrase that follows the service's name, if another pool's rule names it too: each would undo the other's count. */
export function claimOn(rules: RuleBook, pool: string, service: string): string | undefined {
  const { provisioner } = rules.lookUp(pool).rule ?? {};
  const rival = rules.pools.find((other) => {
    const { rule } = other === pool ? {} : rules.lookUp(other);
    const sharesCluster = (rule?.provisioner ?? provisioner) === (provisioner ?? rule?.provisioner);
    return rule?.enabled && sharesCluster && rule.services?.some(({ name }) => name === service);
  });
  return rival && `is in the rule of pool ${rival} too; remove it from one of the two`;
}
