import { testFor } from '../../model/comparisons.js';
import type { Requirement } from '../../model/snapshot.js';
import { isAlwaysSet, keyOf, valueOf } from './labels.js';
import type { Constraint, NomadNode } from './state.js';

export type NodeTest = (node: NomadNode) => boolean;

const SYNONYMS = new Map([
  ['==', '='],
  ['is', '='],
  ['not', '!='],
]);

export function operatorOf({ Operand }: Constraint): string {
  return SYNONYMS.get(Operand) ?? Operand;
}

export function isVariable(target: string): boolean {
  return target.startsWith('${');
}

export function wordsOf({ LTarget, Operand, RTarget }: Constraint): string {
  return `${LTarget} ${Operand} ${RTarget}`.trim();
}

/** False where its value is a pattern or a version that poolscale can't read, or its operator is a new one. */
export function isUnderstood(constraint: Constraint): boolean {
  const { Operand, RTarget } = constraint;
  if (Operand === 'is_set' || Operand === 'is_not_set') return true;
  return testFor(operatorOf(constraint), isVariable(RTarget) ? '0' : RTarget) !== undefined;
}

/** What Nomad makes of a constraint on one node. */
export function nodeTestOf(constraint: Constraint): NodeTest {
  const operator = operatorOf(constraint);
  const [leftOn, rightOn] = [resolver(constraint.LTarget), resolver(constraint.RTarget)];
  return (node) => {
    const [left, right] = [leftOn(node), rightOn(node)];
    if (operator === 'is_set') return left !== undefined;
    if (operator === 'is_not_set') return left === undefined;
    if (operator === '!=') return (left ?? '') !== (right ?? '');
    return left !== undefined && right !== undefined && (testFor(operator, right)?.(left) ?? false);
  };
}

function resolver(target: string): (node: NomadNode) => string | undefined {
  if (!isVariable(target)) return () => target;
  const key = keyOf(target);
  return (node) => (key === undefined ? undefined : valueOf(node, key));
}

/** The requirement on one label that says the same, if there is one. */
export function exactly(constraint: Constraint): Requirement | undefined {
  const { LTarget, RTarget } = constraint;
  const operator = operatorOf(constraint);
  if (operator === '=' || operator === '!=') {
    const [variable, value] = isVariable(LTarget) ? [LTarget, RTarget] : [RTarget, LTarget];
    const key = keyOf(variable);
    if (key === undefined || value === '' || isVariable(value)) return undefined;
    return { key, operator: operator === '=' ? 'In' : 'NotIn', values: [value] };
  }
  const key = keyOf(LTarget);
  if (key === undefined || isAlwaysSet(key)) return undefined;
  if (operator === 'is_set') return { key, operator: 'Exists' };
  return operator === 'is_not_set' ? { key, operator: 'DoesNotExist' } : undefined;
}

/** The requirement that fails a node whose labels are known to fail the constraint. Nothing if no label decides it. */
export function ifKnown(constraint: Constraint): Requirement | undefined {
  const { LTarget, RTarget } = constraint;
  const operator = operatorOf(constraint);
  const [left, right] = [keyOf(LTarget), keyOf(RTarget)];
  const key = left ?? right;
  if (key === undefined || operator === 'is_set' || operator === 'is_not_set') return undefined;
  const operand = right === undefined ? RTarget : `\${${right}}`;
  return { key, operator: 'IfSet', values: [operator, operand, ...(left === undefined ? [LTarget] : [])] };
}
