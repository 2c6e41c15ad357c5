import { mayBeNode } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels, Reason, Snapshot } from '../../model/snapshot.js';
import { metadataOf, rentsAlike } from '../../model/template.js';
import type { Provisioner } from '../../provision/provisioner.js';
import { describeBackoff, isWaiting } from '../backoff.js';
import { identityOf, onlyTemplate } from './catalogue.js';
import { movesUnderWay } from './in-flight.js';
import type { PoolRecord } from './stored.js';

export interface Restraints {
  holds: NonNullable<Snapshot['holds']>;
  unavailable: Labels[];
  notices: Reason[];
}

/** What the planner may not do at present, for causes that lie outside the pool's nodes. */
export function restraintsOn(
  record: PoolRecord,
  provisioner: Provisioner,
  { unlisted, hasStrangers, templates }: { unlisted: string[]; hasStrangers: boolean; templates: Template[] },
  now: number,
): Restraints {
  const restraints: Restraints = { holds: {}, unavailable: [], notices: [] };
  const { holds } = restraints;
  for (const backoff of Object.values(record.state.backoffs ?? {})) {
    if (backoff.action === 'resume' || !isWaiting(backoff, now)) continue;
    const waiting = describeBackoff(backoff, now);
    if (backoff.scope) {
      const isMeant = (template: Template): boolean =>
        Object.values(identityOf(template) ?? {}).includes(backoff.template) &&
        rentsAlike(template, { ...metadataOf(template), ...backoff.scope });
      const meant = templates.flatMap((template, index) => (isMeant(template) ? [onlyTemplate(templates, index)] : []));
      const entries = backoff.template === undefined ? [backoff.scope] : meant;
      if (entries.length === 0) continue;
      restraints.unavailable.push(...entries);
      const message = `Not renting ${Object.values(backoff.scope).join(' ')}: ${waiting}`;
      restraints.notices.push({ code: 'backing-off', message });
    } else holds[backoff.action] = `Still ${waiting}`;
  }
  const moving = movesUnderWay(record);
  if (moving) holds.rebalance = 'Units are still being moved.';
  if (moving === 'rebalance') holds.remove = 'A rebalance is still moving units.';
  // Its node, if it has one, would be taken for a fixed node that can be counted on.
  const leaving = hasStrangers && record.machines.find((machine) => !mayBeNode(machine) && machine.node === undefined);
  if (leaving) holds.remove = holds.rebalance = `${leaving.name} is on its way out, and may be one of the nodes.`;
  if (!provisioner.move) holds.rebalance = 'This provisioner moves units only in a drain.';
  if (unlisted.length > 0) holds.remove = `The machines of ${unlisted.join(', ')} could not be listed.`;
  return restraints;
}
