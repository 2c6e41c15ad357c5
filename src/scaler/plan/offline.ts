import { isChoice } from '../../model/choice.js';
import type { Plan } from '../../model/plan.js';
import { parseRule, type Rule, type RuleInput } from '../../model/rule.js';
import { parseSnapshots } from '../../model/snapshot-file.js';
import type { Labels, Snapshot } from '../../model/snapshot.js';
import { makesAlike, rentsAlike, withEntry } from '../../model/template.js';
import { planPool } from './index.js';

/** One entry of a snapshot file. */
export type SnapshotInput = Omit<Snapshot, 'rule'> & { rule: RuleInput };

/** Checks a snapshot as `plan --snapshot` does, and plans it. Throws, naming the field, if it is bad. */
export function plan(input: SnapshotInput): Plan {
  const [snapshot = input] = parseSnapshots([input], 'the snapshot');
  return planPool({ ...snapshot, rule: parseRule(snapshot.rule, { source: 'the snapshot', path: ['rule'] }) });
}

/** The snapshot under another rule, whose templates get what is known of those that rent the same. */
export function withRule(snapshot: Omit<Snapshot, 'rule'>, rule: Rule): Snapshot {
  const { catalogue = [], unavailable } = snapshot;
  const indexes = (rule.templates ?? []).map((template, index) => {
    if (isChoice(template)) return undefined;
    const order = [index, ...catalogue.keys()].filter((each) => each < catalogue.length);
    const first = (isLike: typeof makesAlike, like = template): number | undefined =>
      order.find((each) => isLike(like, catalogue[each]?.metadata ?? {}));
    // A type is the same in every zone.
    return first(makesAlike) ?? first(rentsAlike, { ...template, zone: undefined });
  });
  const templates = rule.templates?.map((template, index) => {
    const entry = catalogue[indexes[index] ?? -1];
    if (isChoice(template)) return template;
    return withEntry({ ...entry?.metadata, ...template }, entry);
  });
  const formerIndexes = templates?.map((template, index) =>
    isChoice(template) ? index : (catalogue[indexes[index] ?? -1]?.template ?? indexes[index]),
  );
  const renumbered = unavailable?.flatMap<Labels>(({ template, ...entry }) =>
    template === undefined
      ? entry
      : (formerIndexes ?? []).flatMap((old, index) =>
          String(old) === template ? { ...entry, template: String(index) } : [],
        ),
  );
  const unnumbered = snapshot.catalogue?.map(({ template, ...entry }) => entry);
  return { ...snapshot, rule: { ...rule, templates }, unavailable: renumbered, catalogue: unnumbered };
}
