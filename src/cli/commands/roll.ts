import { requirePool } from '../../scaler/named-pool.js';
import { finishRollout, orderRollout } from '../../scaler/operator/replace.js';
import { plural } from '../../util/format.js';
import type { ExitStatus, Invocation } from '../invocation.js';

export async function roll({
  args,
  flags,
  out,
  openApp,
}: Invocation<{ wait?: boolean; cancel?: boolean }>): Promise<ExitStatus> {
  const [pool = ''] = args;
  const app = await openApp();
  await requirePool(app, pool);
  const order = await orderRollout(app, pool, flags);
  const machines = plural(order.outdated.length, 'outdated machine');
  if (order.state === 'current') out.result(order, `Pool ${pool} has no outdated machine.`);
  else if (flags.cancel)
    out.result(
      order,
      `The rollout of pool ${pool} is cancelled, with ${machines} left. Steps that are under way go on.`,
    );
  else if (!flags.wait)
    out.result(
      order,
      `The next passes replace ${machines} of pool ${pool}; "poolscale status" shows how far they are.`,
    );
  else {
    const result = await finishRollout(app, pool);
    const left = plural(result.outdated.length, 'outdated machine');
    out.result(
      result,
      result.error === undefined
        ? `Replaced ${machines} of pool ${pool}.`
        : `Pool ${pool} still has ${left}. ${result.error}`,
    );
    return result.error === undefined ? 0 : 1;
  }
  return 0;
}
