import type { Plan } from '../model/plan.js';
import type { Service, Snapshot } from '../model/snapshot.js';
import { marksAfter } from '../scaler/read/services.js';
import type { Fleet } from './fleet.js';
import type { Model, ServiceModel } from './model.js';

/** The one service of a replay. Its replicas are the fleet's units, and its timers are kept as the daemon keeps them. */
export class Replicas {
  /** The trace's present value. */
  signal = 0;
  /** Changes of count. */
  changes = 0;
  private enoughSince: Service['enoughSince'];

  constructor(
    private readonly model: ServiceModel,
    private readonly unit: Model['unit'],
    private readonly fleet: Fleet,
  ) {}

  /** The part of the signal that the running replicas can't carry at their target. */
  get unserved(): number {
    return Math.max(0, this.signal - (this.fleet.load - this.fleet.pending) * this.model.target);
  }

  observe(): Pick<Snapshot, 'signals' | 'services'> {
    return { signals: { [this.model.signal]: this.signal }, services: [this.service] };
  }

  follow({ scale, enough }: Pick<Plan, 'scale' | 'enough'>, now: number): void {
    const [least, to] = [enough?.[0]?.replicas, scale?.[0]?.to ?? this.fleet.load];
    const marks = least === undefined ? [] : (marksAfter(this.service, least, { now }) ?? []);
    const lower = marks.flatMap(({ replicas, since }) =>
      replicas < to ? { replicas, since: since.toISOString() } : [],
    );
    this.enoughSince = lower.length > 0 ? lower : undefined;
    if (to !== this.fleet.load) this.changes++;
    this.fleet.setLoad(to);
  }

  private get service(): Service {
    return { name: this.model.name, replicas: this.fleet.load, unit: this.unit, enoughSince: this.enoughSince };
  }
}
