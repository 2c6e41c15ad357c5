import { z } from 'zod';
import { InputError } from '../util/errors.js';
import { truncate } from '../util/format.js';
import { isRecord } from '../util/input/documents.js';
import { duration, labels, labelValue, size } from '../util/input/quantities.js';
import { fieldName, validate } from '../util/input/validate.js';
import { exchangeSchema, taintSchema } from './rule.js';
import type { Node, Snapshot, Unit } from './snapshot.js';

/** A snapshot as a file has it. Its rule is not parsed yet, since a bad rule is only that pool's error. */
export type SnapshotInput = Omit<Snapshot, 'rule'> & { rule: unknown };

type Path = PropertyKey[];

interface IdList {
  items: readonly { id: string }[];
  path: Path;
}

const id = z.string().min(1);
const amount = z.number().min(0);
const resources = z.record(z.string(), amount);
/** Python and SQL put a space before the time, and `date +%z` leaves the colon out of an offset. */
const time = z.preprocess(
  (value) =>
    typeof value === 'string' ? value.replace(/^(.{10}) /, '$1T').replace(/([+-]\d\d)(\d\d)$/, '$1:$2') : value,
  z.iso.datetime({ offset: true, error: 'must be a time with its zone, such as "2027-01-04T09:00:00Z"' }),
);

const requirementSchema = z.strictObject({
  key: id,
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt', 'IfSet']),
  values: z.array(labelValue).optional(),
});

const unitSchema = z
  .strictObject({
    id,
    name: z.string(),
    app: z.string(),
    memory: size,
    cpu: amount,
    resources,
    selector: labels,
    affinity: z.array(z.array(requirementSchema)),
    tolerations: z.array(z.strictObject({ key: z.string(), value: z.string(), effect: z.string() }).partial()),
    claims: z.record(z.string(), z.int().positive()),
    pinned: z.boolean(),
    pinnedBecause: z.string(),
    localData: z.boolean(),
    daemon: z.boolean(),
    rebalance: z.boolean(),
    movingTo: id,
    refusedBy: z.array(id),
    barredFrom: z.array(z.int().min(0)),
    refusedBecause: z.string(),
    movesToNewNode: z.boolean(),
  })
  .partial()
  .extend({ id });

/** Units are checked apart, by `parseUnits`. */
const unitList = z.custom<unknown[]>(Array.isArray, 'must be a list of units');

const nodeSchema = z
  .strictObject({
    id,
    state: z.enum(['ready', 'booting', 'draining', 'cordoned', 'unready']),
    stateSince: time,
    createdAt: time,
    leaving: z.enum(['surplus', 'repair', 'age', 'consolidation', 'operator']),
    replaces: z.array(id),
    metadata: labels,
    memory: size,
    cpu: amount,
    resources,
    maxUnits: z.int().min(0),
    labels,
    taints: z.array(taintSchema),
    pricePerHour: amount,
    currency: z.string(),
    billing: z.enum(['hour', 'second']),
    units: unitList.nullable(),
    claimed: z.array(z.string()),
    keep: z.string(),
    localData: z.boolean(),
    closed: z.boolean(),
    problem: z.string(),
    unseen: z.boolean(),
    deadSince: time,
    useless: z.boolean(),
  })
  .partial()
  .extend({ id });

const offerSchema = nodeSchema.pick({
  memory: true,
  cpu: true,
  resources: true,
  maxUnits: true,
  labels: true,
  taints: true,
  pricePerHour: true,
  currency: true,
  billing: true,
});

const snapshotSchema = z.strictObject({
  pool: id,
  rule: z.custom<unknown>((rule) => rule !== undefined, 'is missing; set it, such as { "maxContainerCount": 10 }'),
  // One by one, so that a million bad nodes make one error.
  nodes: z.array(z.unknown()),
  pending: unitList.optional(),
  now: time.optional(),
  surplusSince: time.optional(),
  savingSince: time.optional(),
  consolidatedAt: time.optional(),
  bootTime: duration.optional(),
  interval: duration.optional(),
  paused: z.string().optional(),
  exchange: exchangeSchema.optional(),
  expected: z
    .strictObject({ units: z.int().min(0), message: z.string(), standsDown: z.boolean().optional() })
    .optional(),
  daemons: z.array(unitSchema.transform((unit) => ({ ...unit, daemon: true }))).optional(),
  unavailable: z.array(labels).optional(),
  groupsFull: z.boolean().optional(),
  groups: z
    .array(
      z
        .strictObject({ iaas: id, group: id, gain: z.int(), lose: z.int(), unlaunched: z.int().min(0).max(100_000) })
        .partial({ gain: true, lose: true, unlaunched: true }),
    )
    .optional(),
  catalogue: z
    .array(z.strictObject({ metadata: labels, offer: offerSchema.optional(), learnt: offerSchema.optional() }))
    .optional(),
  notices: z.array(z.strictObject({ code: z.string(), message: z.string() })).optional(),
  templateLimits: z
    .array(z.strictObject({ template: z.int().min(0).optional(), metadata: labels, most: z.int().min(0) }))
    .optional(),
  paidHours: z
    .array(nodeSchema.pick({ pricePerHour: true, currency: true, billing: true }).extend({ until: time }))
    .optional(),
  doubt: z.string().optional(),
  holds: z.strictObject({ add: z.string(), remove: z.string(), rebalance: z.string() }).partial().optional(),
  newNodeLabels: labels.optional(),
});

/** The pools of a snapshot file, or an InputError that names the file, the field and the fix. */
export function parseSnapshots(json: unknown, source: string): SnapshotInput[] {
  if (!Array.isArray(json)) {
    throw new InputError(
      `${source}: must be a list with one entry a pool, such as [{ "pool": "web", "rule": …, "nodes": [] }]`,
    );
  }
  return json.map((entry, index) => parseSnapshot(entry, source, [index]));
}

function parseSnapshot(entry: unknown, source: string, path: Path): SnapshotInput {
  const { nodes, pending, ...rest } = validate(snapshotSchema, entry, { source, path });
  const unitLists: IdList[] = [];
  const parseUnits = (inputs: unknown[], at: Path): Unit[] => {
    const items = inputs.map((input, index) =>
      isPlainUnit(input) ? input : parseItem(unitSchema, input, source, [...at, index]),
    );
    unitLists.push({ items, path: at });
    return items;
  };
  const parsedNodes = nodes.map((input, index) => {
    const node = parseItem(nodeSchema, input, source, [...path, 'nodes', index]);
    node.units &&= parseUnits(node.units, [...path, 'nodes', index, 'units']);
    return node as Node;
  });
  const snapshot = {
    ...rest,
    nodes: parsedNodes,
    ...(pending && { pending: parseUnits(pending, [...path, 'pending']) }),
  };
  requireOwnIds([{ items: parsedNodes, path: [...path, 'nodes'] }], 'node', source);
  requireOwnIds(unitLists, 'unit', source);
  return snapshot;
}

/** `validate` words its errors at a cost to every call, so it is asked only about an item that is bad. */
function parseItem<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  source: string,
  path: Path,
): z.output<Schema> {
  return schema.safeParse(input).data ?? validate(schema, input, { source, path });
}

const isText = (value: unknown): boolean => typeof value === 'string';
const isFlag = (value: unknown): boolean => typeof value === 'boolean';
const isAmount = (value: unknown): boolean => typeof value === 'number' && value >= 0 && value < Infinity;
const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) > 0;

const PLAIN_FIELDS = new Map<string, (value: unknown) => boolean>([
  ...['id', 'app', 'name', 'pinnedBecause'].map((key) => [key, isText] as const),
  ...['pinned', 'localData', 'daemon', 'rebalance'].map((key) => [key, isFlag] as const),
  ['memory', isAmount],
  ['cpu', isAmount],
  ['selector', (value) => isRecord(value) && Object.values(value).every(isText)],
  ['claims', (value) => isRecord(value) && Object.values(value).every(isCount)],
]);

/** Most units need no conversion and pass without a copy. Any other is left to the schema. */
function isPlainUnit(input: unknown): input is Unit {
  if (!isRecord(input)) return false;
  for (const key in input) if (!PLAIN_FIELDS.get(key)?.(input[key])) return false;
  return Boolean(input.id);
}

function requireOwnIds(lists: readonly IdList[], noun: string, source: string): void {
  const seen = new Set<string>();
  for (const { items, path } of lists) {
    const index = items.findIndex(({ id }) => seen.size === seen.add(id).size);
    const repeated = items[index]?.id;
    if (repeated === undefined) continue;
    const earlier = lists.find((list) => list.items.some(({ id }) => id === repeated))?.path ?? [];
    const problem = `${JSON.stringify(truncate(repeated, 60))} is used earlier in ${fieldName(earlier)}`;
    throw new InputError(
      `${source}: ${fieldName([...path, index, 'id'])} ${problem}; give each ${noun} of a pool its own id`,
    );
  }
}
