import type { Evaluation } from './state.js';

/** Nomad's terms for why it passed a node over, each with what such nodes do. */
const PHRASES: [term: RegExp, phrase: string][] = [
  [/^(memory|cpu|disk)$/, 'have too little free $1'],
  [/^cores$/, 'have too few free cores'],
  [/^max allocation exceeded$/, 'are at their node_max_allocs'],
  [/^network: reserved port collision (.*)$/s, 'have the port $1 in use'],
  [/^(devices: .*|device oversubscribed)$/s, 'have too few free devices'],
  [/^missing drivers$/, "lack a task's driver"],
  [/^missing devices$/, 'lack a device'],
  [/^missing compatible host volumes$/, 'lack a host volume that it may use'],
  [/^missing (.*)$/s, 'lack the $1'],
  [/^distinct_hosts$/, 'run it already (distinct_hosts)'],
  [/^distinct_property: (.*?)=.*$/s, 'share their $1 with enough of its allocations (distinct_property)'],
  [/^(.*\$\{.*?) ?$/s, 'fail the constraint $1'],
];
/** Said of a node that is like one that has failed already. */
const LIKE_ANOTHER = 'computed class ineligible';

/** Why Nomad found no node for a group, as a clause. It has no numbers, since Nomad does not keep them up to date. */
export function causeOf(failure: Evaluation['FailedTGAllocs'][string] | undefined): string | undefined {
  if (!failure) return undefined;
  const terms = Object.keys({ ...failure.DimensionExhausted, ...failure.ConstraintFiltered });
  const phrases = new Set(terms.filter((term) => term !== LIKE_ANOTHER).map(inWords));
  if (phrases.size === 0) return "no node in the job's node pool and datacenters is ready and eligible";
  return `the eligible nodes ${[...phrases].join(', or ')}`;
}

function inWords(term: string): string {
  const [pattern, phrase] = PHRASES.find(([each]) => each.test(term)) ?? [];
  return pattern && phrase ? term.replace(pattern, phrase) : `are ruled out by "${term}"`;
}
