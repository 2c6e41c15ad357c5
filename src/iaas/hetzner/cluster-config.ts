import { z } from 'zod';
import { taintSchema } from '../../model/rule.js';
import { InputError } from '../../util/errors.js';
import { labels } from '../../util/input/quantities.js';
import { validate } from '../../util/input/validate.js';
import { imageFields, reference, subnetRange } from './template.js';

/** An object as Go reads one: field names match in any case, and null or empty text is unset. */
function goStruct<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const names = new Map(Object.keys(shape).map((name) => [name.toLowerCase(), name]));
  return z.preprocess((value) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    const fields = Object.entries(value as Record<string, unknown>).filter(([, one]) => one !== null && one !== '');
    return Object.fromEntries(fields.map(([key, one]) => [names.get(key.toLowerCase()) ?? key, one]));
  }, z.strictObject(shape));
}

const imagesForArch = goStruct(imageFields).optional();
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

const clusterConfig = goStruct({
  imagesForArch,
  defaultSubnetIPRange: subnetRange.optional(),
  nodeConfigs: z
    .record(z.string(), nodeConfig)
    .default({})
    .transform((pools) => new Map(Object.entries(pools))),
});

/** cluster-autoscaler's JSON description of pools. */
export type ClusterConfig = z.output<typeof clusterConfig>;

export function parseClusterConfig(text: string, source: string): ClusterConfig {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the text, where cloud-init keeps its secrets.
    const position = / at position \d+/.exec(String(error))?.[0] ?? '';
    throw new InputError(`${source} is not valid JSON${position}; it must hold an object with nodeConfigs`);
  }
  return validate(clusterConfig, json, { source });
}
