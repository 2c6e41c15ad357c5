import { z } from 'zod';
import { commandSchema } from '../../plugin/script.js';
import { attempt } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { isRecord } from '../../util/input/documents.js';
import { timeLimit } from '../../util/input/quantities.js';
import { Redactor } from '../../util/redactor.js';
import { runProgram } from '../../util/run-program.js';
import { partsOfRequest } from '../../util/secret-parts.js';
import { httpUrl, loginSecretsOf, MOST_BYTES, send } from './http.js';
import { queryNow } from './prometheus.js';

/** The keys that say where a number comes from, in `signals` and in `demand`. */
export const sourceFields = {
  command: commandSchema.optional(),
  url: httpUrl.optional(),
  field: z.string().min(1).optional(),
  prometheus: httpUrl.optional(),
  query: z.string().trim().min(1).optional(),
  headers: z.record(z.string(), z.string()).default({}),
  timeout: timeLimit.prefault('10s'),
};

export type SourceSettings = z.output<z.ZodObject<typeof sourceFields>>;

/** A refinement: exactly one source is set, with the keys that belong to it. `others` are further keys that are one. */
export function oneSource(
  others: readonly string[] = [],
): (settings: SourceSettings, context: z.RefinementCtx) => void {
  const kinds = ['command', 'url', 'prometheus', ...others];
  return (settings, context) => {
    const refuse = (message: string, ...path: string[]): void => context.addIssue({ code: 'custom', path, message });
    const [kind, second] = kinds.filter((key) => Reflect.get(settings, key) !== undefined);
    if (!kind) return refuse(`needs one of: ${kinds.join(', ')}; set the one that gives the number`);
    if (second) return refuse(`has both ${kind} and ${second}; keep the one that gives the number`);
    if (kind === 'prometheus' && settings.query === undefined)
      refuse('is missing; set it to PromQL that gives one series, such as sum(rate(requests_total[1m]))', 'query');
    if (kind !== 'prometheus' && settings.query !== undefined)
      refuse(`belongs to prometheus; remove it, or set prometheus in place of ${kind}`, 'query');
    if (kind !== 'command' && kind !== 'url' && settings.field !== undefined)
      refuse(`belongs to url and command, not to ${kind}; remove it`, 'field');
  };
}

export const signalSchema = z.strictObject(sourceFields).superRefine(oneSource());

export interface Source {
  /** A finite number from 0. Rejects with the cause unless it is sure of one. */
  read(signal: AbortSignal): Promise<number>;
}

/** A command runs in `folder`, and gets `input` as JSON. */
export function createSource(settings: SourceSettings, folder: string, input: object): Source {
  const { command, url = '', prometheus, query = '', field, headers, timeout } = settings;
  if (prometheus) return { read: (signal) => queryNow({ prometheus, query, headers, timeout }, signal) };
  const request = Redactor.of([...partsOfRequest(url, headers), ...loginSecretsOf(url)]);
  const textOf = async (signal: AbortSignal): Promise<string> => {
    if (command) {
      const program = { command, folder, env: process.env, timeoutMs: timeout * 1000, maxOutput: MOST_BYTES };
      const { ok, stdout, ending } = await runProgram(program, input, signal);
      if (!ok) throw new Error(`${command[0]} ${ending}`);
      return stdout;
    }
    const { ok, status, text } = await send({ what: 'its url', url, headers, timeout }, signal);
    if (!ok) throw new Error(`its url answered with status ${status}`);
    return text;
  };
  return { read: async (signal) => numberIn(await textOf(signal), field, request) };
}

/** A number, or a JSON list's length. `field` is a path into JSON, such as `queues.0.waiting`. */
export function numberIn(text: string, field: string | undefined, request: Redactor): number {
  let value: unknown = attempt((): unknown => JSON.parse(text.trim())) ?? text.trim();
  for (const key of field?.split('.') ?? []) {
    value =
      (isRecord(value) || Array.isArray(value)) && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
  }
  if (Array.isArray(value)) return value.length;
  const number = typeof value === 'string' && /^(\d+(\.\d+)?|\.\d+)(e[+-]?\d+)?$/i.test(value) ? Number(value) : value;
  if (typeof number === 'number' && number >= 0 && number < Infinity) return number + 0;
  if (field !== undefined) throw new Error(`its reply has no number from 0 and no list at field ${field}`);
  const fix = isRecord(value) ? 'set field to the key that holds it' : 'it must be a number from 0';
  throw new Error(`its reply is ${JSON.stringify(truncate(request.redact(text.trim()), 40))}; ${fix}`);
}
