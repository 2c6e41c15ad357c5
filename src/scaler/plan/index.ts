import type { Addition, Plan } from '../../model/plan.js';
import type { Rule } from '../../model/rule.js';
import { appOf, type Node, type Price, type Reason, type Snapshot, type Unit } from '../../model/snapshot.js';
import { formatMoney, plural } from '../../util/format.js';
import { assess, type Assessment, ruledOutIn } from './assess.js';
import { acts, planDepartures } from './departures.js';
import { isUnknown, unknownDimensions } from './fit/usage.js';
import { foresee, movesOf } from './foresee.js';
import { withinGroups } from './groups.js';
import { additionOf, planGrowth } from './grow/growth.js';
import { planRestore } from './grow/restore.js';
import { costOf, currenciesOf, inOneCurrency, isPriced, priceOf } from './money.js';
import { disabledOutlook, type Outlook, outlookOf, type Workings } from './outlook.js';
import { Pool, workOn } from './pool.js';
import { planRebalance } from './rebalance.js';
import { planInterruptions } from './replace/interruption.js';
import { outdatedReasons } from './replace/succession.js';
import { withScaler } from './scalers/index.js';
import { unknownOf } from './scalers/scaler.js';
import { isMaintenanceTime, scheduleReasons, windowsText } from './schedule.js';
import { isScaling, planServices } from './services/index.js';
import { dimensionsText, few, fewNodes, nameOf, reason } from './wording.js';

/** The reasons that tell of no action and no obstacle. */
export const AT_REST = [
  'enough-room',
  'no-surplus',
  'balanced',
  'enough-replicas',
  'headroom',
  'schedule',
  'forecast',
  'forecast-stands-down',
  'goal',
  'goal-learning',
  'outdated',
];

/** What a pass should do with one pool, and why. Throws where the pool can't be planned. */
export function planPool(snapshot: Snapshot): Plan {
  return planWithOutlook(snapshot).plan;
}

/** As `planPool`. The outlook costs nothing until it is called. */
export function planWithOutlook(given: Snapshot): { plan: Plan; outlook: () => Outlook } {
  const snapshot = withHolds(inOneCurrency(given));
  const prices = new Map<Addition, Price>();
  const decided = snapshot.rule.enabled ? decide(snapshot, prices) : undefined;
  const plan = decided ? withinGroups(decided.plan, snapshot) : disabledPlan(snapshot);
  const added = plan.add.map((addition) => prices.get(addition) ?? {});
  const cost = costOf(snapshot, added, plan.remove);
  const whole = { ...plan, reasons: plan.reasons.concat(snapshot.notices ?? []), ...(cost && { cost }) };
  const outlook = (): Outlook => (decided ? outlookOf(whole, decided) : disabledOutlook(whole, snapshot));
  return { plan: whole, outlook };
}

/** Enters the price of each new node in `prices`. */
function decide(given: Snapshot, prices: Map<Addition, Price>): Workings & { plan: Plan } {
  const interruptions = planInterruptions(given);
  const { snapshot, reasons: replicaReasons, services, ...replicas } = planServices(interruptions.snapshot);
  const before = assess(snapshot);
  requireMeasure(before.pool);
  const { restore, assessment } =
    snapshot.paused === undefined ? planRestore(before) : { restore: [], assessment: before };
  const { pool, needs } = assessment;
  const growth = planGrowth(assessment);
  const isGrowing = restore.length > 0 || growth.rentals.length > 0;
  const departures = interruptions.step ?? planDepartures(assessment, growth, isGrowing);
  const { remove = [], replaces, leaving, saving, unreplaceable, surplus = false } = departures;
  const rentals = departures.rentals ?? growth.rentals;
  const mayRebalance = !acts(departures) && !departures.isUnderWay && restore.length === 0 && !pool.isPartlyUnknown;
  const rebalancing = mayRebalance ? planRebalance(assessment, rentals) : undefined;
  const fitting = fittingApps(assessment);
  for (const rental of rentals) prices.set({ ...additionOf(rental), ...(replaces && { replaces }) }, rental.offer);

  const plan: Plan = {
    pool: snapshot.pool,
    add: [...prices.keys()],
    remove,
    ...(leaving && { leaving }),
    restore,
    moves: movesOf((rebalancing ?? departures).transfers ?? []),
    unplaceable: [
      ...[...needs.impossible, ...ruledOutIn(assessment)].map((item) => item.unit),
      ...needs.refused,
    ].flatMap(({ id }) => id || []),
    ...(fitting.length > 0 && { fitting }),
    ...replicas,
    reasons: mostTellingFirst([
      ...(snapshot.paused === undefined ? [] : [reason('paused', snapshot.paused)]),
      ...replicaReasons.filter(isScaling),
      ...unknowns(pool),
      ...restoreReasons(before, restore),
      ...(acts(departures) ? [...departures.reasons, ...growth.reasons] : [...growth.reasons, ...departures.reasons]),
      ...(rebalancing?.reasons ?? []),
      ...replicaReasons.filter((each) => !isScaling(each)),
      ...idleReasons(pool),
      ...outdatedReasons(pool),
      ...scheduleReasons(pool.limits, snapshot),
      ...forecastReasons(snapshot),
      ...goalReasons(pool),
    ]),
    surplus,
    ...(saving && { saving }),
    ...(unreplaceable && { unreplaceable }),
  };
  return { plan, assessment, departures, services };
}

/** The scheduler is right to refuse a unit whose place opens only once another has had a new node. */
function fittingApps({ pool, layout }: Assessment): string[] {
  const apps = new Set<string>();
  for (const bin of layout.bins.filter(({ isReady }) => isReady))
    for (const { unit, shape } of bin.guests)
      if (unit.waitsBecause !== undefined && pool.census().allowsAtOnce(bin, shape)) apps.add(appOf(unit));
  return [...apps].sort();
}

function* idleReasons(pool: Pool): Generator<Reason> {
  const idle = pool.nodes.filter(
    (node) =>
      node.state === 'cordoned' &&
      !node.leaving &&
      node.metadata?.iaas &&
      node.units &&
      pool.contentsOf(node).work.count === 0,
  );
  if (idle.length === 0) return;
  const fix = 'open it again when the work on it is done, or run "poolscale machine remove"';
  const nodes = `${plural(idle.length, 'node')} (${few(idle, nameOf)})`;
  const price = idle.every(isPriced) ? ` ${formatMoney(priceOf(idle), currenciesOf(idle)[0])} an hour` : '';
  yield reason('cordoned-idle', `The pool pays${price} for ${nodes} that someone has cordoned and that runs nothing`, {
    fix,
  });
}

function withHolds(snapshot: Snapshot): Snapshot {
  const cause = 'The pool is paused.';
  if (snapshot.paused !== undefined) return { ...snapshot, holds: { add: cause, remove: cause, rebalance: cause } };
  if (isMaintenanceTime(snapshot)) return snapshot;
  const rebalance = `Work moves only in a maintenance window: ${windowsText(snapshot.rule.maintenance)}.`;
  return { ...snapshot, holds: { rebalance, ...snapshot.holds } };
}

/** Whether the pool still has a node to spare once these have gone. If not, a later surplus waits its own time. */
export function surplusRemains(snapshot: Snapshot, { remove, moves }: Pick<Plan, 'remove' | 'moves'>): boolean {
  const leaving = new Set(remove);
  const moving = snapshot.nodes.flatMap((node) => (leaving.has(node.id) ? (node.units ?? []) : []));
  const items = new Map(moving.map((unit) => [unit.id, { unit, from: undefined }]));
  const transfers = moves.flatMap(({ unit, to }) => {
    const item = items.get(unit);
    return item ? { item, to } : [];
  });
  return planPool(foresee(snapshot, { remove, transfers })).surplus;
}

/** Whether the planner would put the unit on the node as it stands. */
export function hasRoomFor(node: Node, unit: Unit, rule: Rule): boolean {
  const { bins, shapes } = new Pool({ pool: '', rule: withScaler(rule), nodes: [node], pending: [unit] });
  return bins.some((bin) => bin.accepts(shapes.of(unit)));
}

function disabledPlan({ pool }: Snapshot): Plan {
  const reasons = [
    reason('disabled', 'The rule has enabled: false, so the pool is left alone', {
      fix: 'enable it to have the pool scaled',
    }),
  ];
  return { pool, add: [], remove: [], restore: [], moves: [], unplaceable: [], reasons, surplus: false };
}

function requireMeasure(pool: Pool): void {
  const { unmeasured, bins, scaler } = pool;
  if (unmeasured.length === 0 || bins.some((bin) => bin.isReady)) return;
  const size = unknownSize(pool);
  throw new Error(
    `${scaler.limit} needs the nodes' ${size}, which is unknown for ${few(unmeasured, nameOf)}; ` +
      `give each node its ${size}, or scale by maxContainerCount.`,
  );
}

function unknownSize({ unmeasured, scaler }: Pool): string {
  return dimensionsText(unmeasured.flatMap((node) => unknownOf(node, scaler)));
}

function* unknowns(pool: Pool): Generator<Reason> {
  const { unreadable, unmeasured, rule } = pool;
  const { doubt } = pool.snapshot;
  if (doubt !== undefined) {
    const fix = 'check the network, and that its credentials are for the right cluster or project';
    yield reason('not-credible', `Nothing is removed or moved, since ${doubt}`, { fix });
  }
  const effect = 'so nothing is removed or moved, and no room there is counted';
  const describe = (node: Node): string => (node.problem ? `${nameOf(node)}: ${node.problem}` : nameOf(node));
  const list = (nodes: Node[]): string => `${plural(nodes.length, 'node')} (${few(nodes, describe)})`;
  if (unreadable.length > 0)
    yield reason('units-unknown', `The units of ${list(unreadable)} could not be read, ${effect}`, {
      fix: 'bring the node back within reach; "poolscale check" tries it',
    });
  if (unmeasured.length > 0)
    yield reason('memory-unknown', `The ${unknownSize(pool)} of ${list(unmeasured)} is unknown, ${effect}`, {
      fix: 'have the provisioner report it',
    });
  const hosts = pool.bins.filter((bin) => bin.isReady && pool.contentsOf(bin).hasUnknown);
  const unknown = hosts.flatMap(({ site }) => workOn(site.node).filter((unit) => isUnknown(unit, rule)));
  if (unknown.length === 0) return;
  const units = `${plural(unknown.length, 'unit')} (${few(unknown, nameOf)})`;
  const kept = `${plural(hosts.length, 'node')} must stay, and nothing is moved there`;
  const what = dimensionsText(unknown.flatMap((unit) => unknownDimensions(unit, rule)));
  yield reason('usage-unknown', `There is no measured use and no reservation of ${what} for ${units}, so ${kept}`, {
    fix: 'reserve some, or see with "poolscale check" why they are not measured',
  });
}

function* restoreReasons({ pool, wanted }: Assessment, restore: string[]): Generator<Reason> {
  if (restore.length === 0) return;
  const nodes = `${plural(restore.length, 'draining node')} (${fewNodes(pool, restore)})`;
  const shortage = `The pool is short of ${plural(Math.max(1, wanted), 'node')}`;
  yield reason('restore', `${shortage}: putting ${nodes} back into service before renting`);
}

function forecastReasons({ rule, expected }: Snapshot): Reason[] {
  if (!rule.forecast) return [];
  const { message = 'The forecast stands down: the snapshot has no expected load', standsDown = !expected } =
    expected ?? {};
  return [reason(standsDown ? 'forecast-stands-down' : 'forecast', message)];
}

function goalReasons({ rule: { maxWaiting }, snapshot: { goal }, headroom }: Pool): Reason[] {
  if (!maxWaiting) return [];
  const { state, message } = goal ?? { state: 'learning', message: 'the snapshot has no learnt margin' };
  if (state === 'out-of-reach') {
    const fix = 'raise maxNodes or maxHourlyCost, or allow more waiting';
    return [reason('goal-out-of-reach', `maxWaiting ${maxWaiting} can't be met: ${message}`, { fix })];
  }
  const room = `room is kept for ${plural(headroom?.count ?? 0, 'more unit')}`;
  return state === 'learning'
    ? [reason('goal-learning', `maxWaiting ${maxWaiting} is still being learnt, and ${room}; ${message}`)]
    : [reason('goal', `For maxWaiting ${maxWaiting}, ${room}; ${message}`)];
}

/** A reader who sees only the first reason learns what is done, or what stands in the way. */
function mostTellingFirst(reasons: Reason[]): Reason[] {
  const isQuiet = ({ code }: Reason): boolean => AT_REST.includes(code);
  return [...reasons.filter((each) => !isQuiet(each)), ...reasons.filter(isQuiet)];
}
