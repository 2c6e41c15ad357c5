import { DEFAULT_POOL } from '../../model/rule.js';
import * as operator from '../../scaler/operator/pause.js';
import type { PauseResult } from '../../scaler/reports.js';
import { listSome } from '../../util/format.js';
import { requireUnblanked } from '../../util/input/storable.js';
import type { Invocation } from '../invocation.js';
import type { Output } from '../output.js';

export async function pause({ args, out, openApp }: Invocation): Promise<void> {
  requireUnblanked(args[0], { path: ['the pool'] });
  print(out, await operator.pause(await openApp(), args[0]));
}

export async function resume({ args, flags, out, openApp }: Invocation<{ keepOwn?: boolean }>): Promise<void> {
  print(out, await operator.resume(await openApp(), args[0], flags.keepOwn));
}

function print(out: Output, result: PauseResult): void {
  const { pool, paused, changed, alsoResumed, stillPaused, warning } = result;
  if (warning) out.warn(warning);
  const subject =
    pool === DEFAULT_POOL ? `Every pool${stillPaused ? ` but ${listSome(stillPaused)}` : ''}` : `Pool ${pool}`;
  out.result(result, () => {
    out.line(`${subject} ${changed ? 'is now' : 'was already'} ${paused ? 'paused' : 'being scaled'}.`);
    if (alsoResumed) out.line(`That includes ${listSome(alsoResumed)}, paused singly; --keep-own leaves such pauses.`);
    if (result.clearedMisses) out.line('Its misses are cleared and its breakers closed, so it rents freely again.');
    if (paused) out.line('Running events carry on; "poolscale event cancel ID" stops one.');
  });
}
