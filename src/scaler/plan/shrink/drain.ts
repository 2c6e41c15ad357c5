import type { Move } from '../../../model/plan.js';
import type { Node, Snapshot } from '../../../model/snapshot.js';
import { Bin, type Item, tightestFirst } from '../fit/bin.js';
import { Board } from '../fit/board.js';
import { movesOf, reopened } from '../foresee.js';
import { Pool } from '../pool.js';
import { few, nameOf } from '../wording.js';
import { Evacuation } from './evacuation.js';
import { strandedText } from './removal.js';
import { anchorOf, keptText } from './victims.js';

/** The proof that one node can be emptied on an operator's order, which no limit, timer or hold stands against. */
export function planDrain(snapshot: Snapshot, nodeId: string): { moves: Move[] } | { blocked: string } {
  const node = snapshot.nodes.find(({ id }) => id === nodeId);
  const name = nameOf({ id: nodeId });
  if (!node) return { blocked: `Pool ${snapshot.pool} has no node ${name}.` };
  const victim = reopened(node);
  if (node.state === 'booting') victim.units ??= [];
  const pool = new Pool({ ...snapshot, nodes: snapshot.nodes.map((each) => (each === node ? victim : each)) });
  const anchor = anchorOf(pool, victim);
  if (anchor) return { blocked: `Node ${keptText(anchor)}.` };
  if (pool.unreadable.length > 0) return { blocked: `The units of ${few(pool.unreadable, nameOf)} could not be read.` };

  const spread = evacuate(pool, victim, 'spread');
  const outcome = 'moves' in spread ? spread : evacuate(pool, victim, 'pack');
  return 'moves' in outcome
    ? outcome
    : { blocked: `Removing ${name} ${strandedText(outcome)} on the other ready nodes.` };
}

/** The moves, or the unit that has nowhere to go. Units of nodes that are draining already get their room first. */
function evacuate(pool: Pool, victim: Node, manner: 'spread' | 'pack'): { moves: Move[] } | Item {
  const others = pool.bins.filter((bin) => bin.isReady && bin.id !== victim.id).map((bin) => bin.copy());
  others.sort(tightestFirst);
  new Board(others, pool.extremes).pack(pool.inPackingOrder(pool.leaving));
  const evacuation = new Evacuation(pool, [...others, Bin.of(victim, pool.contentsOf(victim), pool.scaler)]);
  const stranded = evacuation[manner]([victim.id]);
  return stranded ?? { moves: movesOf(evacuation.transfers()) };
}
