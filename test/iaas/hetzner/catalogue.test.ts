import { describe, expect, it } from 'vitest';
import { failureOf, hetzner, signal, TEMPLATE } from './setup.js';

const GIB = 1024 ** 3;
const MINUTE = 60_000;

async function catalogue() {
  const parts = await hetzner();
  const offer = (changes = {}) => parts.driver.describe({ ...TEMPLATE, ...changes }, signal);
  return { ...parts, offer, cx32: parts.cloud.catalogue.server_types.find(({ name }) => name === 'cx32')! };
}

describe("Hetzner's offer", () => {
  it("has the type's size and its net prices, the address's included", async () => {
    const { offer } = await catalogue();
    expect(await offer()).toEqual({
      cpu: 4,
      memory: 8 * GIB,
      resources: { 'ephemeral-storage': 80 * GIB },
      labels: {
        'kubernetes.io/os': 'linux',
        'kubernetes.io/arch': 'amd64',
        'node.kubernetes.io/instance-type': 'cx32',
        'topology.kubernetes.io/region': 'fsn1',
        'topology.kubernetes.io/zone': 'fsn1-dc14',
        'csi.hetzner.cloud/location': 'fsn1',
      },
      pricePerHour: 0.0121,
      maxPricePerMonth: 7.5512,
      currency: 'EUR',
      billing: 'hour',
    });
  });

  it("leaves the address out for a server that has none, and Hetzner's cap for a price that the template states", async () => {
    const { offer } = await catalogue();
    expect(await offer({ publicIPv4: false })).toMatchObject({ pricePerHour: 0.0113, maxPricePerMonth: 7.0512 });
    expect(await offer({ pricePerHour: 0.5 })).not.toHaveProperty('maxPricePerMonth');
  });

  it('names the location of its volumes, unless Hetzner picks it', async () => {
    const { offer } = await catalogue();
    const offers = await Promise.all(['nbg1', '2', undefined].map((zone) => offer({ zone })));
    expect(offers.map(({ labels }) => labels?.['csi.hetzner.cloud/location'])).toEqual(['nbg1', 'nbg1', undefined]);
  });

  it("has the zone's price, or the highest where Hetzner picks the zone", async () => {
    const { offer, cx32 } = await catalogue();
    cx32.prices[1].price_hourly.net = '0.02';
    const offers = await Promise.all(['fsn1', 'nbg1', '2', undefined].map((zone) => offer({ zone })));
    expect(offers.map(({ pricePerHour }) => pricePerHour)).toEqual([0.0121, 0.0208, 0.0208, 0.0208]);
  });

  it('is unavailable where the type has a price but no stock', async () => {
    const { offer, cx32 } = await catalogue();
    cx32.locations[0].available = false;
    expect(await offer()).toMatchObject({ unavailable: 'cx32 is sold out in fsn1', pricePerHour: 0.0121 });
    expect(await offer({ zone: 'nbg1' })).not.toHaveProperty('unavailable');
    expect(await offer({ zone: undefined })).not.toHaveProperty('unavailable');
  });

  it('is unavailable once a deprecated type is withdrawn', async () => {
    const { offer, clock, cx32 } = await catalogue();
    const end = new Date(clock.now() + 60 * MINUTE).toISOString();
    cx32.locations[0].deprecation = { announced: '2026-01-01T00:00:00Z', unavailable_after: end };
    expect(await offer()).not.toHaveProperty('unavailable');
    clock.advance(61 * MINUTE);
    expect((await offer()).unavailable).toContain('no longer offers cx32 in fsn1');
  });

  it('is unavailable, and no error, for a type that has left the catalogue', async () => {
    const { offer } = await catalogue();
    expect((await offer({ type: 'cx11' })).unavailable).toContain('no server type cx11');
  });

  it('is refused for a template with a mistyped key', async () => {
    const { offer } = await catalogue();
    await expect(offer({ zoen: 'fsn1' })).rejects.toThrow('did you mean "zone"?');
  });

  it('costs concurrent callers one read, and later ones none until it expires', async () => {
    const { cloud, clock, offer, cx32 } = await catalogue();
    await Promise.all([offer(), offer({ type: 'cx42' }), offer()]);
    cx32.cores = 6;
    clock.advance(6 * MINUTE);
    expect((await offer()).cpu).toBe(4);
    expect(cloud.requests.map(({ path }) => path).sort()).toEqual(['/pricing', '/server_types']);
    clock.advance(4 * MINUTE);
    expect(await offer()).toMatchObject({ cpu: 6, currency: 'EUR' });
    expect(cloud.requests).toHaveLength(3);
  });

  it('outlasts a failed refresh, which is not tried again on each pass', async () => {
    const { cloud, clock, offer } = await catalogue();
    const first = await offer();
    cloud.fail('GET /server_types', 'unavailable', Infinity);
    clock.advance(10 * MINUTE);
    expect(await offer()).toEqual(first);
    const sent = cloud.requests.length;
    expect(await offer()).toEqual(first);
    expect(cloud.requests).toHaveLength(sent);
  });

  it('is an error while the catalogue has never been read', async () => {
    const { cloud, offer } = await catalogue();
    cloud.fail('GET /server_types', 'unavailable', Infinity);
    expect((await failureOf(offer())).kind).toBe('retry');
  });

  it('does without the currency until that can be read', async () => {
    const { cloud, clock, offer, create } = await catalogue();
    cloud.fail('GET /pricing', 'forbidden');
    expect(await offer()).not.toHaveProperty('currency');
    expect((await create()).state).toBe('running');
    clock.advance(10 * MINUTE);
    expect((await offer()).currency).toBe('EUR');
  });
});
