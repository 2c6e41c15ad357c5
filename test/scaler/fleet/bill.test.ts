import { describe, expect, test } from 'vitest';
import { chargeWithin, type Life } from '../../../src/model/billing.js';
import { readSpending } from '../../../src/scaler/spending.js';
import { useWorlds } from '../../support/world.js';

const newWorld = useWorlds();
const at = (time: string) => new Date(`2025-${time}Z`);
const HOURLY = { pricePerHour: 1, currency: 'EUR', billing: 'hour' } as const;

function life(from: string, until: string, more: Partial<Life> = {}): Life {
  const about = { pool: 'web', name: 'a', iaas: 'sim', metadata: {}, price: HOURLY };
  return { _id: `${more.pool} ${from} ${until}`, ...about, from: at(from), until: at(until), ...more };
}

describe('the charge for a life', () => {
  const charge = (one: Life, since = '01-01T00:00', until = '12-31T00:00') => chargeWithin(one, +at(since), +at(until));

  test('counts each started hour where hours are billed, and else the seconds', () => {
    const [from, until] = ['03-01T10:30', '03-01T12:00'];
    expect(charge(life(from, until))).toBe(2);
    expect(charge(life(from, until, { price: { ...HOURLY, billing: 'second' } }))).toBe(1.5);
  });

  test('ends at the cap of each calendar month', () => {
    const capped = life('03-01T00:00', '04-02T00:00', { price: { ...HOURLY, maxPricePerMonth: 600 } });
    expect([charge(capped), charge(capped, '03-25T12:00', '04-01T00:00')]).toEqual([624, 12]);
  });

  test('follows the price as it was', () => {
    const price = { ...HOURLY, billing: 'second' } as const;
    const earlierPrices = [{ pricePerHour: 3, until: at('03-01T11:00') }];
    expect(charge(life('03-01T10:00', '03-01T13:00', { price, earlierPrices }))).toBe(5);
  });
});

test('cost has a row for each pool or each of its days, which add up, and sets the peak beside it', async () => {
  const { app } = await newWorld();
  await app.ledger.bill.record([
    life('03-01T00:00', '03-03T00:00'),
    life('03-01T22:30', '03-02T01:00'),
    life('03-02T00:00', '03-02T10:00', { pool: 'jobs', price: undefined }),
  ]);
  const period = { since: at('03-01T00:00'), until: at('03-03T00:00') };

  expect(await readSpending(app, period)).toMatchObject([
    { pool: 'jobs', currency: null, spent: 0, machineHours: 10, unpricedHours: 10 },
    { pool: 'web', currency: 'EUR', spent: 51, machineHours: 50.5, unpricedHours: 0, fixedCost: 96, idleShare: null },
  ]);
  expect(await readSpending(app, { ...period, pool: 'web', by: 'day' })).toMatchObject([
    { period: '2025-03-01', spent: 26, machineHours: 25.5 },
    { period: '2025-03-02', spent: 25, machineHours: 25 },
  ]);
});

test('a machine stays on the bill after the ledger and the events have forgotten it', async () => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  await world.elapse(10 * 3600);
  await world.watch(1);
  expect(world.loads()).toEqual([2]);
  await Promise.all([world.ledger.deleteMany({ state: 'gone' }), world.events.deleteMany({})]);

  const [{ spent, machineHours }] = await readSpending(world.app, { since: new Date(0) });
  expect(machineHours).toBeCloseTo(20, 0);
  expect(spent).toBeCloseTo(0.12, 2);
});

test('a machine whose deletion was the last act before a long outage is not billed for the outage', async () => {
  const world = await newWorld();
  const [, deleted] = await world.withNodes(4, 0);
  await world.ledger.updateOne({ _id: deleted.name }, { $set: { state: 'destroying', stateSince: new Date() } });
  await world.cloud.destroy(deleted.id);
  await world.elapse(100 * 3600);
  await world.watch(1);
  const [{ machineHours }] = await readSpending(world.app, { since: new Date(0) });
  expect([await world.ledger.countDocuments({ state: 'gone' }), Math.round(machineHours)]).toEqual([1, 100]);
});

test('idleShare is the part of the capacity that held no work, weighted by time', async () => {
  const { app } = await newWorld();
  await app.ledger.bill.record([life('03-01T00:00', '03-01T02:00')]);
  const sample = { nodes: 1, capacity: 4, pending: 0, memory: 0, cpu: 0 };
  await app.loads.import('web', [
    { ...sample, time: at('03-01T00:00'), units: 4 },
    { ...sample, time: at('03-01T01:30'), units: 0 },
  ]);
  const rows = await readSpending(app, { since: at('03-01T00:00'), until: at('03-01T02:00') });
  expect(rows).toMatchObject([{ idleShare: 0.25 }]);
});
