import type { App } from '../../app/open.js';
import { isLiving, type Machine } from '../../model/machine.js';
import { DEFAULT_POOL, ruleFields } from '../../model/rule.js';
import type { ActionResult } from '../../scaler/act/action.js';
import { addMachine, type AddOrder } from '../../scaler/operator/add.js';
import { audit } from '../../scaler/audit.js';
import * as orders from '../../scaler/operator/cordon.js';
import { adoptMachines, findCandidates, orderRelease } from '../../scaler/operator/ownership.js';
import { orderRemoval } from '../../scaler/operator/remove.js';
import { replaceMachine } from '../../scaler/operator/replace.js';
import { preview } from '../../scaler/preview.js';
import { InputError } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { validate } from '../../util/input/validate.js';
import { pairsFlag } from '../flags.js';
import type { ExitStatus, Invocation } from '../invocation.js';
import type { Output } from '../output.js';

type AddFlags = { keep?: boolean } & AddOrder['wanted'];

interface AdoptFlags {
  pool: string;
  iaas: string;
  selector?: string[];
  installation?: string;
  dryRun?: boolean;
}

export async function list({ flags, out, openApp }: Invocation<{ pool?: string }>): Promise<void> {
  const app = await openApp();
  const machines = (await app.ledger.list(flags.pool)).filter(isLiving);
  machines.sort((a, b) => a.pool.localeCompare(b.pool) || a.createdAt.getTime() - b.createdAt.getTime());
  out.result(machines.map(shown), () => printMachines(out, machines, app.clock.now(), flags.pool));
}

export async function add({ args, flags, out, openApp }: Invocation<AddFlags>): Promise<ExitStatus> {
  const { keep, ...wanted } = flags;
  const pool = poolNamed(args[0]);
  requireUnblanked(wanted, { source: 'machine add' });
  const app = await openApp();
  return report(out, app, await addMachine(app, { pool, keep, wanted }));
}

export async function remove({ args, flags, out, openApp }: Invocation<{ force?: boolean }>): Promise<ExitStatus> {
  const app = await openApp();
  return report(out, app, await (await orderRemoval(app, args[0] ?? '', flags.force === true)).result);
}

function commandFor(order: orders.NodeOrder): (invocation: Invocation) => Promise<ExitStatus> {
  return async ({ args, out, openApp }) => {
    const app = await openApp();
    return report(out, app, await (await order(app, args[0] ?? '')).result);
  };
}

export const cordon = commandFor(orders.cordon);
export const uncordon = commandFor(orders.uncordon);
export const drain = commandFor(orders.drain);
export const release = commandFor(orderRelease);

export async function replace({ args, out, openApp }: Invocation): Promise<ExitStatus> {
  const app = await openApp();
  return report(out, app, await replaceMachine(app, args[0] ?? ''));
}

export async function adopt({ args: ids, flags, out, openApp }: Invocation<AdoptFlags>): Promise<void> {
  const { iaas, installation } = flags;
  if ([ids.length > 0, flags.selector !== undefined, installation !== undefined].filter(Boolean).length !== 1) {
    throw new InputError('say which machines in exactly one way: their ids, --selector K=V or --installation OLD');
  }
  const selector = flags.selector && pairsFlag('--selector', flags.selector.join(','));
  const order = { pool: poolNamed(flags.pool), iaas, ids, selector, installation };
  const app = await openApp({ renameFrom: installation });
  const candidates = await findCandidates(app, { ...order, renames: app.rename !== undefined });
  if (app.rename && !flags.dryRun) await app.rename();
  const isNew = candidates.some(({ known }) => !known);
  const result = !flags.dryRun && isNew ? await adoptMachines(app, order, candidates) : undefined;
  if (result?.error !== undefined) throw new Error(result.error);
  const outcome = flags.dryRun ? 'would be adopted' : 'adopted';
  const rows = candidates.map(({ found: { id, name, type, zone }, known }) => {
    return { name, cloudId: id, type, zone, result: known ? 'already adopted' : outcome };
  });
  out.result(rows, () => {
    out.list(rows, 'There is no machine to relabel.');
    if (app.rename)
      out.line(
        `Installation ${installation} ${flags.dryRun ? 'would be' : 'is'} renamed to ${app.installation}, with its rules and history.`,
      );
  });
  // The pool can't be read under its new name until it has that.
  if (app.rename && flags.dryRun) return;
  const [reading] = await preview(app, { pool: order.pool });
  const remarks = reading ? audit(reading, { toBeAdopted: flags.dryRun }) : [];
  for (const { subject, message } of remarks) out.warn(`${subject} ${message}`);
}

function poolNamed(name: string | undefined): string {
  if (name === DEFAULT_POOL) throw new InputError('"*" is the default rule and no pool; name a pool');
  requireUnblanked(name, { path: ['the pool'] });
  return validate(ruleFields.pool.unwrap(), name, { path: ['the pool'] });
}

async function report(out: Output, { ledger, clock }: App, result: ActionResult): Promise<ExitStatus> {
  const found = await Promise.all(result.machines.map((key) => ledger.get(key)));
  const machines = found.filter((machine) => machine !== undefined);
  out.result({ ...result, machines: machines.map(shown) }, () => {
    printMachines(out, machines, clock.now());
    if (result.error !== undefined) out.line(`Failed: ${result.error}`);
  });
  return result.error === undefined ? 0 : 1;
}

function shown({ _id, epoch, identities, noticeKeys, rentedFor, earlierPrices, ...machine }: Machine): object {
  return { id: _id, ...machine, address: machine.addresses.private ?? machine.addresses.public };
}

function printMachines(out: Output, machines: Machine[], now: number, only?: string): void {
  const rows = machines.map(
    ({ _id, pool, state, origin, iaas, cloudId, metadata, addresses, createdAt, cordoned }) => ({
      id: _id,
      pool,
      state:
        state === 'unjoined' && origin !== 'created'
          ? `${state} (${origin})`
          : cordoned && state === 'active'
            ? `${state} (cordoned)`
            : state,
      iaas,
      cloudId,
      type: metadata.type,
      zone: metadata.zone,
      address: addresses.private ?? addresses.public,
      age: formatDuration(Math.max(0, Math.round((now - createdAt.getTime()) / 1000))),
    }),
  );
  out.list(rows, `The ledger has no machine${only === undefined ? '' : ` in pool ${only}`}.`);
}
