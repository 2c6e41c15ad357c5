import type { Plan } from '../../model/plan.js';
import type { Reason, Snapshot, Unit } from '../../model/snapshot.js';
import { groupBy } from '../../util/collections.js';
import { type Assessment, ruledOutIn } from './assess.js';
import type { Step } from './departures.js';
import type { Item } from './fit/bin.js';
import { GROUP_BOUNDS } from './groups.js';
import { LOOSEN, nothingFits, soldOutIn } from './grow/growth-reasons.js';
import { type Kept, whyMustStay } from './shrink/victims.js';
import { reason } from './wording.js';

/** The reasons for which a node that is needed is not rented, the most telling first. None of them names a unit. */
const LIMITS = [
  ...['paused', 'max-nodes', 'max-hourly-cost', 'price-unknown', GROUP_BOUNDS, 'group-max', 'held'],
  ...['breaker-open', 'backing-off', 'template-unavailable', 'group-unanswered', 'size-unknown'],
];

/** Pending units that get no node. The reason is written for the owner of any one of them, and names no other. */
export interface Denial {
  reason: Reason;
  units: string[];
}

/** What a plan means for single units and nodes. */
export interface Outlook {
  /** The pending units that each booting node has room for. */
  awaited: Map<string, string[]>;
  denied: Denial[];
  /** The nodes that go if the surplus lasts. */
  surplus: string[];
  /** The ready nodes that something of their own keeps. */
  kept(): Map<string, Kept>;
  /** Why each of the rule's services has its count. */
  services: Map<string, Reason>;
}

/** What the planner found on its way to a plan. */
export interface Workings extends Pick<Outlook, 'services'> {
  assessment: Assessment;
  departures: Step;
}

export function outlookOf(plan: Plan, { assessment, departures, services }: Workings): Outlook {
  const { pool } = assessment;
  const booting = assessment.layout.bins.filter((bin) => !bin.isReady);
  return {
    awaited: new Map(booting.map(({ id, guests }) => [id, pendingAmong(guests)])),
    denied: [...denials(plan, assessment)].filter(({ units }) => units.length > 0),
    surplus: departures.surplusNodes?.() ?? [],
    kept() {
      const lasting = pool.bins.flatMap((bin) => (bin.isReady && whyMustStay(pool, bin)) || []);
      return new Map([...lasting, ...(departures.kept ?? [])].map((kept) => [kept.node.id, kept]));
    },
    services,
  };
}

export function disabledOutlook({ reasons }: Plan, { pending = [] }: Snapshot): Outlook {
  const units = idsOf(pending);
  const denied = reasons.slice(0, 1).map((why) => ({ reason: why, units }));
  return { awaited: new Map(), denied, surplus: [], kept: () => new Map(), services: new Map() };
}

function* denials(plan: Plan, assessment: Assessment): Generator<Denial> {
  const { pool, needs, layout } = assessment;
  const limitAmong = (codes: string[]): Reason | undefined =>
    codes.map((code) => plan.reasons.find((each) => each.code === code)).find(Boolean);
  const rentedFor = new Set(plan.add.flatMap(({ units = [] }) => units));
  const cut = layout.rentals.flatMap(({ bin }) => pendingAmong(bin.guests)).filter((id) => !rentedFor.has(id));
  const limit = limitAmong(LIMITS);
  if (limit) yield { reason: limit, units: cut };

  const ruledOut = new Set(ruledOutIn(assessment));
  const rules = 'No node, old or new, would let it keep its spread, affinity and anti-affinity';
  yield { reason: reason('ruled-out', rules, { fix: LOOSEN }), units: pendingAmong([...ruledOut]) };
  const soldOut = new Set(soldOutIn(assessment));
  const cause = limitAmong(['backing-off', 'template-unavailable', 'breaker-open', 'group-max'])?.message ?? '';
  const unavailable = reason('unavailable', `What would hold it can't be rented at present. ${cause}`.trim());
  yield { reason: unavailable, units: pendingAmong([...soldOut]) };
  const unfit = pendingAmong([
    ...needs.impossible,
    ...layout.homeless.filter((item) => !ruledOut.has(item) && !soldOut.has(item)),
  ]);
  if (unfit.length > 0) yield { reason: nothingFits(pool, 'unplaceable', 'No node could hold it'), units: unfit };

  for (const [message, units] of groupBy(needs.refused, whyRefused)) {
    const code = units[0]?.disputed === 'waiting' ? 'scheduler-refuses' : 'refused';
    yield { reason: reason(code, message), units: idsOf(units) };
  }
}

function whyRefused({ disputed, refusedBecause }: Unit): string {
  if (disputed === 'waiting')
    return 'The scheduler goes on refusing it where poolscale sees room, so its workload gets one trial machine at a time';
  return `New machines did not help (${refusedBecause ?? 'they had room, and it went on waiting'})`;
}

function pendingAmong(items: readonly Item[]): string[] {
  return idsOf(items.filter(({ cause }) => cause === 'pending').map(({ unit }) => unit));
}

function idsOf(units: readonly Unit[]): string[] {
  return units.map(({ id }) => id).filter(Boolean);
}
