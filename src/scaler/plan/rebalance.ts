import { isTied, type Reason } from '../../model/snapshot.js';
import { best } from '../../util/collections.js';
import { plural } from '../../util/format.js';
import { asLaidOut, type Assessment, makesWorse } from './assess.js';
import type { Step } from './departures.js';
import type { Bin } from './fit/bin.js';
import { isPinned, mayRebalance } from './fit/usage.js';
import type { Transfer } from './foresee.js';
import type { Rental } from './grow/choose-offer.js';
import { canShed, Leveller, shedsFor } from './leveller.js';
import { type Pool, workOn } from './pool.js';
import { few, heldReason, nameOf, OPT_IN, reason } from './wording.js';

/** A difference in units between two nodes that is left alone. */
const TOLERATED_GAP = 2;

interface Moves {
  shed: Transfer[];
  evened: Transfer[];
}

/** `rentals` are the nodes that the same plan adds. */
export function planRebalance(assessment: Assessment, rentals: readonly Rental[]): Step {
  const { pool } = assessment;
  const ready = pool.bins.filter((bin) => bin.isReady);
  const fullest = best(ready, (a, b) => b.load - a.load);
  const emptiest = best(ready, (a, b) => a.load - b.load);
  if (!fullest || !emptiest || ready.length < 2) return { reasons: [] };
  const over = ready.filter((bin) => shedsFor(pool).some((each) => bin[each] < 0) || bin.load > pool.scaler.slots);
  if (over.length === 0 && !pool.scaler.evensOut)
    return { reasons: [reason('balanced', `No rebalance: no node is over ${pool.scaler.limit}`)] };
  const isUneven = pool.scaler.evensOut && fullest.load - emptiest.load > TOLERATED_GAP;
  const gap = `${nameOf(fullest)} runs ${plural(fullest.load, 'unit')} and ${nameOf(emptiest)} runs ${emptiest.load}`;
  if (!isUneven && over.length === 0) {
    const range = `the nodes are even enough, with ${emptiest.load < fullest.load ? `${emptiest.load} to ` : ''}${plural(fullest.load, 'unit')} each`;
    return { reasons: [reason('balanced', `No rebalance: ${range}`, { detail: `a gap of at most ${TOLERATED_GAP}` })] };
  }

  const limit = pool.rule.targetUsage ? 'the target or a limit' : 'the count or memory limit';
  const excess = `${plural(over.length, 'node')} over ${limit} (${few(over, nameOf)})`;
  const trouble = over.length > 0 ? `The pool has ${excess}` : `Node ${gap}`;
  if (pool.rule.preventRebalance)
    return { reasons: [reason('rebalance-off', `${trouble}, but preventRebalance is set`)] };
  const held = heldReason(pool.snapshot, 'rebalance', over.length > 0 ? excess : gap);
  if (held) return { reasons: [held] };

  const { shed, evened } = safeMoves(assessment, rentals, over, isUneven && pool.draining.length === 0);
  const reasons: Reason[] = [];
  if (shed.length > 0) reasons.push(reason('shed', `Moving ${plural(shed.length, 'unit')} off ${excess}`));
  if (evened.length > 0)
    reasons.push(reason('rebalance', `Moving ${plural(evened.length, 'unit')} to even out the nodes: ${gap}`));
  if (reasons.length === 0) {
    const [cause, fix] = obstacle(pool, over, over[0] ?? fullest);
    reasons.push(reason('rebalance-blocked', `${trouble}, but ${cause}`, { fix }));
  }
  return { transfers: shed.concat(evened), reasons };
}

function obstacle({ draining }: Pool, over: readonly Bin[], source: Bin): [cause: string, fix?: string] {
  if (over.length === 0 && draining.length > 0) return [`the drain of ${few(draining, nameOf)} comes first`];
  const work = workOn(source.site.node);
  if (work.some(mayRebalance)) return [`no other node has room to spare for the units of ${nameOf(source)}`];
  const loose = work.filter((unit) => !isPinned(unit));
  if (loose.length === 0) return [`the units of ${nameOf(source)} are jobs or have local data, so they stay`];
  const apps = few([...new Set(loose.map((unit) => unit.app ?? nameOf(unit)))], (app) => app);
  const mayOptIn = loose.some((unit) => unit.rebalance === false && !unit.movesToNewNode && !isTied(unit));
  return [`the units of ${apps} move only when their node is drained`, mayOptIn ? OPT_IN : undefined];
}

/** The most thorough set of moves after which the next pass has no more to rent. */
function safeMoves(assessment: Assessment, rentals: readonly Rental[], over: readonly Bin[], evensOut: boolean): Moves {
  const none = { shed: [], evened: [] };
  if (over.length === 0 && !evensOut) return none;
  const leveller = new Leveller(assessment);
  for (const bin of over) leveller.shed(bin);
  const shed = leveller.transfers.slice();
  if (evensOut) leveller.evenOut();
  // A gap that only pinned units keep open is no cause to shuffle the others.
  const evened = leveller.widestGap > TOLERATED_GAP ? leveller.transfers.slice(shed.length) : [];

  const isSafe = (moves: Moves): boolean => {
    const transfers = moves.shed.concat(moves.evened);
    return transfers.length > 0 && !makesWorse(assessment, { rentals, transfers });
  };
  const options = [
    { shed, evened },
    { shed: evened.length > 0 ? shed : [], evened: [] },
    { ...none, shed: asLaidOut(assessment, canShed) },
  ];
  return options.find(isSafe) ?? none;
}
