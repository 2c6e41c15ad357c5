import type { CreateRequest, IaasDriver, OfferFacts } from '../../iaas/driver.js';
import { poolLabel } from '../../model/labels.js';
import type { CloudMachine } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import type { Finding } from '../../plugin/plugin.js';
import type { Clock } from '../../util/clock.js';

const GIB = 1024 ** 3;

export const SIMULATED_TYPES: Record<string, OfferFacts> = {
  small: { memory: 4 * GIB, cpu: 2, pricePerHour: 0.006, currency: 'EUR', billing: 'second' },
  large: { memory: 16 * GIB, cpu: 8, pricePerHour: 0.02, currency: 'EUR', billing: 'second' },
};

/** A cloud in memory. Like the least helpful real one, it makes a second machine if it is asked twice. */
export class SimulatedCloud implements IaasDriver {
  readonly repeatableCreate: boolean = false;
  readonly machines = new Map<string, CloudMachine>();
  /** The pools that it has made machines for, by their label, which may be a stand-in for the name. */
  readonly pools = new Map<string, string>();
  private made = 0;

  constructor(private readonly clock: Clock) {}

  async create({ name, pool, template, labels }: CreateRequest): Promise<CloudMachine> {
    await this.describe(template);
    this.pools.set(poolLabel(pool), pool);
    const id = `sim-${++this.made}`;
    const { type = 'small', zone } = template;
    const made = { id, providerId: `sim://${id}`, createdAt: new Date(this.clock.now()) };
    const machine: CloudMachine = { ...made, name, state: 'running', addresses: {}, labels, type, zone };
    this.machines.set(id, machine);
    return structuredClone(machine);
  }

  list(labels: Labels): Promise<CloudMachine[]> {
    const wanted = Object.entries(labels);
    const matching = [...this.machines.values()].filter((machine) =>
      wanted.every(([key, value]) => machine.labels[key] === value),
    );
    return Promise.resolve(structuredClone(matching));
  }

  async find(name: string, labels: Labels): Promise<CloudMachine[]> {
    return (await this.list(labels)).filter((machine) => machine.name === name);
  }

  get(id: string): Promise<CloudMachine | undefined> {
    return Promise.resolve(structuredClone(this.machines.get(id)));
  }

  destroy(id: string): Promise<void> {
    this.machines.delete(id);
    return Promise.resolve();
  }

  setLabels(id: string, changes: Record<string, string | null>): Promise<void> {
    const machine = this.machines.get(id);
    if (!machine) return Promise.reject(new IaasError('gone', `there is no machine ${id}`));
    const merged = Object.entries({ ...machine.labels, ...changes });
    machine.labels = Object.fromEntries(merged.filter((entry): entry is [string, string] => entry[1] !== null));
    return Promise.resolve();
  }

  describe({ type = 'small' }: Template): Promise<OfferFacts> {
    const offer = SIMULATED_TYPES[type];
    return offer ? Promise.resolve(offer) : Promise.reject(new IaasError('fatal', `there is no type ${type}`));
  }

  check(): Promise<Finding[]> {
    return Promise.resolve([{ subject: 'cloud', status: 'ok', message: 'it is simulated' }]);
  }
}
