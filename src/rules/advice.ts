import type { Rule } from '../model/rule.js';
import type { Problem } from '../util/errors.js';

export interface Surroundings {
  provisioners: string[];
  iaas: string[];
  /** Whether the pool has a machine whose metadata could be copied. */
  hasMachine: boolean;
}

/** What a user should know about a valid rule that they are saving. */
export function warningsFor(rule: Rule, around: Surroundings): string[] {
  return [...unknownNamesIn(rule, around), ...adviceOn(rule, around)].map(({ message }) => message);
}

/** The rule may be saved ahead of the config. Until that has these, its pool is in error. */
export function unknownNamesIn({ provisioner, templates = [] }: Rule, around: Surroundings): Problem[] {
  const problems: Problem[] = [];
  if (provisioner !== undefined && !around.provisioners.includes(provisioner))
    problems.push({ path: ['provisioner'], message: `provisioner ${provisioner} is not in the config yet` });
  for (const iaas of new Set(templates.map((template) => template.iaas))) {
    if (around.iaas.includes(iaas)) continue;
    const path = ['templates', templates.findIndex((template) => template.iaas === iaas), 'iaas'];
    problems.push({ path, message: `iaas ${iaas} is not in the config yet` });
  }
  return problems;
}

/** Where the rule would do less than it seems to. */
export function adviceOn(rule: Rule, { hasMachine }: Surroundings): Problem[] {
  const problems: Problem[] = [];
  if (!rule.templates?.length && !hasMachine) {
    const fix = 'add templates, or run "poolscale machine adopt"';
    problems.push({ path: ['templates'], message: `can't grow: it has no templates and no machine to copy; ${fix}` });
  }
  if (rule.maxContainerCount !== undefined && rule.maxMemoryRatio !== undefined && !rule.targetUsage) {
    const message = 'maxMemoryRatio has no effect, since maxContainerCount wins; remove one of the two';
    problems.push({ path: ['maxMemoryRatio'], message });
  }
  return problems;
}
