import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { InputError } from '../../util/errors.js';
import { dataFolder, type Env } from '../../util/folders.js';
import { isRecord, parseDocuments } from '../../util/input/documents.js';
import { LIMITS } from '../../util/input/limits.js';
import { requireStorableKeys } from '../../util/input/storable.js';
import { readTextFile } from '../../util/input/text-file.js';
import { fieldName, validate } from '../../util/input/validate.js';
import { requireOwnHost } from '../up/state.js';
import { configSchema, type Settings } from './schema.js';

export const DEFAULT_CONFIG_FILE = 'poolscale.yaml';

export interface Config extends Settings {
  dataDir: string;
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
  requireOwnHost(file);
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
  const settings = validate(configSchema, withEnvironment(expanded, env), { source: file });
  requireStorableKeys(expanded, { source: file });
  const folder = dirname(resolve(file));
  const dataDir = resolve(folder, (settings.dataDir ?? dataFolder(env)).replace(/^~(?=\/|$)/, homedir()));
  const hasDefaultDatabase = !settings.mongodb.url && !settings.dataDir;
  return { ...settings, dataDir, file, folder, hasDefaultDatabase, exists: true };
}

function withEnvironment(written: Record<string, unknown>, env: Env): unknown {
  const mongodb = overlay(written.mongodb, { url: env.POOLSCALE_MONGODB_URL });
  const log = overlay(written.log, { level: env.POOLSCALE_LOG_LEVEL, format: env.POOLSCALE_LOG_FORMAT });
  const top = { installation: env.POOLSCALE_INSTALLATION, dataDir: env.POOLSCALE_DATA_DIR };
  return overlay({ ...written, mongodb, log }, top);
}

/** An empty variable counts as unset. A section that is no map is left for the schema to refuse. */
function overlay(section: unknown = {}, variables: Env): unknown {
  const set = Object.entries(variables).filter(([, value]) => value);
  return isRecord(section) ? { ...section, ...Object.fromEntries(set) } : section;
}

const VARIABLE = /\$(\$?)\{([A-Za-z_]\w*)\}/g;

/** Replaces `${NAME}` in each value, after parsing, so that a variable can't change the file's shape. */
export function expandVariables(value: unknown, env: Env, source: string, path: PropertyKey[] = []): unknown {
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
