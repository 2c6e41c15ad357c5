import { asked } from '../../../model/numbers.js';
import { type Dimension, DIMENSIONS, type Rule } from '../../../model/rule.js';
import { isTied, type Unit, type Used } from '../../../model/snapshot.js';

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
  hasUnknown: boolean;
  hasTied: boolean;
  stranded: Unit | undefined;
}

/** The bytes that a unit counts for, against `maxMemoryRatio` of its node. */
export function memoryOf(unit: Unit, rule: Rule): number {
  const used = rule.targetUsage && usedBy(unit)?.memory;
  if (used === undefined) return Math.ceil(unit.memory || (rule.defaultUnitMemory ?? 0));
  // The target is a share of the whole node. Memory without a target must still fit in that.
  const needed = (used * (rule.maxMemoryRatio ?? 1)) / (rule.targetUsage?.memory ?? 1);
  return Math.max(Math.ceil(unit.memory ?? 0), Math.floor(needed));
}

/** The cores that a unit counts for. */
export function cpuOf(unit: Unit, { targetUsage }: Rule): number {
  const needed = targetUsage ? (usedBy(unit)?.cpu ?? 0) / (targetUsage.cpu ?? 1) : 0;
  return Math.max(unit.cpu ?? 0, needed);
}

/** Nothing that runs uses nothing at all, so such a reading is a broken one. */
export function usedBy({ used }: { used?: Used }): Used | undefined {
  return used?.cpu || used?.memory ? used : undefined;
}

/** What has been measured of it, as opposed to worked out. */
export function measured(unit: Unit, dimension: Dimension): number | undefined {
  return unit.used?.estimated ? undefined : usedBy(unit)?.[dimension];
}

/** Under `targetUsage`: what has a target, and is neither measured nor reserved. */
export function unknownDimensions(unit: Unit, { targetUsage, defaultUnitMemory }: Rule): Dimension[] {
  if (!targetUsage || unit.daemon) return [];
  const reserved = { cpu: unit.cpu, memory: unit.memory || defaultUnitMemory };
  return DIMENSIONS.filter((each) => targetUsage[each] && !reserved[each] && measured(unit, each) === undefined);
}

export function isUnknown(unit: Unit, rule: Rule): boolean {
  return unknownDimensions(unit, rule).length > 0;
}

export function isPinned(unit: Unit): boolean {
  return !unit.daemon && Boolean(unit.pinned || unit.localData);
}

export function mayRebalance(unit: Unit): boolean {
  return !unit.daemon && !isPinned(unit) && unit.rebalance !== false && !isTied(unit) && unit.movingTo === undefined;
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
    hasUnknown: false,
    hasTied: false,
    stranded: undefined,
  };
  for (const unit of units) {
    const memory = memoryOf(unit, rule);
    const cpu = asked(cpuOf(unit, rule));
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
    if (rule.targetUsage && isUnknown(unit, rule)) contents.hasUnknown = true;
    if (unit.strandedBecause !== undefined) contents.stranded = unit;
    contents.hasTied ||= isTied(unit);
  }
  return contents;
}

function addResources(usage: Usage, resources: Record<string, number>): void {
  usage.resources ??= new Map();
  for (const name in resources) usage.resources.set(name, (usage.resources.get(name) ?? 0) + asked(resources[name]));
}

/** The most that any of them takes of each thing. */
export function mostOf(usages: readonly Usage[]): Usage {
  return combined(usages, Math.max);
}

export function totalOf(usages: readonly Usage[]): Usage {
  return combined(usages, (a, b) => a + b);
}

function combined(usages: readonly Usage[], combine: (a: number, b: number) => number): Usage {
  const all = noUsage();
  for (const usage of usages) {
    all.count = combine(all.count, usage.count);
    all.memory = combine(all.memory, usage.memory);
    all.cpu = combine(all.cpu, usage.cpu);
    usage.resources?.forEach((amount, name) => {
      all.resources ??= new Map();
      all.resources.set(name, combine(all.resources.get(name) ?? 0, amount));
    });
  }
  return all;
}
