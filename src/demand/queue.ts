import { getStreamAsBuffer, MaxBufferError } from 'get-stream';
import { z } from 'zod';
import type { Unit } from '../model/snapshot.js';
import { commandSchema } from '../plugin/script.js';
import { defined } from '../util/collections.js';
import { withDeadline } from '../util/deadline.js';
import { attempt, messageOf } from '../util/errors.js';
import { formatSize, truncate } from '../util/format.js';
import { isRecord } from '../util/input/documents.js';
import { labels, size, timeLimit } from '../util/input/quantities.js';
import { Redactor } from '../util/redactor.js';
import { type Program, runProgram } from '../util/run-program.js';
import { partsOfRequest } from '../util/secret-parts.js';

/** An entry of the config's `demand`: where a pool's queue length comes from, and what each item in it needs. */
export const demandSchema = z
  .strictObject({
    command: commandSchema.optional(),
    url: z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' }).optional(),
    headers: z.record(z.string(), z.string()).default({}),
    field: z.string().min(1).optional(),
    timeout: timeLimit.prefault('10s'),
    memory: size.optional(),
    cpu: z.number().min(0).optional(),
    resources: z.record(z.string(), z.number().min(0)).optional(),
    selector: labels.optional(),
  })
  .refine(({ command, url }) => (command === undefined) !== (url === undefined), {
    error: 'needs command or url, and not both; set the one that gives the number of waiting jobs',
  });

export type DemandSettings = z.output<typeof demandSchema>;

const MOST_BYTES = 8 * 1024 * 1024;
/** A longer queue counts as this long. */
const MOST_UNITS = 100_000;
const ID_PREFIX = 'queued-';

/** Work that waits outside the cluster, such as CI jobs. */
export interface Queue {
  /** One pending unit for each item. Rejects unless it is sure of the number. */
  read(signal: AbortSignal): Promise<Unit[]>;
}

/** Its id names a place in a queue, which is held by one job after another. */
export function isQueued(unitId: string): boolean {
  return unitId.startsWith(ID_PREFIX);
}

export function createQueue(pool: string, settings: DemandSettings, folder: string): Queue {
  const { command, memory, cpu, resources, selector } = settings;
  // Its user has said which pool it is for, so no taint keeps it away.
  const like = defined({ app: 'queued', memory, cpu, resources, selector, tolerations: [{}] });
  const request = Redactor.of(partsOfRequest(settings.url ?? '', settings.headers));
  const limits = { folder, env: process.env, timeoutMs: settings.timeout * 1000, maxOutput: MOST_BYTES };
  return {
    async read(signal) {
      const text = await (command ? ask({ command, ...limits }, pool, signal) : download(settings, signal));
      const length = Math.min(MOST_UNITS, lengthIn(text, settings.field, request));
      return Array.from({ length }, (_, index) => ({ id: `${ID_PREFIX}${index + 1}`, ...like }));
    },
  };
}

async function ask(program: Program, pool: string, signal: AbortSignal): Promise<string> {
  const { ok, stdout, ending } = await runProgram(program, { pool }, signal);
  if (!ok) throw new Error(`${program.command[0]} ${ending}`);
  return stdout;
}

/** The URL may hold a token, so no message repeats it. */
function download({ url = '', headers, timeout }: DemandSettings, signal: AbortSignal): Promise<string> {
  return withDeadline({ what: 'its url', ms: timeout * 1000, signal }, async (bounded) => {
    // A redirect could take the headers to another host.
    const response = await fetch(url, { headers, redirect: 'manual', signal: bounded }).catch((error: unknown) => {
      const cause = error instanceof Error ? error.cause : undefined;
      throw new Error(`its url could not be fetched: ${cause ? messageOf(cause) : 'put credentials in headers'}`);
    });
    const reading = response.body && getStreamAsBuffer(response.body, { maxBuffer: MOST_BYTES });
    const body = await reading?.catch((error: unknown) => {
      throw error instanceof MaxBufferError ? new Error(`its url sent over ${formatSize(MOST_BYTES)}`) : error;
    });
    if (!response.ok) throw new Error(`its url answered with status ${response.status}`);
    return body?.toString() ?? '';
  });
}

/** A number, or a JSON list's length. `field` is a path into JSON, such as `data.result.0.value.1`. */
export function lengthIn(text: string, field: string | undefined, request: Redactor): number {
  let value: unknown = attempt((): unknown => JSON.parse(text.trim())) ?? text.trim();
  for (const key of field?.split('.') ?? []) {
    value =
      (isRecord(value) || Array.isArray(value)) && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
  }
  if (Array.isArray(value)) return value.length;
  const number = typeof value === 'string' && /^\d+(\.\d+)?$/.test(value) ? Number(value) : value;
  if (typeof number === 'number' && number >= 0 && number < Infinity) return Math.ceil(number);
  if (field !== undefined) throw new Error(`its reply has no number from 0 and no list at field ${field}`);
  const fix = isRecord(value) ? 'set field to the key that holds it' : 'it must be a number from 0';
  throw new Error(`its reply is ${JSON.stringify(truncate(request.redact(text.trim()), 40))}; ${fix}`);
}
