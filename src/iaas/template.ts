import { z } from 'zod';
import type { Template } from '../model/rule.js';
import type { Labels } from '../model/snapshot.js';
import { IaasError } from '../plugin/errors.js';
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

/** The keys of a cloud with a spot market. `prefer` is narrowed to one market before a driver gets the template. */
export const spotField = z
  .union([z.boolean(), z.literal('prefer')], { error: 'must be true, false or prefer' })
  .default(false);

export function imagesForArch<Image extends z.ZodType>(
  image: Image,
): z.ZodOptional<z.ZodObject<Record<'amd64' | 'arm64', z.ZodOptional<Image>>, z.core.$strict>> {
  return z.strictObject({ amd64: image.optional(), arm64: image.optional() }).optional();
}

/** False only where `imagesForArch` is all that the template has, and lacks this architecture. */
export function hasImageFor(
  template: { image?: string; launchTemplate?: string; imagesForArch?: Partial<Record<string, string>> },
  arch: string | undefined,
): boolean {
  const { image, launchTemplate, imagesForArch: images } = template;
  return !images || arch === undefined || (image ?? launchTemplate ?? images[arch]) !== undefined;
}

export function hasLabels(own: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => own[key] === value);
}

/** The labels that a change sets, and the keys that it takes off. */
export function splitChanges(changes: Record<string, string | null>): { set: Labels; removed: string[] } {
  const set = Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== null)) as Labels;
  return { set, removed: Object.keys(changes).filter((key) => changes[key] === null) };
}
