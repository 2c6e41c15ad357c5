import type { V1Container, V1Pod } from '@kubernetes/client-node';
import type { Resources, Unit } from '../../../model/snapshot.js';

const QUANTITY = /^([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE])i|[eE]([+-]?\d{1,19})|([numkMGTPE]))?$/;
const POWERS_OF_TEN: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

type Quantities = Record<string, string> | undefined;

/** A Kubernetes quantity, times ten to the power of `scale`. */
export function parseQuantity(quantity: string, scale = 0): number {
  const [, digits, binary, exponent, suffix = ''] = QUANTITY.exec(quantity) ?? [];
  if (digits === undefined) throw new Error(`the Kubernetes API gave "${quantity}" as a quantity`);
  // Shifting the point in the text keeps 1.1 cores at 1100 thousandths; multiplying would not.
  const value = Number(`${digits}e${scale + Number(exponent ?? POWERS_OF_TEN[suffix] ?? 0)}`);
  return binary ? value * 1024 ** ('KMGTPE'.indexOf(binary) + 1) : value;
}

/** Whole numbers, as the scheduler counts them: CPU in thousandths, and each rounded up. */
export function amountsOf(quantities: Quantities): Resources {
  const entries = Object.entries(quantities ?? {});
  return Object.fromEntries(entries.map(([name, q]) => [name, Math.ceil(parseQuantity(q, name === 'cpu' ? 3 : 0))]));
}

export function sizeOf({ cpu, memory, ...others }: Resources): Pick<Unit, 'memory' | 'cpu' | 'resources'> {
  const named = Object.entries(others).filter(([, amount]) => amount > 0);
  return { memory, cpu: cpu && cpu / 1000, resources: named.length > 0 ? Object.fromEntries(named) : undefined };
}

export function isSidecar({ restartPolicy }: V1Container): boolean {
  return restartPolicy === 'Always';
}

/** What the scheduler sets aside for a pod. */
export function effectiveRequests({ spec, status }: V1Pod): Resources {
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  // While a container is resized in place, it holds the larger of its old and new size.
  const requestsOf = ({ name, resources }: V1Container): Resources =>
    larger(amountsOf(resources?.requests), amountsOf(statuses.find((each) => each.name === name)?.resources?.requests));
  let sidecars: Resources = {};
  let starting: Resources = {};
  for (const container of spec?.initContainers ?? []) {
    const withSidecars = sum(sidecars, requestsOf(container));
    if (isSidecar(container)) sidecars = withSidecars;
    starting = larger(starting, withSidecars);
  }
  const running = (spec?.containers ?? []).map(requestsOf).reduce(sum, sidecars);
  return sum({ ...larger(running, starting), ...amountsOf(spec?.resources?.requests) }, amountsOf(spec?.overhead));
}

const sum = combiner((a, b) => a + b);
const larger = combiner(Math.max);

function combiner(combine: (a: number, b: number) => number): (a: Resources, b: Resources) => Resources {
  return (a, b) => {
    const result = { ...a };
    for (const [name, amount] of Object.entries(b)) result[name] = combine(a[name] ?? 0, amount);
    return result;
  };
}
