/** Options that fetch a whole result in one round trip, where the driver's first batch would stop at 101 documents. */
export const ONE_BATCH = { batchSize: 1_000_000 };

/** Matches the events whose holders are alive. */
export const LEASE_HOLDS = { running: true, $expr: { $gt: ['$leaseUntil', '$$NOW'] } };

export function isDuplicateKey(error: unknown): boolean {
  return (error as { code?: unknown } | null)?.code === 11000;
}
