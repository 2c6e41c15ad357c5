import { transition } from '../../machines/states.js';
import { INSTALLATION_LABEL, isManager, ownershipLabels, POOL_LABEL, poolLabel } from '../../model/labels.js';
import { type CloudMachine, isLiving, type Machine, type MachineChange } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { InputError } from '../../util/errors.js';
import { listSome, plural } from '../../util/format.js';
import type { ActionResult } from '../act/action.js';
import { operatorDecision } from '../act/from-plan.js';
import { FORGOTTEN } from '../act/reconcile.js';
import { cloudNamed, type ScalerContext, type Uses } from '../context.js';
import { adoptedEntry, belongsToAnother } from '../read/mismatches.js';
import { idleMachine, machineNamed, operate, RefusedError, start, type Started } from './operate.js';

export interface AdoptOrder {
  pool: string;
  iaas: string;
  /** Cloud ids or names. */
  ids: string[];
  selector?: Labels;
  /** The machines of this pool under that installation. */
  installation?: string;
  /** The order renames that installation, which may have no labelled machine. */
  renames?: boolean;
}

export interface Candidate {
  found: CloudMachine;
  /** It is in this pool's ledger already. */
  known: boolean;
}

/** The machines that an order means. It is refused whole if any of them is unknown or belongs to another pool. */
export async function findCandidates(context: ScalerContext, order: AdoptOrder): Promise<Candidate[]> {
  const { pool, iaas, installation } = order;
  if (!context.clouds.has(iaas))
    throw new InputError(`--iaas ${iaas} is not in the config; use one of: ${[...context.clouds.keys()].join(', ')}`);
  const { driver } = cloudNamed(context.clouds, iaas);
  const selector =
    installation === undefined ? order.selector : { [INSTALLATION_LABEL]: installation, [POOL_LABEL]: poolLabel(pool) };
  const listed = (await driver.list(selector ?? {}, context.shutdown)).filter(({ state }) => state !== 'deleting');
  const named = order.ids.map((id) => {
    const key = listed.some((machine) => machine.id === id) ? 'id' : 'name';
    const [machine, other] = listed.filter((each) => each[key] === id);
    if (!machine) throw new InputError(`${iaas} has no machine ${id}; give the cloud's id`);
    if (other) throw new InputError(`${iaas} has several machines named ${id}; give the cloud's id`);
    if (isManager(machine))
      throw new InputError(`${id} is a manager that "poolscale up" made, and joins no pool; leave it out`);
    return machine;
  });
  const chosen = selector ? listed.filter((machine) => !isManager(machine)) : [...new Set(named)];
  if (chosen.length === 0 && !(order.renames && (await isPlausiblePool(context, pool))))
    throw new InputError(`no machine at ${iaas} has the labels ${JSON.stringify(selector)}; check them`);
  const own = new Map(
    (await context.ledger.list()).filter((m) => m.iaas === iaas && isLiving(m)).map((m) => [m.cloudId, m]),
  );
  return chosen.map((found) => {
    const entry = own.get(found.id);
    if (entry && entry.pool !== pool)
      throw new InputError(`${found.name} is in pool ${entry.pool}; "poolscale machine release" it first`);
    return { found, known: entry?.installation === context.installation };
  });
}

/** A misspelt pool must not pass for one whose machines are a group's, or that has none. */
async function isPlausiblePool({ rules, ledger }: Uses<'rules' | 'ledger'>, pool: string): Promise<boolean> {
  const machines = (await ledger.list()).filter(isLiving);
  return machines.length === 0 || [...machines, ...(await rules.list())].some((one) => one.pool === pool);
}

/** Labels the machines and enters them in the ledger. Safe to repeat. */
export async function adoptMachines(
  context: ScalerContext,
  { pool, iaas }: AdoptOrder,
  candidates: Candidate[],
): Promise<ActionResult> {
  const { driver } = cloudNamed(context.clouds, iaas);
  return operate(context, pool, {
    async choose({ record }, signal) {
      const entries = new Map<string, Machine>();
      const changes: MachineChange[] = [];
      for (const { found } of candidates) {
        const entry = adoptedEntry(context, pool, { iaas, found }, 'adopted');
        const present = record.machines.find((machine) => machine.iaas === iaas && machine.cloudId === found.id);
        const namesake = entries.get(entry._id) ?? (await context.ledger.get(entry._id));
        const key =
          !namesake || (namesake.iaas === iaas && namesake.cloudId === found.id) ? entry._id : `${iaas}:${found.id}`;
        const former = present ?? (await context.ledger.get(key));
        // Under the pool's lock no pass can take it for an orphan, and should this stop here the label is what is found.
        await driver.setLabels?.(found.id, ownershipLabels(context.installation, pool), signal);
        const { _id, epoch, identities, state, ...fresh } = entry;
        // A driver that can't relabel leaves the old label, which must not read as another installation's claim.
        const installation = driver.setLabels
          ? context.installation
          : (found.labels[INSTALLATION_LABEL] ?? context.installation);
        const origin =
          present && belongsToAnother(context.clouds, present, found.labels) ? entry.origin : present?.origin;
        if (present) await context.ledger.update(present, { installation, origin });
        else if (former)
          changes.push(transition(former, state, { ...FORGOTTEN, ...fresh, installation, provisioner: undefined }));
        else entries.set(key, { ...entry, _id: key, installation });
      }
      const names = candidates.map(({ found }) => found.name || found.id);
      const message = `${context.owner} adopted ${plural(names.length, 'machine')}: ${listSome(names)}.`;
      return { ...operatorDecision('adopt', message), entries: [...entries.values()], changes };
    },
  });
}

/** Gives a machine up, unharmed: its labels come off and its entry goes. */
export async function orderRelease(context: ScalerContext, id: string): Promise<Started> {
  const { _id: key, pool } = await machineNamed(context, id);
  return start(context, pool, {
    async choose({ record }, signal) {
      const machine = idleMachine(record, key);
      if (['creating', 'draining', 'restoring'].includes(machine.state)) {
        throw new RefusedError(`${key} is still ${machine.state}; "poolscale run-once" settles that first`);
      }
      // Labels first: a machine that kept them would come back as an orphan if the ledger were lost.
      const cloud = context.clouds.get(machine.iaas);
      const current = await cloud?.lookUp(machine, signal);
      if (
        current?.labels[INSTALLATION_LABEL] === machine.installation &&
        !belongsToAnother(context.clouds, machine, current.labels)
      ) {
        await cloud?.driver.setLabels?.(current.id, { [INSTALLATION_LABEL]: null, [POOL_LABEL]: null }, signal);
      }
      const message = `${context.owner} released ${key}, which goes on running.`;
      return { ...operatorDecision('release', message), changes: [transition(machine, 'released')] };
    },
  });
}
