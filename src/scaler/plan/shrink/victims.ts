import { byId } from '../../../model/numbers.js';
import { type Node, type Reason, stateOf, zoneOf } from '../../../model/snapshot.js';
import { best, groupBy, Tally } from '../../../util/collections.js';
import { plural } from '../../../util/format.js';
import type { Bin } from '../fit/bin.js';
import { isPinned } from '../fit/usage.js';
import { type Peers, usesTemplates } from '../grow/offers.js';
import { type Pool, workOn } from '../pool.js';
import { windowsText } from '../schedule.js';
import { few, nameOf, reason } from '../wording.js';

/** Why a node stays. */
export interface Kept {
  cause: keyof typeof KEPT_FOR;
  node: Node;
  /** A phrase that follows the node's name. It is built only for the few nodes that a reason names. */
  detail?: () => string;
}

/** Each cause as a phrase that follows a node's name, and what would let the node go. */
const KEPT_FOR = {
  fixed: ['was not rented by poolscale (it has no metadata.iaas)', '"poolscale machine adopt" would let it be removed'],
  protected: ['is protected'],
  'local-data': ['holds local data', 'move or delete the data to let it go'],
  pinned: [
    'holds a pinned unit',
    'it can go once that ends, and the label poolscale.disposable=true frees a job or local data',
  ],
  unsized: ['runs a unit that reserves no memory', 'reserve some, or set defaultUnitMemory'],
  unmeasured: ['runs a unit whose use is unknown'],
  stranded: ['runs a unit whose like was left without a place by the last drain'],
  busy: ['is part of a move that is still running'],
  'over-limit': ['is over maxMemoryRatio, and must shed units first'],
  'over-target': ['is over its target, and must shed units first'],
  'last-of-group': ['is the last of its kind, and tells how to rent another', 'templates in the rule would let it go'],
  'paid-hour': ['is paid for until its hour ends'],
  window: ['holds work outside a maintenance window'],
  'on-demand': ['is not a spot machine, and minOnDemand needs it'],
  'no-fit': ['is needed for its room'],
} satisfies Record<string, [phrase: string, fix?: string]>;

export function keptText({ cause, node, detail }: Kept): string {
  return `${nameOf(node)} ${detail?.() ?? KEPT_FOR[cause][0]}`;
}

/** One for each cause. */
export function keptReasons(all: readonly Kept[]): Reason[] {
  return [...groupBy(all, ({ cause }) => cause)].map(([cause, some]) => {
    const [phrase, fix] = KEPT_FOR[cause];
    const which =
      some.length === 1 || some[0]?.detail
        ? `: ${few(some, keptText)}`
        : ` (${few(some, ({ node }) => nameOf(node))}), as each ${phrase}`;
    return reason(`kept-${cause}`, `Keeping ${plural(some.length, 'node')}${which}`, { fix });
  });
}

/** For the reader who asks about this one node. */
export function keptReason({ cause, detail }: Kept): Reason {
  const [phrase, fix] = KEPT_FOR[cause];
  return reason(`kept-${cause}`, `It stays, as it ${detail?.() ?? phrase}`, { fix });
}

/** What keeps a node even from an operator's removal. */
export function whyIrremovable(pool: Pool, node: Node): Kept | undefined {
  const { keep } = node;
  if (!node.metadata?.iaas) return { cause: 'fixed', node };
  if (keep !== undefined) return { cause: 'protected', node, detail: () => keep };
  if (pool.contentsOf(node).hasPinned) return { cause: 'pinned', node, detail: () => pinText(node) };
  if (node.localData) return { cause: 'local-data', node };
  return pool.busy.has(node.id) ? { cause: 'busy', node } : undefined;
}

/** A setting is named only if it would free the node, and first, since a long text is cut short. */
function pinText(node: Node): string {
  const pinned = workOn(node).filter(isPinned);
  const unit = pinned.find((each) => !each.unpinnedBy) ?? pinned[0];
  const settings = unit?.unpinnedBy && [...new Set(pinned.map((each) => each.unpinnedBy))].join(' and ');
  const because = unit?.pinnedBecause ?? (unit?.localData ? 'has local data' : 'is pinned');
  return `${settings ? `needs ${settings} to go: it ` : ''}runs ${nameOf(unit ?? node)}, which ${because}`;
}

/** What keeps a node from the scaler, wherever its units might fit. */
export function whyMustStay(pool: Pool, bin: Bin): Kept | undefined {
  const { node } = bin.site;
  const lasting = whyIrremovable(pool, node) ?? whyStranding(pool, node) ?? pool.scaler.whyMustStay?.(pool, bin);
  if (lasting || pool.isMaintenanceTime || bin.load === 0) return lasting;
  return {
    cause: 'window',
    node,
    detail: () => `holds work, which moves only in a maintenance window: ${windowsText(pool.rule.maintenance)}`,
  };
}

function whyStranding(pool: Pool, node: Node): Kept | undefined {
  const unit = pool.contentsOf(node).stranded;
  return unit && { cause: 'stranded', node, detail: () => `runs ${nameOf(unit)}, and ${unit.strandedBecause}` };
}

/** Hands out nodes in the order in which they should go, which shifts as zones and kinds lose nodes. */
export class VictimQueue {
  /** Every candidate, the likeliest victim last. */
  readonly ranked: Bin[];
  private readonly zones: Bin[][];
  private readonly sizes = new Tally<Peers | string>();
  private readonly peersOf = new Map<string, Peers>();
  private readonly spreadsZones: boolean;
  private readonly easiest: (a: Bin, b: Bin) => number;

  constructor(pool: Pool, candidates: readonly Bin[]) {
    this.easiest = (a, b) => pool.scaler.compareWork(pool.contentsOf(a).work, pool.contentsOf(b).work);
    this.ranked = candidates.toSorted((a, b) => dearer(b, a) || this.easiest(b, a) || byId(b, a));
    this.zones = [...groupBy(this.ranked, (bin) => zoneOf(bin.site.node)).values()];
    this.spreadsZones = new Set(pool.rule.templates?.map((template) => template.zone)).size > 1;
    if (!usesTemplates(pool.snapshot)) {
      for (const peers of pool.peers()) for (const node of peers.nodes) this.peersOf.set(node.id, peers);
    }
    for (const node of pool.nodes) if (stateOf(node) === 'ready') this.count(node, 1);
  }

  next(): Bin | undefined {
    const zones = this.zones.filter((zone) => zone.length > 0);
    return best(zones, (a, b) => this.order(a.at(-1) as Bin, b.at(-1) as Bin))?.pop();
  }

  /** Without templates, the last node of its kind is all that tells how to rent another. */
  isLastOfItsKind(bin: Bin): boolean {
    const peers = this.peersOf.get(bin.id);
    return peers !== undefined && this.sizes.of(peers) <= 1;
  }

  noteRemoved(bin: Bin): void {
    this.count(bin.site.node, -1);
  }

  private count(node: Node, amount: number): void {
    const peers = this.peersOf.get(node.id);
    if (peers) this.sizes.add(peers, amount);
    this.sizes.add(zoneOf(node), amount);
  }

  /** Templates in several zones ask for spread, so there the zone outranks the load. */
  private order(a: Bin, b: Bin): number {
    const fuller = this.sizes.of(zoneOf(b.site.node)) - this.sizes.of(zoneOf(a.site.node));
    return dearer(a, b) || (this.spreadsZones ? fuller : 0) || this.easiest(a, b) || fuller || byId(a, b);
  }
}

function dearer(a: Bin, b: Bin): number {
  return (b.site.node.pricePerHour ?? 0) - (a.site.node.pricePerHour ?? 0);
}
