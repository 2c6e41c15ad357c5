import { z } from 'zod';
import type { Reply } from '../faults.js';

const STATUSES = {
  json_error: 400,
  unauthorized: 401,
  token_readonly: 401,
  forbidden: 403,
  maintenance: 403,
  resource_limit_exceeded: 403,
  not_found: 404,
  conflict: 409,
  uniqueness_error: 409,
  deprecated_api_endpoint: 410,
  resource_unavailable: 412,
  invalid_input: 422,
  invalid_server_type: 422,
  no_subnet_available: 422,
  placement_error: 422,
  placement_group_member_limit_reached: 422,
  resource_in_use: 422,
  server_already_attached: 422,
  service_error: 422,
  unsupported_error: 422,
  locked: 423,
  protected: 423,
  resource_locked: 423,
  rate_limit_exceeded: 429,
  server_error: 500,
  bad_gateway: 502,
  unavailable: 503,
  timeout: 504,
};
const LABEL_WORD = '[a-zA-Z0-9](?:[\\w.-]{0,61}[a-zA-Z0-9])?';
const LABEL_KEY = `(?:[a-z0-9][a-z0-9.-]{0,252}/)?${LABEL_WORD}`;

export type ErrorCode = keyof typeof STATUSES;
export type Labels = Record<string, string>;

export type { Reply };

/** Thrown by a route to answer with an API error. */
export class Refusal extends Error {
  readonly reply: Reply;

  constructor(code: ErrorCode, message = code.replaceAll('_', ' '), details: unknown = null) {
    super(message);
    this.reply = { status: STATUSES[code], body: { error: { code, message, details } } };
  }
}

export function invalid(name: string, message: string) {
  return new Refusal('invalid_input', `invalid input in field '${name}'`, { fields: [{ name, messages: [message] }] });
}

export function parseBody<Schema extends z.ZodType>(schema: Schema, body: unknown): z.output<Schema> {
  const result = schema.safeParse(body);
  if (result.success) return result.data;
  throw invalid(result.error.issues[0].path.join('.'), result.error.issues[0].message);
}

function areValidLabels(labels: Labels) {
  return Object.entries(labels).every(
    ([key, value]) =>
      new RegExp(`^${LABEL_KEY}=(${LABEL_WORD})?$`).test(`${key}=${value}`) && !key.startsWith('hetzner.cloud/'),
  );
}

export const labels = z.record(z.string(), z.string()).refine(areValidLabels, 'invalid labels');

export function allowParameters(query: URLSearchParams, known: string[]) {
  for (const key of query.keys()) if (!known.includes(key)) throw invalid(key, 'unknown parameter');
}

function selectorTest(term: string): (labels: Labels) => boolean {
  const presence = new RegExp(`^(!?)(${LABEL_KEY})$`).exec(term);
  if (presence) return (labels) => Object.hasOwn(labels, presence[2]) === !presence[1];
  const comparison = new RegExp(`^(${LABEL_KEY}) *(==?|!=) *(${LABEL_WORD})$`).exec(term);
  if (comparison) return (labels) => (labels[comparison[1]] === comparison[3]) === (comparison[2] !== '!=');
  const set = new RegExp(`^(${LABEL_KEY}) +(in|notin) *\\((.+)\\)$`).exec(term);
  if (set) return (labels) => set[3].split(/ *, */).includes(labels[set[1]]) === (set[2] === 'in');
  throw invalid('label_selector', 'invalid label selector');
}

/** Filters, sorts and pages a collection. Without `sort` the order is not by id, as the API promises none. */
export function listing<Item extends { id: number; labels?: Labels }>(
  key: string,
  items: Item[],
  query: URLSearchParams,
  parameters: string[],
): Reply {
  allowParameters(query, ['page', 'per_page', ...parameters]);
  const field = (item: Item, name: string) => (item as Record<string, unknown>)[name] as string | number;
  const tests = (query.get('label_selector')?.split(/,(?![^(]*\))/) ?? []).map((term) => selectorTest(term.trim()));
  const filters = ['name', 'status', 'type', 'architecture'].filter((name) => query.has(name));
  const [sortKey, order = 'asc'] = (query.get('sort') ?? 'id:desc').split(':');
  if (!['id', 'name', 'created'].includes(sortKey) || !['asc', 'desc'].includes(order))
    throw invalid('sort', 'invalid');
  const found = items
    .filter((item) => filters.every((name) => query.getAll(name).includes(field(item, name) as string)))
    .filter((item) => tests.every((test) => test(item.labels ?? {})))
    .sort((a, b) => (field(a, sortKey) < field(b, sortKey) === (order === 'asc') ? -1 : 1));

  const page = Number(query.get('page') ?? 1);
  const size = Math.min(50, Number(query.get('per_page') ?? 25));
  if (![page, size].every((value) => Number.isInteger(value) && value > 0)) throw invalid('page', 'must be positive');
  const last = Math.max(1, Math.ceil(found.length / size));
  const pagination = {
    page,
    per_page: size,
    previous_page: page > 1 ? page - 1 : null,
    next_page: page < last ? page + 1 : null,
    last_page: last,
    total_entries: found.length,
  };
  return { status: 200, body: { [key]: found.slice((page - 1) * size, page * size), meta: { pagination } } };
}
