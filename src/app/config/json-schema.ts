import { pino } from 'pino';
import { z } from 'zod';
import { IAAS_TYPES } from '../../iaas/registry.js';
import { ruleSchema, templateSchema } from '../../model/rule.js';
import type { PluginContext, PluginFactory } from '../../plugin/plugin.js';
import { PROVISIONER_TYPES } from '../../provision/registry.js';
import { RULE_FLAGS, RULE_SWITCHES } from '../../rules/flags.js';
import { systemClock } from '../../util/clock.js';
import { schemasUsedBy } from '../../util/input/validate.js';
import { configSchema } from './schema.js';

type Json = z.core.JSONSchema.JSONSchema;
type Properties = Record<string, Json>;

const DRAFT = 'http://json-schema.org/draft-07/schema#';
const TEMPLATE_PARSERS: Record<string, () => Promise<{ parseTemplate(template: { iaas: string }): unknown }>> = {
  hetzner: () => import('../../iaas/hetzner/template.js'),
  aws: () => import('../../iaas/aws/template.js'),
  tencent: () => import('../../iaas/tencent/template.js'),
};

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
    override({
      zodSchema: {
        _zod: { def },
      },
      jsonSchema,
    }) {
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

/** The keys of the schemas that a plugin checks its input with. */
function keysCheckedBy(work: () => unknown, variables: boolean): Properties {
  const entries = schemasUsedBy(work).flatMap((schema) => Object.entries(propertiesOf(jsonOf(schema, variables))));
  if (entries.length === 0) throw new Error('a plugin did not check its settings with validate()');
  return Object.fromEntries(entries);
}

async function templateKeys(type: string, variables: boolean): Promise<Properties | undefined> {
  const parser = await TEMPLATE_PARSERS[type]?.();
  return parser && keysCheckedBy(() => parser.parseTemplate({ iaas: type }), variables);
}

/** A map of named sections, each held to its `type`'s keys. The environment may supply any, so none is required. */
async function sectionsOf(
  types: Record<string, () => Promise<PluginFactory<unknown>>>,
  shared: (type: string) => Promise<Properties> | Properties,
): Promise<Json> {
  const context: PluginContext = {
    name: '',
    origin: { source: '', path: [] },
    folder: '.',
    env: {},
    log: pino({ enabled: false }),
    clock: systemClock,
    addSecret: () => undefined,
  };
  const allOf: Json[] = [];
  for (const [type, load] of Object.entries(types)) {
    const create = await load();
    const properties = { type: {}, ...keysCheckedBy(() => create({}, context), true), ...(await shared(type)) };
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
  const { log } = configSchema.shape;
  const json = jsonOf(configSchema.extend({ log: log.partial() }).partial(), true);
  const provisioners = await sectionsOf(PROVISIONER_TYPES, () => ({}));
  const iaas = await sectionsOf(IAAS_TYPES, async (type) => {
    const own = await templateKeys(type, true);
    const properties = own ?? propertiesOf(jsonOf(templateSchema, true));
    delete properties.iaas;
    return { defaults: { type: 'object', properties, additionalProperties: own === undefined } };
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
  for (const type of Object.keys(TEMPLATE_PARSERS)) {
    for (const [key, json] of Object.entries((await templateKeys(type, false)) ?? {}))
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
