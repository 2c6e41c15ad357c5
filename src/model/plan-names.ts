// The dashboard runs this too, so it imports nothing.

/** The ids in a plan. */
interface Listing {
  remove?: string[];
  restore?: string[];
  unplaceable?: string[];
  moves?: { unit: string; from: string; to: string }[];
}

interface Named {
  id: string;
  name?: string;
  units?: Named[] | null;
}

/** By id, the names of the nodes and units that a plan lists and that have one. */
export function namesIn(
  plan: Listing,
  snapshot: Partial<Record<'nodes' | 'neighbours' | 'pending', Named[]>>,
): Record<string, string> | undefined {
  const { remove = [], restore = [], moves = [], unplaceable = [] } = plan;
  const ids = new Set([
    ...remove,
    ...restore,
    ...unplaceable,
    ...moves.flatMap(({ unit, from, to }) => [unit, from, to]),
  ]);
  if (ids.size === 0) return undefined;
  const { nodes = [], pending = [], neighbours = [] } = snapshot;
  const all = [...nodes, ...neighbours, ...pending, ...nodes.flatMap(({ id, units }) => (ids.has(id) && units) || [])];
  const names = all.flatMap(({ id, name }) => (name !== undefined && ids.has(id) ? [[id, name] as const] : []));
  return names.length > 0 ? Object.fromEntries(names) : undefined;
}

/** The plan with names in the place of ids, for people to read. */
export function withNames<Listed extends Listing>(plan: Listed, names: Record<string, string> = {}): Listed {
  const named = (id: string): string => (Object.hasOwn(names, id) ? (names[id] as string) : id);
  return {
    ...plan,
    remove: plan.remove?.map(named),
    restore: plan.restore?.map(named),
    unplaceable: plan.unplaceable?.map(named),
    moves: plan.moves?.map(({ unit, from, to }) => ({ unit: named(unit), from: named(from), to: named(to) })),
  };
}
