/** What the caller does next: try again, try another type or zone, back off, treat it as done, or give up. */
export type IaasErrorKind = 'retry' | 'capacity' | 'quota' | 'gone' | 'fatal';

/** A cloud's failure in poolscale's terms. It keeps no `cause`, because SDK errors hold credentials. */
export class IaasError extends Error {
  override name = 'IaasError';
  /** For a refusal: which of the offer's `limits` was reached. It then rules out the offers under that limit. */
  limit?: string;

  constructor(
    readonly kind: IaasErrorKind,
    message: string,
    /** The wait that the cloud asked for. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

/** A failure that is not worth repeating at once, although the call may have had its effect. */
export class UnsureError extends IaasError {
  constructor(message: string) {
    super('fatal', message);
  }
}

/** A call that was cut off. It may have its effect long after. */
export class UnansweredError extends UnsureError {}

export function kindOf(error: unknown): IaasErrorKind | undefined {
  return error instanceof IaasError ? error.kind : undefined;
}

/** For `catch`: names the limit that the first pattern to match a refusal's words stands for. */
export function blameLimit(limits: [RegExp, string | undefined][]): (error: unknown) => never {
  return (error) => {
    if (error instanceof IaasError) error.limit = firstMatch(limits, error.message);
    throw error;
  };
}

/** For `catch`: gives `undefined` for a failure of this kind, or of any kind if none is named. */
export function ignoreKind(kind?: IaasErrorKind): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof IaasError) || (kind && error.kind !== kind)) throw error;
  };
}

/** A refusal that keeps the cloud's own code, for its driver to act on. */
export class CodedError extends IaasError {
  constructor(
    readonly code: string,
    kind: IaasErrorKind,
    message: string,
    retryAfterMs?: number,
  ) {
    super(kind, message, retryAfterMs);
  }
}

export function hasCode(error: unknown, code: string | RegExp): error is CodedError {
  return error instanceof CodedError && (typeof code === 'string' ? error.code === code : code.test(error.code));
}

/** For `catch`: gives `fallback` if the cloud refused with such a code. */
export function ignore<T = undefined>(code: string | RegExp, fallback?: T): (error: unknown) => T {
  return (error) => {
    if (!hasCode(error, code)) throw error;
    return fallback as T;
  };
}

/** What the first pattern that matches stands for, such as a failure's kind or its fix. */
export function firstMatch<T>(table: [RegExp, T][], text: string): T | undefined {
  return table.find(([pattern]) => pattern.test(text))?.[1];
}
