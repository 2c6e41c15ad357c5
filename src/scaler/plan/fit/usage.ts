import { asked } from '../../../model/numbers.js';
import type { Rule } from '../../../model/rule.js';
import type { Unit } from '../../../model/snapshot.js';

/** What a set of units takes. */
export interface Usage {
  count: number;
  memory: number;
  cpu: number;
  resources: Map<string, number> | undefined;
}

/** A node's units, summed up in one walk. */
export interface Contents {
  work: Usage;
  daemons: Usage;
  largestMemory: number;
  smallestMemory: number;
  smallestCpu: number;
  hasPinned: boolean;
  hasMoving: boolean;
}

export function memoryOf(unit: Unit, rule: Rule): number {
  return Math.ceil(unit.memory || (rule.defaultUnitMemory ?? 0));
}

export function isPinned(unit: Unit): boolean {
  return !unit.daemon && Boolean(unit.pinned || unit.localData);
}

export function mayRebalance(unit: Unit): boolean {
  return !unit.daemon && !isPinned(unit) && unit.rebalance !== false && unit.movingTo === undefined;
}

export function noUsage(): Usage {
  return { count: 0, memory: 0, cpu: 0, resources: undefined };
}

export function contentsOf(units: readonly Unit[], rule: Rule): Contents {
  const contents: Contents = {
    work: noUsage(),
    daemons: noUsage(),
    largestMemory: 0,
    smallestMemory: Infinity,
    smallestCpu: Infinity,
    hasPinned: false,
    hasMoving: false,
  };
  for (const unit of units) {
    const memory = memoryOf(unit, rule);
    const cpu = asked(unit.cpu);
    const usage = unit.daemon ? contents.daemons : contents.work;
    usage.count++;
    usage.memory += memory;
    usage.cpu += cpu;
    if (unit.resources) addResources(usage, unit.resources);
    if (unit.daemon) continue;
    if (memory > contents.largestMemory) contents.largestMemory = memory;
    if (memory < contents.smallestMemory) contents.smallestMemory = memory;
    if (cpu < contents.smallestCpu) contents.smallestCpu = cpu;
    if (unit.pinned || unit.localData) contents.hasPinned = true;
    if (unit.movingTo !== undefined) contents.hasMoving = true;
  }
  return contents;
}

function addResources(usage: Usage, resources: Record<string, number>): void {
  usage.resources ??= new Map();
  for (const name in resources) usage.resources.set(name, (usage.resources.get(name) ?? 0) + asked(resources[name]));
}

/** The most that any of them takes of each thing. */
export function mostOf(usages: readonly Usage[]): Usage {
  const most = noUsage();
  for (const usage of usages) {
    most.count = Math.max(most.count, usage.count);
    most.memory = Math.max(most.memory, usage.memory);
    most.cpu = Math.max(most.cpu, usage.cpu);
    usage.resources?.forEach((amount, name) => {
      most.resources ??= new Map();
      most.resources.set(name, Math.max(most.resources.get(name) ?? 0, amount));
    });
  }
  return most;
}
