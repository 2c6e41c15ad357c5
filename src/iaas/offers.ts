import { ARCH_LABEL } from '../model/choice.js';
import type { Labels, Resources } from '../model/snapshot.js';
import { defined } from '../util/collections.js';

export interface TypeSize {
  name: string;
  cpu: number;
  memory: number;
  resources: Resources;
}

/** Where any of several types may come, only what all of them have can be counted on. */
export function leastOf(types: TypeSize[]): Omit<TypeSize, 'name'> {
  const least = (amount: (type: TypeSize) => number): number => Math.min(...types.map(amount));
  const names = types.flatMap(({ resources }) => Object.keys(resources));
  const resources = Object.fromEntries(names.map((name) => [name, least((type) => type.resources[name] ?? 0)]));
  return { cpu: least(({ cpu }) => cpu), memory: least(({ memory }) => memory), resources };
}

export function theOnly<T>(values: T[]): T | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}

/** The file system takes some of a disk, and by default the kubelet keeps a tenth free. */
const USABLE_SHARE_OF_DISK = 0.85;

/** What pods can ask for on a machine with a root disk of this size. */
export function diskResources(bytes: number | undefined): Resources {
  return bytes ? { 'ephemeral-storage': Math.floor(bytes * USABLE_SHARE_OF_DISK) } : {};
}

/** Kubernetes' usual labels, as far as they are sure of a machine that may have any of these types. */
export function usualLabels(
  types: string[],
  architectures: (string | undefined)[],
  zone?: string,
  region?: string,
): Labels {
  return defined({
    'kubernetes.io/os': 'linux',
    [ARCH_LABEL]: theOnly(architectures),
    'node.kubernetes.io/instance-type': theOnly(types),
    'topology.kubernetes.io/region': region,
    'topology.kubernetes.io/zone': zone,
  }) as Labels;
}
