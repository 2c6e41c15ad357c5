import type { ObservedNode } from '../../model/observation.js';
import type { Labels, Unit } from '../../model/snapshot.js';
import { claimsOf, heldBy } from './claims.js';
import { type Container, hasFlag, labelOf, LABELS, nameOf } from './container.js';
import type { Inventory } from './inventory.js';
import { localDataOf, pinOf } from './pins.js';
import { referenceOf } from './references.js';
import { isOwnContainer } from './self.js';

/** A container that is never started stops counting as work after this long. */
const START_EXPECTED_MS = 10 * 60_000;
const DEFAULT_CPU_PERIOD = 100_000;

export const RUNS_POOLSCALE = 'runs poolscale itself';

/** Whether it is work: running, paused, restarting or about to start. */
export function isWork({ State, Created }: Container, now: number): boolean {
  if (State.Running) return true;
  return State.Status === 'created' && !State.Error && now - Date.parse(Created) < START_EXPECTED_MS;
}

/** What an engine's containers mean for its node. `poolWork` has the ids of the work on all the pool's nodes. */
export function workloadOf(
  inventory: Inventory,
  poolWork: ReadonlySet<string>,
): Pick<ObservedNode, 'units' | 'claimed' | 'localData' | 'keep'> {
  const { containers, now } = inventory;
  // While a copy's original is there, the two are one unit, in the original's place.
  const copies = containers.filter((container) => poolWork.has(labelOf(container, LABELS.movedFrom) ?? ''));
  const others = containers.filter((container) => !copies.includes(container));
  const work = others.filter((container) => isWork(container, now));
  const needed = new Set(work.flatMap(claimsOf));
  const copy = copies.find((container) => isWork(container, now));
  return {
    units: work.map((container) => unitOf(container, inventory)),
    claimed: [...new Set(others.flatMap(heldBy))].filter((claim) => !needed.has(claim)),
    ...(others.some((container) => !isWork(container, now) && localDataOf(container)) && { localData: true }),
    ...(copy && { keep: `holds a copy of ${nameOf(copy)} from a move that has not ended` }),
    ...(containers.some(isOwnContainer) && { keep: RUNS_POOLSCALE }),
  };
}

function unitOf(container: Container, inventory: Inventory): Unit {
  const { MemoryReservation, Memory, NanoCpus, CpuQuota = 0, CpuPeriod } = container.HostConfig;
  const memory = MemoryReservation || Memory;
  const cpu = NanoCpus ? NanoCpus / 1e9 : Math.max(0, CpuQuota) / (CpuPeriod || DEFAULT_CPU_PERIOD);
  const daemon = hasFlag(container, LABELS.daemon);
  const pinnedBecause = daemon ? undefined : pinOf(container, inventory);
  const selector = selectorOf(container);
  return {
    id: container.Id,
    name: nameOf(container),
    app: appOf(container),
    ...(memory ? { memory } : {}),
    ...(cpu ? { cpu } : {}),
    claims: Object.fromEntries(claimsOf(container).map((claim) => [claim, 1])),
    ...(Object.keys(selector).length > 0 && { selector }),
    ...(daemon && { daemon }),
    ...(pinnedBecause && { pinned: true, pinnedBecause }),
    ...(localDataOf(container) && { localData: true }),
    ...(labelOf(container, LABELS.rebalance) === 'false' && { rebalance: false }),
  };
}

export function appOf(container: Container): string {
  const compose = ['project', 'service'].flatMap((key) => labelOf(container, `com.docker.compose.${key}`) ?? []);
  return labelOf(container, LABELS.app) || compose.join('/') || (referenceOf(container)?.canonical ?? container.Image);
}

function selectorOf(container: Container): Labels {
  return Object.fromEntries(
    Object.entries(container.Config.Labels ?? {})
      .filter(([key]) => key.startsWith(LABELS.selector))
      .map(([key, value]) => [key.slice(LABELS.selector.length), value]),
  );
}
