import { testFor } from './comparisons.js';
import type { Taint } from './rule.js';
import type { Capacity, Labels, Requirement, Toleration, Unit } from './snapshot.js';

/** The part of a unit that rules nodes in or out, however much room they have. */
export type Constraint = Pick<Unit, 'selector' | 'affinity' | 'tolerations'> & { resourceNames?: string[] };

/** With a driver's name after it, the resource that counts the volumes that a node can attach. */
export const ATTACHABLE = 'attachable-volumes/';

/** A node has none of a resource that it does not list, and no limit on volumes that it does not list. */
export function amountOn({ resources }: Capacity, name: string): number {
  return resources?.[name] ?? (name.startsWith(ATTACHABLE) ? Infinity : 0);
}

export function hasAll(labels: Labels | undefined, wanted: Labels | undefined): boolean {
  for (const key in wanted) if (labels?.[key] !== wanted[key]) return false;
  return true;
}

export function admits(node: Capacity, { selector, affinity, tolerations, resourceNames }: Constraint): boolean {
  if (!hasAll(node.labels, selector)) return false;
  if (resourceNames?.some((name) => !amountOn(node, name))) return false;
  if (affinity?.length && !affinity.some((all) => all.every((each) => meets(node.labels, each)))) return false;
  return !node.taints?.some((taint) => repels(taint, tolerations));
}

/** Why a node does not admit a unit, as a phrase that follows its name. Nothing if it does. */
export function whyRefuses(
  node: Capacity,
  { selector = {}, affinity = [], tolerations, resources = {} }: Unit,
): string | undefined {
  const taint = node.taints?.find((each) => repels(each, tolerations));
  if (taint) return `has the taint ${taint.key}:${taint.effect}`;
  const resource = Object.keys(resources).find((name) => resources[name] && !amountOn(node, name));
  if (resource !== undefined) return `offers no ${resource}`;
  const label = Object.entries(selector).find(([key, value]) => node.labels?.[key] !== value);
  if (label) return `lacks the label ${label.join('=')}`;
  const unmet = affinity.map((all) => all.find((each) => !meets(node.labels, each)));
  return unmet[0] && unmet.every(Boolean) ? `fails the requirement on ${unmet[0].key}` : undefined;
}

function meets(labels: Labels = {}, { key, operator, values = [] }: Requirement): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist' || operator === 'IfSet';
  switch (operator) {
    case 'In':
      return values.includes(value);
    case 'NotIn':
      return !values.includes(value);
    case 'Exists':
      return true;
    case 'DoesNotExist':
      return false;
    case 'Gt':
      return value !== '' && Number(value) > Number(values[0]);
    case 'Lt':
      return value !== '' && Number(value) < Number(values[0]);
    case 'IfSet':
      return passesIfSet(labels, value, values);
  }
}

function passesIfSet(labels: Labels, value: string, [operator = '', operand = '', subject]: string[]): boolean {
  const other = operand.startsWith('${') ? operand.slice(2, -1) : undefined;
  if (other !== undefined && !Object.hasOwn(labels, other)) return true;
  return testFor(operator, other === undefined ? operand : (labels[other] as string))?.(subject ?? value) ?? false;
}

function repels(taint: Taint, tolerations: Toleration[] = []): boolean {
  if (taint.effect === 'PreferNoSchedule') return false;
  const { key, value = '', effect } = taint;
  return !tolerations.some(
    (each) => (each.key ?? key) === key && (each.value ?? value) === value && (each.effect ?? effect) === effect,
  );
}
