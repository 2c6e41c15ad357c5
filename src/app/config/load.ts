import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import convict from 'convict';
import { InputError } from '../../util/errors.js';
import { dataFolder } from '../../util/folders.js';
import { isRecord, parseDocuments } from '../../util/input/documents.js';
import { LIMITS } from '../../util/input/limits.js';
import { requireStorableKeys } from '../../util/input/storable.js';
import { readTextFile } from '../../util/input/text-file.js';
import { fieldName, validate } from '../../util/input/validate.js';
import { configSchema, type Settings } from './schema.js';

export const DEFAULT_CONFIG_FILE = 'poolscale.yaml';

type Env = Record<string, string | undefined>;

export interface Config extends Settings {
  /** The file that it came from, or would have. */
  file: string;
  exists: boolean;
  /** Relative paths in it start here. */
  folder: string;
  /** It names neither `mongodb.url` nor `dataDir`, so each installation gets an embedded database of its own. */
  hasDefaultDatabase: boolean;
}

/** The file to read, and whether it must be there. */
export function locateConfig(flag: string | undefined, env: Env): { file: string; expected: boolean } {
  const named = flag ?? (env.POOLSCALE_CONFIG || undefined);
  return { file: named ?? DEFAULT_CONFIG_FILE, expected: named !== undefined || existsSync(DEFAULT_CONFIG_FILE) };
}

export async function loadConfig(flag: string | undefined, env: Env): Promise<Config> {
  const { file, expected } = locateConfig(flag, env);
  const [written = {}, ...others] = expected ? parseDocuments(await readTextFile(file, LIMITS.config), file) : [];
  if (!isRecord(written) || others.length > 0) {
    throw new InputError(`${file}: must be one YAML map of settings, such as "interval: 10s"`);
  }
  return { ...parseConfig(written, file, env), exists: expected };
}

export function parseConfig(written: Record<string, unknown>, file: string, env: Env): Config {
  // A key with nothing after it, as when its lines are commented out, is as good as absent.
  const present = Object.fromEntries(Object.entries(written).filter(([, value]) => value !== null));
  if ('interval' in present && 'cron' in present)
    throw new InputError(`${file}: interval and cron are both set; keep one`);
  const expanded = expandVariables(present, env, file) as Record<string, unknown>;
  const settings = validate(configSchema, layer(expanded, env), { source: file });
  requireStorableKeys(expanded, { source: file });
  const folder = dirname(resolve(file));
  const dataDir = resolve(folder, settings.dataDir.replace(/^~(?=\/|$)/, homedir()));
  const hasDefaultDatabase = !settings.mongodb.url && !('dataDir' in present) && !env.POOLSCALE_DATA_DIR;
  return { ...settings, dataDir, file, folder, hasDefaultDatabase, exists: true };
}

/** Lays the file over the defaults, and the environment over both. */
function layer(written: Record<string, unknown>, env: Env): Record<string, unknown> {
  const setting = (value: unknown, variable?: string): convict.SchemaObj => ({
    default: value,
    format: '*',
    env: variable,
  });
  const schema = {
    installation: setting(undefined, 'POOLSCALE_INSTALLATION'),
    mongodb: { url: setting(undefined, 'POOLSCALE_MONGODB_URL') },
    dataDir: setting(dataFolder(env), 'POOLSCALE_DATA_DIR'),
    interval: setting('10s'),
    waitNewNode: setting('5m'),
    lockLease: setting('30s'),
    concurrency: setting(10),
    eventRetention: setting('90d'),
    loadRetention: setting('45d'),
    log: { level: setting('info', 'POOLSCALE_LOG_LEVEL'), format: setting('auto', 'POOLSCALE_LOG_FORMAT') },
  };
  // Only these keys go through convict: it would split the dots in a key such as a registry's host name.
  const isLayered = ([key, value]: [string, unknown]): boolean =>
    Object.hasOwn(schema, key) && (['mongodb', 'log'].includes(key) ? isFlatMap(value) : !isRecord(value));
  const entries = Object.entries(written);
  const filled = Object.fromEntries(Object.entries(env).filter(([, value]) => value));
  const layered = convict<object>(schema, { env: filled, args: [] }).load(
    Object.fromEntries(entries.filter(isLayered)),
  );
  return { ...layered.getProperties(), ...Object.fromEntries(entries.filter((entry) => !isLayered(entry))) };
}

/** convict throws on a map where it expects a value, so such a section goes straight to the schema's refusal. */
function isFlatMap(value: unknown): boolean {
  return isRecord(value) && !Object.values(value).some(isRecord);
}

const VARIABLE = /\$(\$?)\{([A-Za-z_]\w*)\}/g;

/** Replaces `${NAME}` in each value, after parsing, so that a variable can't change the file's shape. */
export function expandVariables(
  value: unknown,
  env: Record<string, string | undefined>,
  source: string,
  path: PropertyKey[] = [],
): unknown {
  const expand = (child: unknown, key: PropertyKey): unknown => expandVariables(child, env, source, [...path, key]);
  if (Array.isArray(value)) return value.map(expand);
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, expand(child, key)]));
  if (typeof value !== 'string') return value;
  return value.replace(VARIABLE, (whole, escape: string, name: string) => {
    const replacement = escape ? whole.slice(1) : env[name];
    // `${constructor}` finds a function.
    if (typeof replacement === 'string') return replacement;
    const fix = `set it, or write $\${${name}} to keep the text as it is`;
    throw new InputError(
      `${source}: ${fieldName(path)} reads the environment variable ${name}, which is not set; ${fix}`,
    );
  });
}
