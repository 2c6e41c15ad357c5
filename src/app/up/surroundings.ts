import type { Clock } from '../../util/clock.js';
import type { Env } from '../../util/folders.js';
import { formatDuration } from '../../util/format.js';
import type { Redactor } from '../../util/redactor.js';

const POLL_MS = 1000;

/** What `up` and `down` run in. */
export interface Surroundings {
  /** The config's path, as the user gave it. */
  config: string;
  env: Env;
  clock: Clock;
  signal: AbortSignal;
  redactor: Redactor;
  sshPort: number;
  /** Shows `label` while `work` runs. */
  step<T>(label: string, work: () => Promise<T>): Promise<T>;
}

/** The first truthy value that `probe` gives. `complaint` says what has not happened, if none comes in time. */
export async function until<T>(
  { clock, signal }: Pick<Surroundings, 'clock' | 'signal'>,
  { seconds, complaint }: { seconds: number; complaint: () => string },
  probe: () => Promise<T | false | undefined>,
): Promise<T> {
  const deadline = clock.now() + seconds * 1000;
  for (let waitMs = POLL_MS / 4; ; waitMs = Math.min(2 * waitMs, 3 * POLL_MS)) {
    const value = await probe();
    if (value) return value;
    if (clock.now() > deadline) throw new Error(`after ${formatDuration(seconds)}, ${complaint()}`);
    await clock.sleep(waitMs, signal);
  }
}
