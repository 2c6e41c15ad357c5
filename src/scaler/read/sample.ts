import type { PoolSample } from '../../demand/load/store.js';
import { asked, inWholes } from '../../model/numbers.js';
import { type Snapshot, stateOf, type Unit } from '../../model/snapshot.js';
import { contentsOf, memoryOf } from '../plan/fit/usage.js';
import { scalerOf } from '../plan/scalers/index.js';

/** The load as the planner counts it. Unknown is not zero, so a node whose units could not be read leaves none. */
export function sampleOf({ pool, rule, nodes, pending = [] }: Snapshot, time: Date): PoolSample | undefined {
  const sample = { pool, time, units: 0, pending: 0, memory: 0, cpu: 0, nodes: 0, capacity: 0 };
  const count = (unit: Unit): void => {
    if (unit.daemon) return;
    sample.units++;
    sample.memory += memoryOf(unit, rule);
    sample.cpu += asked(unit.cpu);
  };
  pending.forEach(count);
  sample.pending = sample.units;
  const scaler = scalerOf(rule);
  for (const node of nodes) {
    const state = stateOf(node);
    if (state === 'cordoned' || state === 'unready') continue;
    if (node.units === null && state !== 'booting') return undefined;
    node.units?.forEach(count);
    if (state !== 'ready') continue;
    sample.nodes++;
    sample.capacity += scaler?.capacityOf(node, contentsOf(node.units ?? [], rule).daemons) ?? 0;
  }
  return { ...sample, cpu: inWholes(sample.cpu) };
}
