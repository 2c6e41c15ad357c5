export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** A Map or a WeakMap. */
interface Store<Key, Value> {
  has(key: Key): boolean;
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value under `key`, made and stored first if there is none. */
export function remember<Key, Value>(map: Store<Key, Value>, key: Key, make: () => Value): Value {
  if (!map.has(key)) map.set(key, make());
  return map.get(key) as Value;
}

/** A copy without `undefined` values, so that spreading it hides nothing beneath. */
export function defined<T extends object>(value: T): T {
  // Assigning to this key would set the prototype instead.
  if (Object.hasOwn(value, '__proto__'))
    return Object.fromEntries(Object.entries(value).filter(([, item]) => item !== undefined)) as T;
  const copy = {} as T;
  for (const key in value) if (value[key] !== undefined) copy[key] = value[key];
  return copy;
}

/** How many there are of each key. */
export class Tally<Key> {
  private readonly counts = new Map<Key, number>();

  constructor(keys: Iterable<Key> = []) {
    for (const key of keys) this.add(key);
  }

  of(key: Key): number {
    return this.counts.get(key) ?? 0;
  }

  add(key: Key, amount = 1): void {
    this.counts.set(key, this.of(key) + amount);
  }
}

/** The first item that no other sorts before. */
export function best<Item>(items: Iterable<Item>, order: (a: Item, b: Item) => number): Item | undefined {
  let found: Item | undefined;
  for (const item of items) if (found === undefined || order(item, found) < 0) found = item;
  return found;
}

/** Puts off work that most passes never need. */
export function lazy<Value>(make: () => Value): () => Value {
  let value: Value | undefined;
  return () => (value ??= make());
}
