import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { z } from 'zod';
import { taintSchema, type Template, templateFields } from '../../model/rule.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { defined } from '../../util/collections.js';
import { codeOf, InputError, messageOf } from '../../util/errors.js';
import { isRecord } from '../../util/input/documents.js';
import { labels, timeLimit } from '../../util/input/quantities.js';
import { decode } from '../../util/input/text-file.js';
import { fieldName, unknownKeyMessage, validate } from '../../util/input/validate.js';
import { checkTemplate, imagesForArch as imagesOf, oneOrMany } from '../template.js';

const ENDPOINT = 'https://api.hetzner.cloud/v1';
const CREATION_TIMEOUT_SECONDS = 300;
/** What cluster-autoscaler boots without HCLOUD_IMAGE, and so what such a cloud-init was written for. */
const LEGACY_IMAGE = 'ubuntu-20.04';
/** The cluster config describes Kubernetes nodes, and this is the kubelet's default. */
const MOST_PODS = 110;
const GZIP_IN_BASE64 = 'H4sI';
const MOST_UNPACKED_BYTES = 1024 ** 2;

export const sectionSchema = z.strictObject({
  token: z
    .string()
    .trim()
    .regex(/^[\x21-\x7e]*$/, 'must be the API token alone, without spaces or special characters')
    .optional(),
  endpoint: z.url({ protocol: /^https?$/, error: `must be a base URL such as ${ENDPOINT}` }).optional(),
  creationTimeout: timeLimit.optional(),
  requestTimeout: timeLimit.prefault('30s'),
});

export interface Settings extends Required<z.output<typeof sectionSchema>> {
  /** Where the user set each, for messages. */
  names: { token: string; endpoint: string };
}

/** Whole minutes. As in cluster-autoscaler, 0 and anything else mean the default. */
function creationSeconds(minutes = ''): number {
  return (/^\d+$/.test(minutes) && Number(minutes) * 60) || CREATION_TIMEOUT_SECONDS;
}

/** The config's section, with the environment beneath it. */
export function readSettings(input: Record<string, unknown>, { origin, env }: PluginContext): Settings {
  const section = validate(sectionSchema, input, origin);
  const field = (key: string): string => fieldName([...origin.path, key]);
  const names = { token: field('token'), endpoint: field('endpoint') };
  for (const key of ['token', 'endpoint'] as const) {
    const variable = `HCLOUD_${key.toUpperCase()}`;
    if (section[key] || !env[variable]) continue;
    section[key] = validate(sectionSchema.shape[key], env[variable], { path: [variable] });
    names[key] = variable;
  }
  const { token, endpoint = ENDPOINT, creationTimeout = creationSeconds(env.HCLOUD_SERVER_CREATION_TIMEOUT) } = section;
  if (token) return { ...section, token, endpoint, creationTimeout, names };
  throw new InputError(
    `${origin.source}: ${field('token')} is missing; set it, or HCLOUD_TOKEN, to the project's API token`,
  );
}

const reference = templateFields.image.unwrap();
const subnetRange = z.cidrv4('must be an IPv4 range such as 10.0.1.0/24');
const images = imagesOf(reference);
const references = oneOrMany(reference);

export const templateSchema = z.strictObject({
  ...templateFields,
  type: z
    .union([z.string().min(1), z.int(), templateFields.type.unwrap()], {
      error: 'must be set to a server type, such as cx23',
    })
    .transform(String),
  group: z.never('is not supported: Hetzner has no node groups; remove it and set type').optional(),
  imagesForArch: images,
  sshKeys: references.default([]),
  networks: references.default([]),
  firewalls: references.default([]),
  placementGroup: reference.optional(),
  subnetIPRange: subnetRange.optional(),
  publicIPv4: z.boolean().default(true),
  publicIPv6: z.boolean().default(true),
  serverLabels: labels.default({}),
});

export type HetznerTemplate = z.output<typeof templateSchema>;

export function parseTemplate(template: Template): HetznerTemplate {
  const parsed = checkTemplate(templateSchema, template);
  return { ...parsed, type: parsed.type.toLowerCase(), zone: parsed.zone?.toLowerCase() };
}

/** cluster-autoscaler's JSON description of pools. */
interface ClusterConfig extends Pick<HetznerTemplate, 'imagesForArch'> {
  defaultSubnetIPRange?: string;
  nodeConfigs: Map<string, Partial<HetznerTemplate> & { cloudInit?: string }>;
}

function clusterConfigSchema(warn: (message: string) => void): z.ZodType<ClusterConfig> {
  /** An object as Go reads one: field names match in any case, null or empty text is unset, and other fields are passed over. */
  function goStruct<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
    const names = new Map(Object.keys(shape).map((name) => [name.toLowerCase(), name]));
    return z.preprocess((value) => {
      if (!isRecord(value)) return value;
      const fields = Object.entries(value).filter(([, one]) => one !== null && one !== '');
      for (const [key] of fields) if (!names.has(key.toLowerCase())) warn(unknownKeyMessage(key, Object.keys(shape)));
      return Object.fromEntries(fields.map(([key, one]) => [names.get(key.toLowerCase()) ?? key, one]));
    }, z.object(shape));
  }
  const imagesForArch = goStruct(images.unwrap().shape).optional();
  const taint = goStruct({ ...taintSchema.shape, timeAdded: z.string().optional() }).transform(
    ({ timeAdded, ...rest }) => rest,
  );
  const nodeConfig = goStruct({
    cloudInit: z.string().optional(),
    labels: labels.optional(),
    taints: z.array(taint).optional(),
    imagesForArch,
    serverLabels: labels.optional(),
    firewalls: z.array(reference).optional(),
    subnetIPRange: subnetRange.optional(),
    placementGroup: reference.optional(),
  });
  return goStruct({
    imagesForArch,
    defaultSubnetIPRange: subnetRange.optional(),
    nodeConfigs: z
      .record(z.string(), nodeConfig)
      .default({})
      .transform((pools) => new Map(Object.entries(pools))),
  });
}

function parseClusterConfig(text: string, source: string, { log }: PluginContext): ClusterConfig {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the text, where cloud-init keeps its secrets.
    const position = / at position \d+/.exec(String(error))?.[0] ?? '';
    throw new InputError(`${source} is not valid JSON${position}; it must hold an object with nodeConfigs`);
  }
  const schema = clusterConfigSchema((message) => log.warn(`${source}: passing over the ${message}`));
  return validate(schema, json, { source });
}

type Env = PluginContext['env'];

/** A boolean as Go reads one. */
const goBoolean = z.stringbool({
  truthy: ['1', 't', 'T', 'true', 'TRUE', 'True'],
  falsy: ['0', 'f', 'F', 'false', 'FALSE', 'False'],
  case: 'sensitive',
  error: 'must be true or false',
});

/** Node's decoder would skip garbage silently. Line breaks are allowed, as `base64` writes them. */
function base64(env: Env, name: string): string | undefined {
  const value = env[name]?.replace(/[\r\n]/g, '');
  if (!value) return undefined;
  if (!z.base64().safeParse(value).success) throw new InputError(`${name} is not valid base64; encode it with base64`);
  const bytes = Buffer.from(value, 'base64');
  try {
    // Terraform compresses user-data by default.
    const plain = value.startsWith(GZIP_IN_BASE64)
      ? gunzipSync(bytes, { maxOutputLength: MOST_UNPACKED_BYTES })
      : bytes;
    return new TextDecoder('utf-8', { fatal: true }).decode(plain);
  } catch {
    throw new InputError(`${name} holds neither UTF-8 text nor a gzip of at most 1 MiB of it; encode the plain text`);
  }
}

function readClusterConfig(context: PluginContext): ClusterConfig | undefined {
  const { env, folder } = context;
  const inline = base64(env, 'HCLOUD_CLUSTER_CONFIG');
  if (inline !== undefined) return parseClusterConfig(inline, 'HCLOUD_CLUSTER_CONFIG', context);
  if (!env.HCLOUD_CLUSTER_CONFIG_FILE) return undefined;
  const file = resolve(folder, env.HCLOUD_CLUSTER_CONFIG_FILE);
  const source = `HCLOUD_CLUSTER_CONFIG_FILE (${file})`;
  let text: string;
  try {
    text = decode(readFileSync(file));
  } catch (error) {
    throw new InputError(`${source} can't be read: ${codeOf(error) ?? messageOf(error)}; set it to a JSON file`);
  }
  return parseClusterConfig(text, source, context);
}

/** Images go in `imagesForArch`, so that an `image` or `imagesForArch` from the config or a template lies above them. */
function legacyDefaults(env: Env): Partial<Template> {
  const userData = base64(env, 'HCLOUD_CLOUD_INIT');
  const image = env.HCLOUD_IMAGE || (userData && LEGACY_IMAGE);
  return { userData, imagesForArch: image ? { amd64: image, arm64: image } : undefined };
}

function clusterDefaults(config: ClusterConfig, pool: string, firewalls: string[] = []): Partial<Template> {
  const node = config.nodeConfigs.get(pool);
  const { cloudInit, ...settings } = node ?? {};
  const images = { ...config.imagesForArch, ...node?.imagesForArch };
  return {
    ...settings,
    userData: cloudInit,
    maxUnits: node && MOST_PODS,
    imagesForArch: Object.keys(images).length > 0 ? images : undefined,
    subnetIPRange: node?.subnetIPRange ?? config.defaultSubnetIPRange,
    firewalls: node?.firewalls && [...firewalls, ...node.firewalls],
  };
}

/** What cluster-autoscaler's variables say about machines. */
interface Environment {
  defaultsFor(pool: string): Partial<Template>;
  /** Whether there is a cluster config, and it leaves this pool out. */
  omits(pool: string): boolean;
}

export function readEnvironment(context: PluginContext): Environment {
  const { env } = context;
  const list = (name: string): string[] | undefined => (env[name] ? [env[name]] : undefined);
  const boolean = (name: string): boolean | undefined =>
    env[name] ? validate(goBoolean, env[name], { path: [name] }) : undefined;
  const config = readClusterConfig(context);
  const everyPool = defined({
    sshKeys: list('HCLOUD_SSH_KEY'),
    networks: list('HCLOUD_NETWORK'),
    firewalls: list('HCLOUD_FIREWALL'),
    publicIPv4: boolean('HCLOUD_PUBLIC_IPV4'),
    publicIPv6: boolean('HCLOUD_PUBLIC_IPV6'),
    ...(config ? {} : legacyDefaults(env)),
  });
  return {
    defaultsFor: (pool) => ({
      ...everyPool,
      ...(config && defined(clusterDefaults(config, pool, list('HCLOUD_FIREWALL')))),
    }),
    omits: (pool) => config?.nodeConfigs.has(pool) === false,
  };
}
