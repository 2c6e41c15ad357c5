import { hasCode, IaasError } from '../../plugin/errors.js';
import { LONGEST_ACTIVITY_MS } from './activities.js';
import type { Api } from './api.js';
import { BUSY } from './errors.js';

const PAUSE_MS = 5000;

/** The group has shown that it is busy, before Tencent had to say so. */
export class BusyError extends IaasError {
  constructor(message: string) {
    super('retry', message);
  }
}

/** Changes a group, which runs one activity at a time. A busy one is waited out; other passing faults get five tries. */
export async function whenFree<T>(api: Api, attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  const { clock } = api.context;
  const tryOnce = (): Promise<{ result: T } | { busy: IaasError }> =>
    attempt().then(
      (result) => ({ result }),
      (error: unknown) => {
        if (error instanceof BusyError || hasCode(error, BUSY)) return { busy: error };
        // The pause lets a call whose reply was lost show in the next read.
        throw error instanceof IaasError && error.kind === 'retry'
          ? new IaasError('retry', error.message, PAUSE_MS)
          : error;
      },
    );
  for (const giveUpAt = clock.now() + LONGEST_ACTIVITY_MS; ; await clock.sleep(PAUSE_MS, signal)) {
    const outcome = await api.retry(tryOnce, signal);
    if ('result' in outcome) return outcome.result;
    if (clock.now() >= giveUpAt) throw outcome.busy;
  }
}
