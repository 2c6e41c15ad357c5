import { z } from 'zod';
import type { Template } from '../model/rule.js';
import type { Labels } from '../model/snapshot.js';
import { IaasError } from '../plugin/errors.js';
import { defined } from '../util/collections.js';
import { InputError } from '../util/errors.js';
import { validate } from '../util/input/validate.js';

/** Checks a template against a driver's own schema. A fault is a `fatal` error that names the key. */
export function checkTemplate<Schema extends z.ZodType>(schema: Schema, template: Template): z.output<Schema> {
  try {
    return validate(schema, template, { path: ['template'] });
  } catch (error) {
    throw error instanceof InputError ? new IaasError('fatal', error.message) : error;
  }
}

export function templateFault(key: string, problem: string): IaasError {
  return new IaasError('fatal', `template.${key} ${problem}`);
}

/** A list, which may be written as its only item. */
export function oneOrMany<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.preprocess((value): unknown => (Array.isArray(value) ? value : [value]), z.array(item));
}

export function hasLabels(own: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => own[key] === value);
}

/** The labels that a change sets, and the keys that it takes off. */
export function splitChanges(changes: Record<string, string | null>): { set: Labels; removed: string[] } {
  const set = Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== null)) as Labels;
  return { set, removed: Object.keys(changes).filter((key) => changes[key] === null) };
}

export function theOnly<T>(values: T[]): T | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}

/** Kubernetes' usual labels, as far as they are sure of a machine that may have any of these types. */
export function usualLabels(
  types: string[],
  architectures: (string | undefined)[],
  zone?: string,
  region?: string,
): Labels {
  return defined({
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': theOnly(architectures),
    'node.kubernetes.io/instance-type': theOnly(types),
    'topology.kubernetes.io/region': region,
    'topology.kubernetes.io/zone': zone,
  }) as Labels;
}
