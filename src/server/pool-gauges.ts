import { Gauge, type Registry } from 'prom-client';
import { priceOf } from '../scaler/plan/money.js';
import { groupBy } from '../util/collections.js';
import type { Board, BoardEntry } from './board.js';

type Figure = number | boolean | undefined;

interface PoolGauge {
  help: string;
  /** With this, `read` gives a figure for each of its values. */
  label?: string;
  /** What is unknown gives no series, rather than a 0. */
  read: (entry: BoardEntry) => Figure | Record<string, number>;
}

const GAUGES: Record<string, PoolGauge> = {
  nodes: { help: 'Nodes, by state.', label: 'state', read: ({ summary }) => summary.nodes },
  min_nodes: { help: "The rule's minNodes.", read: ({ summary }) => summary.limits?.minNodes },
  max_nodes: { help: "The rule's maxNodes.", read: ({ summary }) => summary.limits?.maxNodes },
  units: { help: 'Units on nodes, daemons aside.', read: ({ summary }) => summary.load?.units },
  pending_units: { help: 'Units that wait for a place.', read: ({ summary }) => summary.load?.pending },
  slots: { help: 'Slots on ready nodes, under the count scaler.', read: ({ summary }) => summary.load?.slots },
  memory_bytes: { help: 'Memory of ready nodes.', read: ({ summary }) => summary.load?.memory },
  reserved_memory_bytes: { help: 'Memory that units reserve.', read: ({ summary }) => summary.load?.reservedMemory },
  hourly_cost: { help: 'Price of an hour.', label: 'currency', read: ({ summary }) => summary.costPerHour },
  unpriced_machines: { help: 'Machines that the cost leaves out.', read: ({ summary }) => summary.unpriced },
  orphan_machines: {
    help: 'Machines that are paid for and are no node.',
    read: ({ summary }) => summary.orphans.length,
  },
  held_machines: {
    help: 'Machines that are paid for and wait for an operator.',
    read: ({ summary }) => summary.nodes && summary.held.length,
  },
  held_hourly_cost: {
    help: 'Price of an hour of the held machines.',
    label: 'currency',
    read: ({ summary }) =>
      Object.fromEntries(
        [...groupBy(summary.held, ({ currency }) => currency ?? 'unknown')].map(([currency, some]) => [
          currency,
          priceOf(some),
        ]),
      ),
  },
  open_breakers: {
    help: 'Templates that rent only trial machines.',
    read: ({ summary }) => summary.nodes && summary.breakers.length,
  },
  paused: { help: '1 while the pool is paused.', read: ({ summary }) => summary.paused },
  error: { help: '1 while the pool has an error.', read: ({ summary }) => summary.error !== undefined },
  stuck: {
    help: '1 for each reason that the pool is stuck for.',
    label: 'reason',
    read: ({ summary }) => Object.fromEntries(summary.stuck.map(({ code }) => [code, 1])),
  },
  last_good_pass_timestamp_seconds: {
    help: 'When the pool was last planned without an error; 0 if this process never has.',
    read: ({ goodAt = 0 }) => goodAt / 1000,
  },
};

export function addPoolGauges(registry: Registry, board: Board): void {
  for (const [name, { help, label, read }] of Object.entries(GAUGES)) {
    new Gauge({
      name: `poolscale_pool_${name}`,
      help,
      labelNames: label ? ['pool', label] : ['pool'],
      registers: [registry],
      collect() {
        this.reset();
        for (const entry of board.list()) {
          const { pool } = entry.summary;
          const figures = read(entry);
          if (typeof figures === 'object')
            for (const [value, figure] of Object.entries(figures)) this.set({ pool, [label ?? '']: value }, figure);
          else if (figures !== undefined) this.set({ pool }, Number(figures));
        }
      },
    });
  }
}
