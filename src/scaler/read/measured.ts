import { toKnownMachine } from '../../model/observation.js';
import { goesByUse, RULE_DEFAULTS } from '../../model/rule.js';
import { type Snapshot, stateOf, type Unit } from '../../model/snapshot.js';
import { mayBeNode } from '../../model/machine.js';
import { parseDuration } from '../../util/input/quantities.js';
import type { Uses } from '../context.js';
import { isUnknown } from '../plan/fit/usage.js';
import { reason } from '../plan/wording.js';
import type { PoolUse } from '../usage/sampler.js';
import type { PoolView } from './nodes.js';
import type { ReadOptions } from './reading.js';
import type { PoolRecord } from './stored.js';

const MOST_PROBLEMS = 3;

/** What the pool's units use, where its rule goes by that or the reader `measuresAll`. */
export async function readUse(
  { sampler }: Uses<'sampler'>,
  { pool, rule, machines }: PoolRecord,
  { provisioner, nodes }: PoolView,
  { isPreview = false, measuresAll }: ReadOptions,
): Promise<PoolUse | undefined> {
  const isNeeded = rule?.enabled && goesByUse(rule);
  if (!isNeeded && !measuresAll) return undefined;
  const windowMs = (rule?.usageWindow ?? parseDuration(RULE_DEFAULTS.usageWindow) ?? 0) * 1000;
  const subject = { pool, provisioner, nodes, machines: machines.filter(mayBeNode).map(toKnownMachine), windowMs };
  const use = await sampler.read(subject, { isPreview });
  return isNeeded ? use : { ...use, problems: [] };
}

/** The snapshot with each unit's high-water mark. */
export function withUse(snapshot: Snapshot, use: PoolUse | undefined): Snapshot {
  if (!use) return snapshot;
  const { rule } = snapshot;
  const measured = ({ used, ...unit }: Unit): Unit => {
    const peak = use.units.get(unit.id)?.peak;
    return peak ? { ...unit, used: peak } : unit;
  };
  const nodes = snapshot.nodes.map((node) => (node.units ? { ...node, units: node.units.map(measured) } : node));
  const problems = use.problems.slice(0, MOST_PROBLEMS).map((problem) => reason('not-measured', problem));
  if (problems.length === 0) return { ...snapshot, nodes };
  // A small reservation would stand in for the use, and make a hot pool look idle.
  const isGuessed = (unit: Unit): boolean => !unit.used && !isUnknown(unit, rule);
  const isBlind = rule.targetUsage && nodes.some((node) => stateOf(node) === 'ready' && node.units?.some(isGuessed));
  const holds = isBlind ? { remove: 'Some use could not be measured.', ...snapshot.holds } : snapshot.holds;
  return { ...snapshot, nodes, holds, notices: [...(snapshot.notices ?? []), ...problems] };
}
