import type { Completion, CompletionContext, CompletionResult } from '@codemirror/autocomplete';
import { lazy } from '../../../util/collections.js';

/** As much of JSON Schema as completion reads. */
interface Schema {
  type?: string | string[];
  description?: string;
  default?: string | number | boolean;
  enum?: (string | boolean)[];
  properties?: Record<string, Schema>;
  items?: Schema;
  anyOf?: Schema[];
}

/** The values that the config offers, by key. */
export type Names = Record<string, string[]>;

const KEY = /^(\s*(?:-\s+)*)(\w+):/;
const TYPING = /^(\s*(?:-\s+)*)(?:(\w+):\s+(?:\[(?:[\w\s]+,)*\s*)?)?([\w.-]*)$/;

const ruleSchema = lazy(async (): Promise<Schema> => {
  const response = await fetch('rule-schema.json');
  return ((await response.json()) as { definitions: { rule: Schema } }).definitions.rule;
});

/** Offers the keys that may stand at the cursor, or the values of the key before it. */
export async function complete(context: CompletionContext, names: Names): Promise<CompletionResult | null> {
  const { state, pos, explicit } = context;
  const lines = state.sliceDoc(0, pos).split('\n');
  const [, indent, key, word = ''] = TYPING.exec(lines.pop() ?? '') ?? [];
  if (indent === undefined || !(word || explicit)) return null;
  const parents = parentsOf(lines, indent.length);
  const fields = parents.reduce(
    (known, parent) => fieldsOf(known[parent]),
    fieldsOf(await ruleSchema().catch(() => ({}))),
  );
  const taken = parents.length > 0 ? [] : ['pool', ...(state.doc.toString().match(/^\w+(?=:)/gm) ?? [])];
  const hasColon = /^\w*:/.test(state.sliceDoc(pos, state.doc.lineAt(pos).to));
  const options: Completion[] =
    key === undefined
      ? Object.entries(fields)
          .filter(([label]) => !taken.includes(label))
          .map(([label, field]) => ({ label, apply: hasColon ? label : `${label}: `, detail: meaningOf(field) }))
      : valuesOf(fields[key], Object.hasOwn(names, key) ? names[key] : []).map((label) => ({ label }));
  // A value that is complete must not hold up the Enter key.
  if (key !== undefined && options.some(({ label }) => label === word)) return null;
  return { from: pos - word.length, options, validFor: key === undefined ? /^\w*$/ : undefined };
}

/** By indentation, since half a key is not yet YAML. */
function parentsOf(linesAbove: string[], depth: number): string[] {
  const parents: string[] = [];
  for (const line of linesAbove.toReversed()) {
    const [, indent = '', key] = KEY.exec(line) ?? [];
    if (key === undefined || indent.length >= depth) continue;
    parents.unshift(key);
    depth = indent.length;
  }
  return parents;
}

/** The schema, its alternatives and its items. */
function formsOf(schema: Schema | undefined): Schema[] {
  return schema ? [schema, ...[schema.items, ...(schema.anyOf ?? [])].flatMap(formsOf)] : [];
}

function fieldsOf(schema: Schema | undefined): Record<string, Schema> {
  return Object.fromEntries(formsOf(schema).flatMap(({ properties = {} }) => Object.entries(properties)));
}

function valuesOf(field: Schema | undefined, named: string[] = []): string[] {
  const listed = formsOf(field).flatMap((form) => form.enum ?? (form.type === 'boolean' ? [true, false] : []));
  return field ? [...new Set([...named, ...listed.map(String)])] : [];
}

function meaningOf({ description, default: byDefault }: Schema): string {
  return [description, byDefault !== undefined && `default ${byDefault}`].filter(Boolean).join('; ');
}
