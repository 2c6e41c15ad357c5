import type { z } from 'zod';
import { InputError } from '../util/errors.js';
import { truncate } from '../util/format.js';
import { isRecord } from '../util/input/documents.js';
import { fieldName, validate } from '../util/input/validate.js';
import { type Node, nodeSchema, type Snapshot, snapshotSchema, type Unit, unitSchema } from './snapshot.js';

/** A snapshot as a file has it. Its rule is not parsed yet, since a bad rule is only that pool's error. */
export type SnapshotInput = Omit<Snapshot, 'rule'> & { rule: unknown };

type Path = PropertyKey[];

interface IdList {
  items: readonly { id: string }[];
  path: Path;
}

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
  const { nodes, neighbours, pending, ...rest } = validate(snapshotSchema, entry, { source, path });
  const unitLists: IdList[] = [];
  const parseUnits = (inputs: unknown[], at: Path): Unit[] => {
    const items = inputs.map((input, index) =>
      isPlainUnit(input) ? input : parseItem(unitSchema, input, source, [...at, index]),
    );
    unitLists.push({ items, path: at });
    return items;
  };
  const nodeLists: IdList[] = [];
  const parseNodes = (inputs: unknown[], field: string): Node[] => {
    const items = inputs.map((input, index) => {
      const node = parseItem(nodeSchema, input, source, [...path, field, index]);
      node.units &&= parseUnits(node.units, [...path, field, index, 'units']);
      return node;
    });
    nodeLists.push({ items, path: [...path, field] });
    return items;
  };
  const snapshot = {
    ...rest,
    nodes: parseNodes(nodes, 'nodes'),
    ...(neighbours && { neighbours: parseNodes(neighbours, 'neighbours') }),
    ...(pending && { pending: parseUnits(pending, [...path, 'pending']) }),
  };
  requireOwnIds(nodeLists, 'node', source);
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
