import { describe, expect, test } from 'vitest';
import { listOffers } from '../../../src/scaler/offers.js';
import { IMAGE } from '../../support/aws/index.js';
import { A, B, C, useCloudWorlds } from './world.js';

const { onAws } = useCloudWorlds();
const PRICES = /^(GetProducts|DescribeSpotPriceHistory)$/;

async function priced(template: object = {}) {
  const site = await onAws([{ type: 'm5.*', zone: A, image: IMAGE, spot: 'prefer', ...template }]);
  const lists = site.world.db.collection('prices');
  /** As a process sees them that then ends, and so has stored what it read. */
  const prices = async () => {
    const { app } = await site.world.instance({ sharesConnection: true });
    const { offers } = await listOffers(app);
    await app.close();
    return offers.map(({ pricePerHour }) => pricePerHour);
  };
  const age = () => lists.updateMany({}, { $set: { readAt: new Date(0) }, $unset: { failure: '' } });
  return { ...site, prices, age, reads: () => site.cloud.requestsTo(PRICES).length };
}

describe("AWS's prices", () => {
  test('stay the on-demand ones for a machine from before its template preferred spot', async () => {
    const template = { type: 'm5.large', zone: A, image: IMAGE };
    const { world, growTo, useTemplates } = await onAws([template]);
    await growTo(1);
    const [{ price }] = await world.machines();
    await useTemplates({ ...template, spot: 'prefer' });
    expect((await world.pass()).codes).not.toContain('outdated');
    expect([price?.pricePerHour, await world.machines()]).toMatchObject([0.115, [{ price }]]);
  });

  test('are the present ones for Linux, and for spot the highest where EC2 picks the zone', async () => {
    const { offers, useTemplates } = await priced({ zone: '*' });
    expect((await offers()).filter(({ market }) => market === 'spot')).toMatchObject([
      { zone: A, pricePerHour: 0.0345, currency: 'USD' },
      { zone: B, pricePerHour: 0.04025 },
      { zone: C, pricePerHour: 0.046 },
    ]);
    await useTemplates({ type: 'm5.large', image: IMAGE, spot: 'prefer' });
    expect((await offers()).map(({ pricePerHour }) => pricePerHour)).toEqual([0.046, 0.115]);
  });

  test('are read once for all processes, and again when they are old', async () => {
    const { cloud, prices, reads, age } = await priced();
    expect([await prices(), await prices(), reads()]).toEqual([[0.0345, 0.115], [0.0345, 0.115], 2]);
    cloud.catalogue.types['m5.large'].price = 0.2;
    await age();
    await prices();
    expect([await prices(), reads()]).toEqual([[0.06, 0.2], 4]);
  });

  test('outlive an outage, in which the pool grows and AWS is not asked on each pass', async () => {
    const { cloud, world, prices, reads, age, growTo, rented } = await priced();
    await prices();
    await age();
    cloud.fail(PRICES, 'Unavailable', Infinity);
    expect(await prices()).toEqual([0.0345, 0.115]);
    const asked = reads();
    expect((await growTo(1)).errors).toEqual([]);
    expect([rented(), reads()]).toMatchObject([[{ type: 'm5.large', spot: true }], asked]);
    expect(world.logs.join()).toContain('those of 1970-01-01T00:00:00.000Z are kept');
  });

  test('are not wiped by an empty answer', async () => {
    const { cloud, prices, age } = await priced();
    await prices();
    await age();
    for (const type of Object.values(cloud.catalogue.types)) delete type.price;
    await prices();
    expect(await prices()).toEqual([0.0345, 0.115]);
  });

  test('are not needed for a type that is named, while a pattern says which right it lacks', async () => {
    const { cloud, growTo, rented, useTemplates } = await priced({ spot: false });
    cloud.fail(PRICES, 'AccessDeniedException', Infinity);
    const { visits } = await growTo(1);
    expect([rented(), JSON.stringify(visits)]).toEqual([[], expect.stringContaining('pricing:GetProducts')]);
    await useTemplates({ type: 'm5.large', image: IMAGE });
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toHaveLength(1);
  });

  test('give way to a price that the template states', async () => {
    const { prices, reads } = await priced({ type: 'm5.large', spot: false, pricePerHour: 0.07, currency: 'USD' });
    expect([await prices(), reads()]).toEqual([[0.07], 0]);
  });
});
