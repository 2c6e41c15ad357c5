import { DEFAULT_POOL } from '../../model/rule.js';
import * as operator from '../../scaler/operator/pause.js';
import { requireUnblanked } from '../../util/input/storable.js';
import type { Invocation } from '../invocation.js';

export function pause(invocation: Invocation): Promise<void> {
  requireUnblanked(invocation.args[0], { path: ['the pool'] });
  return change(invocation, operator.pause);
}

export function resume(invocation: Invocation): Promise<void> {
  return change(invocation, operator.resume);
}

async function change({ args, out, openApp }: Invocation, order: typeof operator.pause): Promise<void> {
  const result = await order(await openApp(), args[0]);
  const { pool, paused, changed, warning } = result;
  if (warning) out.warn(warning);
  const subject = pool === DEFAULT_POOL ? 'Every pool' : `Pool ${pool}`;
  out.result(result, () => {
    out.line(`${subject} ${changed ? 'is now' : 'was already'} ${paused ? 'paused' : 'being scaled'}.`);
    if (result.clearedMisses) out.line('Its misses are cleared and its breakers closed, so it rents freely again.');
    if (paused) out.line('Running events carry on; "poolscale event cancel ID" stops one.');
  });
}
