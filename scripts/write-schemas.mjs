// The build's last step: writes the JSON Schemas of the config and of rules into dist/schemas.
import { mkdirSync, writeFileSync } from 'node:fs';
import { configJsonSchema, ruleJsonSchema } from '../dist/app/config/json-schema.js';

const folder = new URL('../dist/schemas/', import.meta.url);
mkdirSync(folder, { recursive: true });
for (const [name, schema] of Object.entries({ config: await configJsonSchema(), rule: await ruleJsonSchema() }))
  writeFileSync(new URL(`${name}.json`, folder), `${JSON.stringify(schema, null, 2)}\n`);
