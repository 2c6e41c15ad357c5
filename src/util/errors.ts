/** A fault in what the user gave: a file, a flag or a name. Commands print its message alone and exit 2. */
export class InputError extends Error {
  override name = 'InputError';
}

/** What is wrong at one place in a document. The message names the field. */
export interface Problem {
  path: (string | number)[];
  message: string;
}

/** An InputError that knows its fields, so that an editor can show each problem in place. */
export class FieldError extends InputError {
  constructor(
    readonly problems: Problem[],
    source?: string,
  ) {
    super(`${source ? `${source}: ` : ''}${problems.map(({ message }) => message).join('; ')}`);
  }
}

export function messageOf(error: unknown): string {
  if (typeof error !== 'object' || error === null) return String(error);
  // Node reports a failed dual-stack connection as an AggregateError with a code and an empty message.
  const { message } = error as { message?: unknown };
  return typeof message === 'string' && message !== '' ? message : (codeOf(error) ?? 'unknown error');
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

/** What `call` gives, or nothing if it throws. */
export function attempt<T>(call: () => T): T | undefined {
  try {
    return call();
  } catch {
    return undefined;
  }
}
