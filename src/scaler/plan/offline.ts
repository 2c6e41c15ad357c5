import type { Plan } from '../../model/plan.js';
import { parseRule, type RuleInput } from '../../model/rule.js';
import { parseSnapshots } from '../../model/snapshot-file.js';
import type { Snapshot } from '../../model/snapshot.js';
import { planPool } from './index.js';

/** One entry of a snapshot file. */
export type SnapshotInput = Omit<Snapshot, 'rule'> & { rule: RuleInput };

/** Checks a snapshot as `plan --snapshot` does, and plans it. Throws, naming the field, if it is bad. */
export function plan(input: SnapshotInput): Plan {
  const [snapshot = input] = parseSnapshots([input], 'the snapshot');
  return planPool({ ...snapshot, rule: parseRule(snapshot.rule, { source: 'the snapshot', path: ['rule'] }) });
}
