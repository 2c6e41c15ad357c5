import { listOffers } from '../../scaler/offers.js';
import { formatMoney, formatSize } from '../../util/format.js';
import type { ExitStatus, Invocation } from '../invocation.js';

export async function offers({ args, out, openApp }: Invocation): Promise<ExitStatus> {
  const { offers: all, errors } = await listOffers(await openApp(), args[0]);
  const rows = all.map(({ pool, iaas, type, group, zone, market, arch, cpu, memory, currency, why, ...prices }) => {
    const money = (amount: number | undefined): string | undefined =>
      amount === undefined ? undefined : formatMoney(amount, currency);
    const size = { arch, cpu, memory: memory && formatSize(memory) };
    const price = { 'cost/hour': money(prices.pricePerHour), 'cost/month': money(prices.pricePerMonth) };
    return { pool, iaas, type: type ?? group, zone, market, ...size, ...price, stock: why ?? 'can be rented' };
  });
  out.result(all, () => out.list(rows, 'No rule has a template; without one a pool copies its own machines.'));
  for (const error of errors) out.warn(error);
  return errors.length > 0 ? 1 : 0;
}
