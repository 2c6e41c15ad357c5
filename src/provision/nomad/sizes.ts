import type { Capacity, Resources, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import type { Group, NomadNode, Task } from './replies.js';

const MIB = 2 ** 20;
/** For a pool with no node to go by. Few rented cores are slower. */
const USUAL_MHZ_PER_CORE = 2000;

/**
 * Nomad counts CPU in MHz, and a catalogue in cores. A pool's units and nodes are converted at one rate, so what fits on
 * a node is the same in both. It is that of the slowest core, so that a new machine has at least what it is counted for.
 */
export function slowestCore(nodes: NomadNode[]): number {
  const rates = nodes.map(({ NodeResources: { Cpu } }) => Cpu.CpuShares / Cpu.TotalCpuCores);
  const slowest = rates.reduce((least, rate) => (rate > 0 && rate < least ? rate : least), Infinity);
  return Number.isFinite(slowest) ? slowest : USUAL_MHZ_PER_CORE;
}

export function capacityOf(node: NomadNode, mhzPerCore: number): Capacity {
  const { NodeResources: all, ReservedResources: reserved } = node;
  const healthy = all.Devices.map(({ Type, Instances }): Amount => [Type, Instances.filter((i) => i.Healthy).length]);
  return defined({
    memory: (all.Memory.MemoryMB - (reserved?.Memory.MemoryMB ?? 0)) * MIB,
    cpu: (all.Cpu.CpuShares - (reserved?.Cpu.CpuShares ?? 0)) / mhzPerCore,
    resources: totals(healthy),
    maxUnits: node.NodeMaxAllocs || undefined,
  });
}

export function sizeOf({ Tasks }: Group, mhzPerCore: number): Pick<Unit, 'memory' | 'cpu' | 'resources'> {
  const devices = Tasks.flatMap((task) => task.Resources.Devices);
  return defined({
    memory: peak(Tasks, ({ MemoryMB, SecretsMB }) => MemoryMB + SecretsMB) * MIB,
    cpu: peak(Tasks, ({ CPU, Cores }) => Cores * mhzPerCore || CPU) / mhzPerCore,
    // A device's name is TYPE, VENDOR/TYPE or VENDOR/TYPE/MODEL.
    resources: totals(devices.map(({ Name, Count }) => [Name.split('/')[1] ?? Name, Count])),
  });
}

/** Whether the node keeps a port for itself. Its list is such as `22,8500-8600`. */
export function reservesPort({ ReservedResources }: NomadNode, port: number): boolean {
  return (ReservedResources?.Networks.ReservedHostPorts ?? '').split(',').some((range) => {
    const [from = NaN, to = from] = range.split('-').map((end) => parseInt(end, 10));
    return from <= port && port <= to;
  });
}

/** Tasks that end before the main ones start, or start after they end, use the same room. */
function peak(tasks: Task[], amountOf: (resources: Task['Resources']) => number): number {
  const phases = { throughout: 0, before: 0, main: 0, after: 0 };
  for (const { Lifecycle, Resources } of tasks) {
    const early = Lifecycle?.Sidecar ? 'throughout' : 'before';
    const phase = Lifecycle?.Hook === 'prestart' ? early : Lifecycle?.Hook === 'poststop' ? 'after' : 'main';
    phases[phase] += amountOf(Resources);
  }
  return phases.throughout + Math.max(phases.before, phases.main, phases.after);
}

type Amount = [name: string, count: number];

function totals(amounts: Amount[]): Resources | undefined {
  const sums = new Map<string, number>();
  for (const [name, count] of amounts) sums.set(name, (sums.get(name) ?? 0) + count);
  return sums.size > 0 ? Object.fromEntries(sums) : undefined;
}
