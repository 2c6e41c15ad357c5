import type { Rule } from '../model/rule.js';

export interface Surroundings {
  provisioners: string[];
  iaas: string[];
  /** Whether the pool has a machine whose metadata could be copied. */
  hasMachine: boolean;
}

/** What a user should know about a valid rule that they are saving. */
export function warningsFor(rule: Rule, around: Surroundings): string[] {
  const warnings: string[] = [];
  if (rule.provisioner !== undefined && !around.provisioners.includes(rule.provisioner)) {
    warnings.push(`provisioner ${rule.provisioner} is not in the config yet`);
  }
  for (const iaas of new Set(rule.templates?.map((template) => template.iaas))) {
    if (!around.iaas.includes(iaas)) warnings.push(`iaas ${iaas} is not in the config yet`);
  }
  if (!rule.templates?.length && !around.hasMachine) {
    warnings.push(
      `can't grow: it has no templates and no machine to copy; add templates, or run "poolscale machine adopt"`,
    );
  }
  return warnings;
}
