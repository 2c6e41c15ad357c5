import type { Rule } from '../model/rule.js';
import { type Node, stateOf, type Unit } from '../model/snapshot.js';
import { groupBy } from '../util/collections.js';
import { formatSize, plural } from '../util/format.js';
import { isPinned, isUnknown } from './plan/fit/usage.js';
import { scalerOf } from './plan/scalers/index.js';
import { few, nameOf } from './plan/wording.js';
import type { Reading } from './read/reading.js';

/** Something in a pool's workload that will keep it from scaling as its rule means. */
export interface Remark {
  /** `service shop` or `node n1`. */
  subject: string;
  /** What follows the subject, with the fix. */
  message: string;
}

const ON_A_FIXED_NODE = 'run it on a node that poolscale does not rent';

/** What will keep nodes, or can't be sized. A node that is not rented is kept anyway, unless it is `toBeAdopted`. */
export function audit(
  { record: { rule }, snapshot, nodes: merged = [] }: Reading,
  { toBeAdopted = false } = {},
): Remark[] {
  const nodes = (snapshot?.nodes ?? merged.map(({ node }) => node)).filter((node) => stateOf(node) === 'ready');
  const rented = new Set(nodes.filter((node) => toBeAdopted || node.metadata?.iaas));
  const troubles = nodes.flatMap((node) =>
    (node.units ?? []).flatMap((unit) => {
      const found = unit.daemon
        ? []
        : [rented.has(node) && (pinOf(unit) ?? spreadOf(unit)), rule && sizingOf(unit, rule)];
      return found.flatMap((trouble) => (trouble ? { node, service: unit.app ?? nameOf(unit), ...trouble } : []));
    }),
  );
  // One remark for each service and kind of trouble, though each replica may have a volume of its own name.
  const ofServices = Array.from(
    groupBy(troubles, ({ service, fix }) => JSON.stringify([service, fix])).values(),
    (alike) => {
      const [{ service, fact, fix }] = alike as [(typeof troubles)[number]];
      const hosts = [...new Set(alike.map(({ node }) => node))];
      return {
        subject: `service ${service}`,
        message: `${fact} (on ${plural(hosts.length, 'node')}: ${few(hosts, nameOf)}); ${fix}`,
      };
    },
  );
  return [...ofServices, ...[...rented].flatMap((node) => keeperOf(node) ?? [])];
}

interface Trouble {
  fact: string;
  fix: string;
}

function pinOf(unit: Unit): Trouble | undefined {
  if (!isPinned(unit)) return undefined;
  const fact = `${unit.pinnedBecause ?? (unit.localData ? 'has local data' : 'is pinned')}, so its node is never removed`;
  if (unit.unpinnedBy) return { fact, fix: `if that is no loss, set ${unit.unpinnedBy}: true in the rule` };
  return unit.localData
    ? { fact, fix: `mark it poolscale.disposable=true if the data may be lost, or ${ON_A_FIXED_NODE}` }
    : { fact, fix: `change that if it is not meant, or ${ON_A_FIXED_NODE}` };
}

function spreadOf({ spread }: Unit): Trouble | undefined {
  if (!spread?.some(({ by, honorsTaints }) => by === undefined && !honorsTaints)) return undefined;
  return {
    fact: 'has a spread over hosts that counts a node which is being drained, so it may keep every node',
    fix: 'give the spread nodeTaintsPolicy: Honor',
  };
}

function sizingOf(unit: Unit, rule: Rule): Trouble | undefined {
  const { targetUsage, defaultUnitMemory } = rule;
  if (isUnknown(unit, rule))
    return {
      fact: 'is neither measured nor reserves anything, so its node stays',
      fix: 'let it be measured, or give it reservations',
    };
  if (targetUsage || unit.memory || !scalerOf(rule)?.goesBy.includes('memory')) return undefined;
  const fix = 'reserve its memory, or scale by targetUsage where the cluster allows it';
  return defaultUnitMemory === undefined
    ? { fact: 'reserves no memory, so its node is never removed', fix: `set defaultUnitMemory, ${fix}` }
    : { fact: `reserves no memory, so it counts as ${formatSize(defaultUnitMemory)} whatever it uses`, fix };
}

function keeperOf({ id, name = id, keep, localData, units }: Node): Remark | undefined {
  const subject = `node ${name}`;
  if (keep !== undefined) return { subject, message: `${keep}, so it is not removed; lift that if it should be` };
  if (!localData || units?.some((unit) => unit.localData)) return undefined;
  return {
    subject,
    message: 'holds data that no unit is using, so it is never removed; delete the data once it is not needed',
  };
}
