import { DEFAULT_POOL } from '../../model/rule.js';
import * as operator from '../../scaler/operator/pause.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { type ExitStatus, type Invocation, withApp } from '../invocation.js';

export function pause(invocation: Invocation): Promise<ExitStatus> {
  requireUnblanked(invocation.args[0], { path: ['the pool'] });
  return change(invocation, operator.pause);
}

export function resume(invocation: Invocation): Promise<ExitStatus> {
  return change(invocation, operator.resume);
}

function change(invocation: Invocation, order: typeof operator.pause): Promise<ExitStatus> {
  const { args, out } = invocation;
  return withApp(invocation, async (app) => {
    const result = await order(app, args[0]);
    const { pool, paused, changed, warning } = result;
    if (warning) out.warn(warning);
    const subject = pool === DEFAULT_POOL ? 'Every pool' : `Pool ${pool}`;
    out.result(result, () => {
      out.line(`${subject} ${changed ? 'is now' : 'was already'} ${paused ? 'paused' : 'being scaled'}.`);
      if (result.clearedMisses) out.line('Its misses are cleared and its breakers closed, so it rents freely again.');
      if (paused) out.line('Running events carry on; "poolscale event cancel ID" stops one.');
    });
    return 0;
  });
}
