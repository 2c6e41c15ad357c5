import type { LeavingCause, Node, Reason, Unit } from '../../model/snapshot.js';
import { stateOf } from '../../model/snapshot.js';
import { lazy, remember } from '../../util/collections.js';
import { command, formatDuration } from '../../util/format.js';
import { among } from '../health.js';
import { planWithOutlook } from '../plan/index.js';
import type { Outlook } from '../plan/outlook.js';
import { secondsSince } from '../plan/schedule.js';
import { keptReason } from '../plan/shrink/victims.js';
import { fewNodes, reason } from '../plan/wording.js';
import { heldMachines, heldReason } from '../read/held.js';
import type { MergedNode } from '../read/nodes.js';
import type { Reading } from '../read/reading.js';
import { NO_RULE } from '../visit.js';

const UNPLANNED = reason('unplanned', 'The pool could not be planned');
const LEAVING: Record<LeavingCause, string> = {
  surplus: 'the pool can spare it',
  repair: 'it is dead',
  age: 'it has reached maxNodeAge',
  consolidation: 'cheaper nodes replace it',
  operator: 'an operator ordered that',
  outdated: 'its template has changed',
  interruption: 'its cloud is about to end it',
  drain: 'an operator ordered that',
};
const HOLDING_ALL = ['paused', 'disabled', 'not-credible', 'mass-failure', 'units-unknown', 'memory-unknown'];
const REPLACING = ['replacing', 'replacement-waits', 'replacement-failed', 'rollout-stopped', 'outdated'];

/** The first is of the one thing that was asked about. Those that follow are the pool's own, and explain it. */
export type Prospect = [Reason, ...Reason[]];

/** Working one out plans the pool again, and pages ask far more often than a pool at rest is read. */
const known = new WeakMap<Reading, Prospects>();

/** What a pool's plan means for each of its nodes, units and services. */
export class Prospects {
  private readonly outlook: Outlook | undefined;
  private readonly unplanned: Reason;
  private readonly held = lazy(() => new Map(heldMachines(this.reading).map((one) => [one.machine, one])));
  private readonly kept = lazy(() => this.outlook?.kept());
  private readonly places = lazy(() => this.placesOfWaiting());

  static of(reading: Reading): Prospects {
    return remember(known, reading, () => new Prospects(reading));
  }

  private constructor(private readonly reading: Reading) {
    const { snapshot, plan, record, errors } = reading;
    this.outlook = snapshot && plan && planWithOutlook(snapshot).outlook();
    this.unplanned = record.rule || errors.length > 0 ? UNPLANNED : NO_RULE;
  }

  ofNode({ node, machine }: MergedNode): Prospect {
    const { plan } = this.reading;
    const held = machine && this.held().get(machine._id);
    if (held) return [heldReason(held)];
    if (!plan) return [this.unplanned];
    if (plan.restore.includes(node.id)) return [reason('restore', 'It is needed again, and goes back into service')];
    if (plan.remove.includes(node.id))
      return [reason('surplus', `The next pass removes it, as ${LEAVING[plan.leaving ?? 'surplus']}`)];
    switch (stateOf(node)) {
      case 'booting':
        return [this.booting(node)];
      case 'draining': {
        const then = node.leaving === 'drain' ? 'stays closed' : 'is destroyed';
        return [reason('draining', `It is being emptied, as ${LEAVING[node.leaving ?? 'surplus']}, and then ${then}`)];
      }
      case 'cordoned':
        return [closed(node, machine?._id)];
      case 'unready':
        return [this.unready(node), ...this.pools('mass-failure', 'repair', 'replacement-waits')];
      case 'ready':
        return this.ready(node);
    }
  }

  ofWaiting({ id }: Unit): Reason {
    if (!this.outlook) return this.unplanned;
    return this.places().get(id) ?? reason('has-room', 'A node has room for it, and its scheduler has yet to place it');
  }

  ofRunning(unit: Unit, host: MergedNode): Prospect {
    const { plan, snapshot } = this.reading;
    const to = unit.movingTo ?? plan?.moves.find((move) => move.unit === unit.id)?.to;
    const nodes = (): Node[] => [...(snapshot?.nodes ?? []), ...(snapshot?.neighbours ?? [])];
    if (to !== undefined) return [reason('move', `It moves to ${fewNodes({ nodes: nodes() }, [to])}`)];
    if (unit.daemon) return [reason('daemon', 'It runs on every node, and ends with this one')];
    const pin = pinOf(unit);
    if (pin) return [reason('pinned', `It ${pin}, so it is never moved and keeps its node`)];
    const [{ code, message }, ...rest] = this.ofNode(host);
    const ofHost = reason(code, message.replace(/^It /, 'Its node '));
    return [reason('stays', 'It stays until its node is drained or the pool is rebalanced'), ofHost, ...rest];
  }

  /** Only a service of the rule has one. */
  ofService(name: string): Reason | undefined {
    return this.outlook?.services.get(name);
  }

  private booting({ createdAt }: Node): Reason {
    const { record, snapshot } = this.reading;
    const left = Math.max(0, record.waitNewNodeMs / 1000 - secondsSince(createdAt, snapshot?.now));
    return reason(
      'booting',
      `It is booting, and is given up unless it joins within ${formatDuration(Math.ceil(left))}`,
    );
  }

  private unready({ problem, keep, deadSince, metadata }: Node): Reason {
    const { rule: { repairAfter = 'off' } = {}, now } = this.reading.snapshot ?? {};
    const state = `It is unready${problem ? ` (${problem})` : ''}`;
    if (!metadata?.iaas)
      return reason('unready', `${state}, and stays, as poolscale did not rent it`, { fix: 'mend it' });
    if (keep !== undefined || repairAfter === 'off')
      return reason('unready', `${state}, and stays, as ${keep === undefined ? 'repairAfter is off' : `it ${keep}`}`);
    const left = Math.max(0, repairAfter - secondsSince(deadSince, now));
    return reason('unready', `${state}. Unless it comes back, it is replaced in ${formatDuration(Math.ceil(left))}`);
  }

  private ready(node: Node): Prospect {
    if (node.replace)
      return [
        reason('replacing', `It ${node.replace.because}, and goes once a new node has joined`),
        ...this.pools(...REPLACING),
      ];
    if (this.outlook?.surplus.includes(node.id)) {
      const [wait] = this.pools('held', 'scale-down-after', 'max-remove-at-once', 'kept-paid-hour');
      return [reason('surplus', `The pool can spare it. ${wait?.message ?? 'It goes once the nodes before it have'}`)];
    }
    const kept = this.kept()?.get(node.id);
    if (kept) return [keptReason(kept)];
    if (node.outdated)
      return [reason('outdated', 'Its template has changed, so a rollout replaces it'), ...this.pools(...REPLACING)];
    const [hold] = this.pools(...HOLDING_ALL);
    if (hold) return [reason(hold.code, 'It stays, as no node is removed at present'), hold];
    const [floor] = this.pools('min-nodes');
    if (floor) return [reason(floor.code, 'It stays for minNodes'), floor];
    return [reason('needed', "It stays, as the pool's load needs it"), ...this.pools('no-surplus', 'would-grow')];
  }

  private placesOfWaiting(): Map<string, Reason> {
    const { plan, snapshot = { nodes: [] } } = this.reading;
    const renting = reason('renting', 'A node is being rented for it');
    const groups = [
      ...(plan?.add ?? []).map(({ units = [] }) => ({ units, reason: renting })),
      ...Array.from(this.outlook?.awaited ?? [], ([id, units]) => {
        return { units, reason: reason('booting', `It waits for ${fewNodes(snapshot, [id])}, which is booting`) };
      }),
      ...(this.outlook?.denied ?? []),
    ];
    return new Map(groups.flatMap((group) => group.units.map((id) => [id, group.reason])));
  }

  private pools(...codes: string[]): Reason[] {
    return among(this.reading.plan?.reasons ?? [], codes);
  }
}

function closed({ keep, leaving }: Node, machine: string | undefined): Reason {
  if (leaving !== undefined && leaving !== 'drain')
    return reason('destroying', `It is being destroyed, as ${LEAVING[leaving]}`);
  const fix = machine && `${command('machine', 'uncordon', machine)} opens it, and "machine remove" destroys it`;
  return reason('cordoned', `It is closed to new work, and stays${keep ? `, as it ${keep}` : ''}`, { fix });
}

/** What pins a unit, as a phrase that follows its name. */
export function pinOf({ daemon, pinned, localData, pinnedBecause }: Unit): string | undefined {
  if (daemon || !(pinned || localData)) return undefined;
  return pinnedBecause ?? (localData ? 'has local data' : 'is pinned');
}
