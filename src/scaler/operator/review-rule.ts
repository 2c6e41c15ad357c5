import { isLiving } from '../../model/machine.js';
import { DEFAULT_POOL, type Rule } from '../../model/rule.js';
import { adviceOn, unknownNamesIn } from '../../rules/advice.js';
import { unsupportedIn } from '../../rules/conflicts.js';
import { FieldError, messageOf, type Problem } from '../../util/errors.js';
import { provisionerNamed, type Uses } from '../context.js';

export interface Review {
  /** Each keeps the rule from working with this config. */
  faults: Problem[];
  advice: Problem[];
}

/** Gives the function that tells what can be told of a valid rule without asking a cloud or a cluster. */
export async function reviewerOf(
  context: Uses<'ledger' | 'provisioners' | 'clouds'>,
): Promise<(pool: string, rule: Rule) => Review> {
  const withMachines = new Set((await context.ledger.list()).filter(isLiving).map((machine) => machine.pool));
  const known = { provisioners: [...context.provisioners.keys()], iaas: [...context.clouds.keys()] };
  return (pool, rule) => {
    const around = { ...known, hasMachine: pool === DEFAULT_POOL ? withMachines.size > 0 : withMachines.has(pool) };
    const unknown = unknownNamesIn(rule, around);
    return { faults: unknown.length > 0 ? unknown : provisionerFaults(context, rule), advice: adviceOn(rule, around) };
  };
}

function provisionerFaults(context: Uses<'provisioners'>, rule: Rule): Problem[] {
  try {
    const { name, provisioner } = provisionerNamed(context, rule.provisioner);
    const message = rule.enabled ? unsupportedIn(rule, name, provisioner) : undefined;
    return message === undefined
      ? []
      : [{ path: [message.startsWith('services') ? 'services' : 'targetUsage'], message }];
  } catch (error) {
    return [{ path: ['provisioner'], message: messageOf(error) }];
  }
}

export function requireReachableMinimums({ schedules = [], minNodes, maxNodes }: Rule): void {
  const highest = Math.max(maxNodes, ...schedules.map((schedule) => schedule.maxNodes ?? 0));
  for (const [index, schedule] of schedules.entries()) {
    const fault = (field: 'minNodes' | 'maxNodes', problem: string): FieldError => {
      const message = `schedules[${index}].${field} is ${schedule[field]}, ${problem}`;
      return new FieldError([{ path: ['schedules', index, field], message }]);
    };
    if (schedule.minNodes === undefined && (schedule.maxNodes ?? Infinity) < minNodes)
      throw fault('maxNodes', `below minNodes ${minNodes}; give the schedule its own minNodes`);
    if ((schedule.minNodes ?? 0) > highest)
      throw fault('minNodes', `above maxNodes ${maxNodes}; lower it or raise maxNodes`);
  }
}
