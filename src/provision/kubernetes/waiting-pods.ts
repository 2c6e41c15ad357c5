import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import type { Bulletin } from '../provisioner.js';
import type { Events, KubeEvent } from './events.js';
import type { Pod } from './model/pod.js';

/** Of a pool's waiting pods, this many are told at a time. It is also the most that are told in one burst. */
const MOST_TOLD = 500;
const EVENTS_A_SECOND = 5;

type Verdict = Omit<KubeEvent, 'on'>;

/** Tells waiting pods whether a node is coming, at a rate that does not depend on how many there are. */
export class WaitingPods {
  private allowance = MOST_TOLD;
  private allowedAt = 0;

  constructor(
    private readonly events: Events,
    private readonly clock: Clock,
  ) {}

  tell(bulletin: Bulletin, pods: Map<string, Pod>): void {
    const now = this.clock.now();
    const earned = (Math.max(0, now - this.allowedAt) / 1000) * EVENTS_A_SECOND;
    [this.allowance, this.allowedAt] = [Math.min(MOST_TOLD, this.allowance + earned), now];
    // Each verdict on each workload gets its turn, so that a huge one leaves no other without a word.
    const queues = [...groupBy(verdictsIn(bulletin), ({ verdict }) => verdict.occasion).values()].flatMap((alike) => {
      const waiting = alike.flatMap(({ units, verdict }) => units.map((id) => ({ pod: pods.get(id), verdict })));
      return [...groupBy(waiting, ({ pod }) => pod?.profile.owner ?? pod?.uid).values()];
    });
    for (const { pod, verdict } of inTurns(queues, MOST_TOLD)) {
      if (this.allowance < 1) return;
      if (pod && this.events.record({ on: { kind: 'Pod', id: pod.id, uid: pod.uid }, ...verdict })) this.allowance--;
    }
  }
}

/** A message's figures and its machine may change from pass to pass, so neither makes a new occasion. */
function* verdictsIn({ pool, rented, denied }: Bulletin): Generator<{ units: string[]; verdict: Verdict }> {
  for (const { name, metadata, units } of rented) {
    const kind = [metadata.iaas, metadata.group, metadata.type, metadata.zone].filter(Boolean).join(' ');
    const message = `Pool ${pool} is renting the machine ${name} (${kind}) for this pod.`;
    yield { units, verdict: { type: 'Normal', reason: 'NodeRented', message } };
  }
  for (const { code, message: why, units } of denied) {
    const message = `Pool ${pool} rents no node for this pod. ${why}`;
    yield { units, verdict: { type: 'Warning', reason: 'NoNodeRented', message, occasion: code } };
  }
}

/** The first of each queue, then the second of each, and so on. */
function inTurns<Item>(queues: Item[][], most: number): Item[] {
  const taken: Item[] = [];
  for (let turn = 0, left = queues; left.length > 0 && taken.length < most; turn++) {
    for (const queue of left) taken.push(queue[turn] as Item);
    left = left.filter((queue) => queue.length > turn + 1);
  }
  return taken.slice(0, most);
}
