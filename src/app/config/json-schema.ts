import { z } from 'zod';
import { bootLogSchema } from '../../iaas/boot-log.js';
import { IAAS_TYPES } from '../../iaas/registry.js';
import { ruleSchema, templateSchema } from '../../model/rule.js';
import type { Plugin } from '../../plugin/plugin.js';
import { PROVISIONER_TYPES } from '../../provision/registry.js';
import { RULE_FLAGS, RULE_SWITCHES } from '../../rules/flags.js';
import { configSchema } from './schema.js';

type Json = z.core.JSONSchema.JSONSchema;
type Properties = Record<string, Json>;

const DRAFT = 'http://json-schema.org/draft-07/schema#';

/** With `variables`, any text may be written with `${NAME}`. */
function jsonOf(schema: z.ZodType, variables: boolean): Json {
  const widen = (json: Json, other: Json): void => {
    const narrow = { ...json };
    for (const key of Object.keys(json)) delete json[key];
    json.anyOf = [narrow, other];
  };
  const { $schema, ...json } = z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      const { def } = zodSchema._zod;
      // A list that may be written as its only item.
      if (def.type === 'pipe' && def.in._zod.def.type === 'transform' && jsonSchema.type === 'array')
        widen(jsonSchema, jsonSchema.items as Json);
      if (variables && jsonSchema.type === 'string' && (jsonSchema.pattern ?? jsonSchema.format ?? jsonSchema.enum))
        widen(jsonSchema, { type: 'string', pattern: String.raw`\$\{\w+\}` });
    },
  });
  return json;
}

const propertiesOf = (json: Json): Properties => (json.properties ?? {}) as Properties;

const keysOf = (schema: z.ZodType, variables: boolean): Properties => propertiesOf(jsonOf(schema, variables));

/** A map of named sections, each held to its `type`'s keys. The environment may supply any, so none is required. */
async function sectionsOf(
  types: Record<string, () => Promise<{ plugin: Plugin<unknown> }>>,
  shared: (plugin: Plugin<unknown>) => Properties,
): Promise<Json> {
  const allOf: Json[] = [];
  for (const [type, load] of Object.entries(types)) {
    const { plugin } = await load();
    const properties = { type: {}, ...keysOf(plugin.sectionSchema, true), ...shared(plugin) };
    allOf.push({
      if: { properties: { type: { const: type } }, required: ['type'] },
      then: { properties, additionalProperties: false },
    });
  }
  const properties = { type: { enum: Object.keys(types) } };
  return { type: 'object', additionalProperties: { type: 'object', properties, required: ['type'], allOf } };
}

/** For editors. Rules that span several keys are left to `check`. */
export async function configJsonSchema(): Promise<Json> {
  const json = jsonOf(configSchema, true);
  const provisioners = await sectionsOf(PROVISIONER_TYPES, () => ({}));
  const iaas = await sectionsOf(IAAS_TYPES, ({ templateSchema: own }) => {
    const { iaas: _, ...properties } = keysOf(own ?? templateSchema, true);
    return {
      defaults: { type: 'object', properties, additionalProperties: own === undefined },
      bootLog: jsonOf(bootLogSchema, true),
    };
  });
  return { $schema: DRAFT, title: 'poolscale config', ...json, properties: { ...json.properties, provisioners, iaas } };
}

/** One rule or a list. A template names its IaaS and not that one's type, so it may have the keys of any. */
export async function ruleJsonSchema(): Promise<Json> {
  const rule = jsonOf(ruleSchema, false);
  const fields = propertiesOf(rule);
  const meanings = Object.entries(RULE_FLAGS).map(([field, [, meaning]]) => [field, meaning] as const);
  for (const [field, description] of [...meanings, ...Object.entries(RULE_SWITCHES)])
    fields[field] = { ...fields[field], description };
  const template = propertiesOf(fields.templates?.items as Json);
  const common = new Set(Object.keys(template));
  for (const load of Object.values(IAAS_TYPES)) {
    const { templateSchema: own } = (await load()).plugin;
    for (const [key, json] of Object.entries(own ? keysOf(own, false) : {}))
      if (!common.has(key)) template[key] = { anyOf: [...(template[key]?.anyOf ?? []), json] };
  }
  const one = { $ref: '#/definitions/rule' };
  return {
    $schema: DRAFT,
    title: 'poolscale rule',
    definitions: { rule },
    if: { type: 'array' },
    then: { items: one },
    else: one,
  };
}
