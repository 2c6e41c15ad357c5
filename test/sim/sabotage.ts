import { Lease } from '../../src/events/lease.js';
import { EventStore } from '../../src/events/store.js';
import { groupLock } from '../../src/events/types.js';
import { Cloud } from '../../src/iaas/cloud.js';
import type { GroupDriver } from '../../src/iaas/group.js';
import { Bill } from '../../src/machines/bill.js';
import { MOST_MISSES } from '../../src/machines/breaker.js';
import { MANY } from '../../src/machines/doubt.js';
import { CHECKS } from '../../src/machines/gate.js';
import { Ledger } from '../../src/machines/ledger.js';
import { Daemon } from '../../src/scaler/daemon.js';
import type { Bin } from '../../src/scaler/plan/fit/bin.js';
import { BinIndex } from '../../src/scaler/plan/fit/bin-index.js';
import { Evacuation } from '../../src/scaler/plan/shrink/evacuation.js';
import { Reader } from '../../src/scaler/read/reading.js';
import type { ServiceReadings } from '../../src/scaler/read/services.js';

/** Each takes one safeguard out of the product, for the rest of this process, to show that the checks notice. */
export const SABOTAGE: Record<string, () => void> = {
  /** Any evidence will do. */
  gate() {
    for (const checks of Object.values(CHECKS)) checks.length = 0;
  },
  /** An answer is believed however much it leaves out. */
  doubt() {
    MANY.count = Infinity;
  },
  /** No number of misses holds a template back. */
  breaker() {
    Object.assign(MOST_MISSES, { template: Infinity, unit: Infinity });
  },
  /** A signal that fails reads as 0. */
  'unknown-signal'() {
    const readServices = Reflect.get(Reader.prototype, 'readServices');
    Reflect.set(Reader.prototype, 'readServices', async function (this: Reader, ...args: unknown[]) {
      const readings: ServiceReadings = await readServices.apply(this, args);
      for (const name in readings.signals) readings.signals[name] ??= 0;
      return readings;
    });
  },
  /** A machine leaves the bill with the ledger. */
  lives() {
    Bill.prototype.record = () => Promise.resolve();
  },
  /** The daemon does nothing, which breaks no promise of safety. */
  passes() {
    Object.assign(Daemon.prototype, { startPass() {} });
  },
  /** The ledger is not told that the cloud is about to be called. */
  'write-first'() {
    const { update } = Ledger.prototype;
    Ledger.prototype.update = function (machine, patch) {
      return patch.requestedAt ? Promise.resolve({ ...machine, ...patch }) : update.call(this, machine, patch);
    };
  },
  /** A holder does not ask whether it still has its lease before a call that can't be taken back. */
  fence() {
    Lease.prototype.fence = () => Promise.resolve();
  },
  /** Several events change one group's size at a time. */
  'group-lock'() {
    const { lock } = EventStore.prototype;
    EventStore.prototype.lock = function (id, name) {
      return name.startsWith(groupLock('')) ? Promise.resolve(true) : lock.call(this, id, name);
    };
  },
  /** A group is shrunk by lowering its size, which leaves the choice of the member to it. */
  'remove-by-id'() {
    Object.defineProperty(Cloud.prototype, 'groups', {
      get(this: Cloud): GroupDriver {
        const groups = this.driver.groups as GroupDriver;
        const remove: GroupDriver['remove'] = async (name, _, signal) =>
          void (await groups.resize(name, { desired: (await groups.read(name, signal)).desired - 1 }, signal));
        return { ...groups, remove };
      },
    });
  },
  /** A unit of a node that is to go, and that fits nowhere, is given any node that stays. */
  fit() {
    let targets: Bin[] = [];
    for (const method of ['pack', 'spread'] as const) {
      const original = Evacuation.prototype[method];
      Evacuation.prototype[method] = function (victims) {
        targets = Reflect.get(this, 'targets');
        const stranded = original.call(this, victims);
        targets = [];
        return stranded;
      };
    }
    for (const method of ['firstFit', 'emptiest'] as const) {
      const original = BinIndex.prototype[method];
      BinIndex.prototype[method] = function (...args) {
        return original.apply(this, args) ?? targets.find((bin) => !bin.closed);
      };
    }
  },
};
