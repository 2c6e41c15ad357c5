import type { GroupSizes } from '../../model/machine.js';
import { describeSizes, scaleGroup } from '../../scaler/operator/scale-group.js';
import { defined } from '../../util/collections.js';
import { InputError } from '../../util/errors.js';
import { timeLimit } from '../../util/input/quantities.js';
import { validate } from '../../util/input/validate.js';
import { countFlag } from '../flags.js';
import type { ExitStatus, Invocation } from '../invocation.js';

type ScaleFlags = Partial<Record<keyof GroupSizes, string>> & { wait?: boolean; timeout: string };

export async function scale({ args, flags, out, openApp }: Invocation<ScaleFlags>): Promise<ExitStatus> {
  const [iaas = '', group = ''] = args;
  const sizeOf = (name: keyof GroupSizes): number | undefined => countFlag(`--${name}`, flags[name], 0);
  const sizes = defined({ min: sizeOf('min'), max: sizeOf('max'), desired: sizeOf('desired') });
  if (Object.keys(sizes).length === 0) throw new InputError('give at least one of --min, --max and --desired');
  const requireOrder = (lower: keyof GroupSizes, upper: keyof GroupSizes): void => {
    const problem = `--${lower} ${sizes[lower]} is above --${upper} ${sizes[upper]}; lower the one or raise the other`;
    if ((sizes[lower] ?? 0) > (sizes[upper] ?? Infinity)) throw new InputError(problem);
  };
  requireOrder('min', 'max');
  requireOrder('min', 'desired');
  requireOrder('desired', 'max');
  const timeoutMs = validate(timeLimit, flags.timeout, { path: ['--timeout'] }) * 1000;
  const app = await openApp();
  const result = await scaleGroup(app, { iaas, group, sizes, wait: flags.wait === true, timeoutMs });
  out.result({ iaas, group, ...result }, () => {
    if (result.error !== undefined || !result.after) return out.line(`Failed: ${result.error}`);
    out.line(
      `Group ${group} at ${iaas} ${flags.wait ? 'has' : 'is going to'} the size ${describeSizes(result.after)}.`,
    );
    const same = Object.entries(sizes).map(([name, size]) => `--${name} ${size}`);
    if (!flags.wait) out.line(`To follow it: poolscale group scale ${iaas} ${group} ${same.join(' ')} --wait`);
  });
  for (const warning of result.warnings) out.warn(warning);
  return result.error === undefined ? 0 : 1;
}
