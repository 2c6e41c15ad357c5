import { countOrShareOf } from '../../../model/numbers.js';
import type { Reason } from '../../../model/snapshot.js';
import { formatDuration, plural } from '../../../util/format.js';
import type { Assessment } from '../assess.js';
import { acts, type Step } from '../departures.js';
import { BinIndex } from '../fit/bin-index.js';
import type { Bin } from '../fit/bin.js';
import type { Pool } from '../pool.js';
import { allowanceOf } from '../scalers/index.js';
import type { Allowance } from '../scalers/scaler.js';
import { paidTimeLeft, secondsSince } from '../schedule.js';
import { few, fewNodes, heldReason, nameOf, reason } from '../wording.js';
import { neighbourBins } from './evacuation.js';
import { findRemoval, type Removal } from './removal.js';
import { type Kept, keptReasons } from './victims.js';

/** Naming more of a large surplus would take long, and they come next in any case. */
const MOST_FORETOLD = 100;

/** Useless nodes go first, whatever the formula makes of their room. */
export function planShrinking(assessment: Assessment): Step {
  const { bins } = assessment.pool;
  const useless = bins.filter((bin) => bin.isReady && bin.load === 0 && bin.site.node.useless);
  if (useless.length === 0) return shrinkAsUsual(assessment);
  const figures = `${plural(useless.length, 'node')} took none of the work that ${useless.length > 1 ? 'they were' : 'it was'} rented for`;
  const spared = bins.filter((bin) => !useless.includes(bin)).map(({ id }) => id);
  const givingBack = shrinkBy(assessment, { nodes: useless.length, figures }, spared);
  if (acts(givingBack)) return givingBack;
  const usual = shrinkAsUsual(assessment);
  return acts(usual) || !givingBack.surplus ? usual : givingBack;
}

/** Where the pool has no node to spare by itself, one may hold only units that other pools have room for. */
function shrinkAsUsual(assessment: Assessment): Step {
  const { pool } = assessment;
  const own = shrinkBy(assessment, allowanceOf(assessment));
  const outside = own.surplus || pool.supply <= pool.limits.minNodes ? [] : neighbourBins(pool);
  if (outside.length === 0) return own;
  const index = new BinIndex(outside, pool.openExtremes);
  const mayLeave = ({ load, site }: Bin): boolean =>
    load > 0 && (site.node.units ?? []).every((unit) => unit.daemon || index.firstFit(pool.shapes.of(unit)));
  const spared = pool.bins.filter((bin) => !bin.isReady || !mayLeave(bin)).map(({ id }) => id);
  const nodes = pool.bins.length - spared.length;
  const figures = `The units of ${plural(nodes, 'node')} may run outside the pool`;
  const shared = shrinkBy({ ...assessment, outside }, { nodes, figures }, spared);
  return shared.surplus ? shared : own;
}

function shrinkBy(assessment: Assessment, allowance: Allowance, spared: string[] = []): Step {
  const { pool } = assessment;
  const { nodes, figures, detail } = allowance;
  if (nodes === 0) return { reasons: [noSurplus(pool, allowance)] };

  const aboveMinimum = pool.supply - pool.limits.minNodes;
  const kept = `minNodes keeps ${plural(pool.limits.minNodes, 'node')}`;
  const atMinimum = reason('min-nodes', `${figures}, but ${kept}`, { fix: 'lower it to let one go', detail });
  if (aboveMinimum <= 0) return { reasons: [atMinimum] };
  const wanted = Math.min(nodes, aboveMinimum);
  const atOnce = mostAtOnce(pool);
  const waits = [surplusWait(pool), heldReason(pool.snapshot, 'remove', `up to ${plural(wanted, 'node')}`)];
  const isWaiting = atOnce === 0 || waits.some(Boolean);
  // While it must wait, one node that could go is all that `surplus` needs.
  const sought = isWaiting ? 1 : Math.min(wanted, atOnce);
  const removal = isWaiting
    ? findRemoval(assessment, sought, spared)
    : findUnpaidRemoval(assessment, sought, wanted, spared);
  const { victims, transfers } = removal;
  const surplusNodes = (): string[] =>
    victims.length >= wanted ? victims : findRemoval(assessment, Math.min(wanted, MOST_FORETOLD), spared).victims;
  const allows = `${figures}, so up to ${plural(nodes, 'node')} could go`;
  if (victims.length === 0) {
    // The surplus timer keeps running during a paid hour, or the wait would start again each time.
    const surplus = removal.kept.some(({ cause }) => cause === 'paid-hour');
    const reasons = [reason('all-kept', `${allows}, but each must stay`, { detail }), ...whyKept(removal)];
    return { reasons, kept: removal.kept, surplus, surplusNodes: surplus ? surplusNodes : undefined };
  }

  const names = fewNodes(pool, victims);
  const limited = atOnce < wanted && victims.length >= atOnce ? atOnceReason(pool, atOnce) : undefined;
  if (isWaiting) {
    const reasons = [
      reason('surplus', `${allows}, ${names} first`, { detail }),
      ...waits,
      atOnce === 0 ? limited : undefined,
    ];
    return { reasons: reasons.filter((each) => each !== undefined), surplus: true, surplusNodes };
  }
  const removing = `removing ${names}, with ${plural(transfers.length, 'unit')} to move`;
  const reasons = [reason('surplus', `${allows}: ${removing}`, { detail })];
  if (limited) reasons.push(limited);
  if (victims.length < sought) reasons.push(...whyKept(removal));
  if (victims.length === aboveMinimum && nodes > aboveMinimum) reasons.push(atMinimum);
  return { remove: victims, transfers, kept: removal.kept, surplus: true, surplusNodes, reasons };
}

function noSurplus({ supply, limits: { minNodes } }: Pool, { figures, until, detail }: Allowance): Reason {
  const when = until ?? (minNodes === 0 ? 'there is no work' : undefined);
  const outlook = supply > minNodes && when ? `. One can go once ${when}` : '';
  return reason('no-surplus', `${figures}, so no node can be spared${outlook}`, { detail });
}

export function surplusWait({ snapshot: { now, surplusSince }, rule }: Pool): Reason | undefined {
  const lasted = secondsSince(surplusSince, now);
  if (rule.scaleDownAfter === 0 || lasted >= rule.scaleDownAfter) return undefined;
  const left = `${formatDuration(rule.scaleDownAfter - lasted)} to go`;
  const message = `The removal waits in case the load comes back, with ${left} of scaleDownAfter ${formatDuration(rule.scaleDownAfter)}`;
  return reason('scale-down-after', message, { detail: `the surplus has lasted ${formatDuration(lasted)}` });
}

export function mostAtOnce({ rule, nodes, draining }: Pool): number {
  return Math.max(0, Math.max(1, countOrShareOf(rule.maxRemoveAtOnce, nodes.length)) - draining.length);
}

function atOnceReason({ rule, nodes, draining }: Pool, atOnce: number): Reason {
  const others = draining.length > 0 ? `the rest wait for the drain of ${few(draining, nameOf)}` : 'the rest follow';
  return reason('max-remove-at-once', `maxRemoveAtOnce ${rule.maxRemoveAtOnce} lets ${atOnce} go now, and ${others}`, {
    detail: `${plural(nodes.length, 'node')}, ${draining.length} of them draining`,
  });
}

function whyKept({ kept, wouldGrow }: Removal): Reason[] {
  const reasons = keptReasons(kept);
  if (wouldGrow) reasons.push(reason('would-grow', 'No more nodes are removed, since the next pass would rent again'));
  return reasons;
}

/**
 * Up to `most` of the `surplus` nodes, less those whose hour is paid for. Another node goes in the place of such a one
 * only if it has no more units to move.
 */
function findUnpaidRemoval(assessment: Assessment, most: number, surplus: number, staying: string[]): Removal {
  const { bins, snapshot } = assessment.pool;
  const timeLeft = (bin: Bin): number => paidTimeLeft(snapshot, bin.site.node);
  if (!bins.some(timeLeft)) return findRemoval(assessment, most, staying);
  const regardless = findRemoval(assessment, surplus, staying);
  const chosen = new Set(regardless.victims);
  const victims = bins.filter(({ id }) => chosen.has(id));
  if (victims.length === 0) return regardless;

  const mostLoad = victims.reduce((load, bin) => Math.max(load, bin.load), 0);
  const spared = bins.filter((bin) => timeLeft(bin) > 0 || bin.load > mostLoad).map(({ id }) => id);
  const removal = findRemoval(assessment, most, [...staying, ...spared]);
  const paid = victims.filter(timeLeft).map((bin): Kept => {
    return {
      cause: 'paid-hour',
      node: bin.site.node,
      detail: () => `is paid for ${formatDuration(timeLeft(bin))} more`,
    };
  });
  return { ...removal, kept: [...paid, ...removal.kept] };
}
