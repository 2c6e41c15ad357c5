import type { Addition } from '../../model/plan.js';
import { groupKey, type Labels } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { InputError } from '../../util/errors.js';
import { formatMoney, plural } from '../../util/format.js';
import type { ActionResult } from '../act/action.js';
import { newEntries, operatorDecision } from '../act/from-plan.js';
import { provisionerNamed, type ScalerContext } from '../context.js';
import { checkPoolName } from '../named-pool.js';
import { unlaunchedMembers } from '../plan/groups.js';
import { planPool } from '../plan/index.js';
import { hourlySpend, inOneCurrency, isUnpriced, paidHoursText } from '../plan/money.js';
import { withScaler } from '../plan/scalers/index.js';
import { limitsOf } from '../plan/schedule.js';
import { boundsOf } from '../read/groups.js';
import type { Reading } from '../read/reading.js';
import { readStored } from '../read/stored.js';
import { operate } from './operate.js';

export interface AddOrder {
  pool: string;
  /** Leave it for inspection if it fails to join. */
  keep?: boolean;
  /** Chooses among the rule's templates or, without any, says what to rent. */
  wanted: { iaas?: string; type?: string; zone?: string; image?: string };
}

/** Rents one machine and waits for it to join. */
export async function addMachine(context: ScalerContext, order: AddOrder): Promise<ActionResult> {
  const warning = checkPoolName(await readStored(context), order.pool);
  if (warning !== undefined) context.log.warn(warning);
  return operate(context, order.pool, {
    choose(reading) {
      const { record } = reading;
      if (record.error) throw new Error(record.error);
      const addition = additionFor(context, reading, defined(order.wanted));
      requireRoom(reading, addition);
      const { name } = provisionerNamed(context, record.rule?.provisioner);
      const entries = newEntries(context, reading, name, [addition]).map((entry) => ({ ...entry, keep: order.keep }));
      return {
        ...operatorDecision('add', `${context.owner} asked for one more machine.`, { add: [addition] }),
        entries,
      };
    },
  });
}

function requireRoom({ record, nodes, snapshot, groups }: Reading, { metadata }: Addition): void {
  if (!record.rule) return;
  const { maxHourlyCost } = record.rule;
  const { maxNodes } = snapshot ? limitsOf(snapshot) : record.rule;
  const all = unlaunchedMembers(boundsOf(groups));
  // One of its own group is the very member that it will get.
  const own = all.find((member) => groupKey(member.metadata ?? {}) === groupKey(metadata));
  const unlaunched = all.filter((member) => member !== own);
  const size = (nodes?.length ?? record.machines.length) + unlaunched.length;
  if (size >= maxNodes)
    throw new Error(`pool ${record.pool} has ${plural(size, 'node')} and maxNodes is ${maxNodes}; raise it first`);
  if (maxHourlyCost === undefined) return;
  const grown =
    snapshot && inOneCurrency({ ...snapshot, nodes: [...snapshot.nodes, ...unlaunched, { id: '', metadata }] });
  if (!grown || grown.nodes.some(isUnpriced))
    throw new Error(`the price of pool ${record.pool} is unknown, so maxHourlyCost stops its growth`);
  if (hourlySpend(grown) > maxHourlyCost) {
    const cost = `${formatMoney(hourlySpend(grown))} an hour${paidHoursText(grown)}`;
    throw new Error(`pool ${record.pool} would cost ${cost} and maxHourlyCost is ${maxHourlyCost}; raise it first`);
  }
}

function additionFor(context: ScalerContext, reading: Reading, wanted: Labels): Addition {
  const { record } = reading;
  const suits = ({ metadata }: Addition): boolean =>
    Object.entries(wanted).every(([key, value]) => metadata[key] === value);
  const planned = plannersChoice(reading);
  const offers = reading.catalogue?.rentable.toSorted(
    (a, b) => Number(Boolean(a.unavailable)) - Number(Boolean(b.unavailable)),
  );
  const templates = (offers ?? []).map(({ metadata, index }) => ({ metadata, template: index }));
  if (templates.length > 0) {
    const chosen = [...planned, ...templates].find(suits);
    if (chosen) return chosen;
    throw new InputError(
      `no template of pool ${record.pool} has ${JSON.stringify(wanted)}; add one to its rule, or drop the flag`,
    );
  }
  const [only, ...others] = context.clouds.keys();
  const copied = planned.find(({ metadata }) => (wanted.iaas ?? metadata.iaas) === metadata.iaas)?.metadata;
  const iaas = wanted.iaas ?? copied?.iaas ?? (others.length === 0 ? only : undefined);
  if (iaas === undefined || !context.clouds.has(iaas)) {
    const known = [...context.clouds.keys()].join(', ') || 'none';
    throw new InputError(
      `pool ${record.pool} has no template and no machine to copy; give --iaas (the config has: ${known})`,
    );
  }
  return { metadata: { ...copied, ...wanted, iaas } };
}

/** What the planner would rent if the pool's minimum were one higher. */
function plannersChoice({ snapshot }: Reading): Addition[] {
  if (!snapshot) return [];
  const minNodes = snapshot.nodes.length + 1;
  const limits = { minNodes, maxNodes: minNodes, schedules: [], maxHourlyCost: undefined };
  const rule = { ...withScaler(snapshot.rule), enabled: true, ...limits };
  try {
    const nodes = snapshot.nodes.map(({ replace, outdated, ...node }) => node);
    const { add } = planPool({
      ...snapshot,
      rule,
      nodes,
      pending: [],
      holds: {},
      paused: undefined,
      groups: undefined,
    });
    return add.slice(0, 1).map(({ metadata, template }) => ({ metadata, template }));
  } catch {
    return [];
  }
}
