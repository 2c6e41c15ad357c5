import { z } from 'zod';
import { SPOT } from '../../model/choice.js';
import { attempt } from '../../util/errors.js';
import type { IaasDriver, Quote } from '../driver.js';
import type { Api } from './api.js';

const LINUX = { operatingSystem: 'Linux', preInstalledSw: 'NA', capacitystatus: 'Used', marketoption: 'OnDemand' };
const SHARED = { tenancy: 'Shared', productFamily: 'Compute Instance' };

const dimension = z.object({ pricePerUnit: z.record(z.string(), z.string()) });
const product = z.object({
  product: z.object({ attributes: z.object({ instanceType: z.string() }) }),
  terms: z.object({ OnDemand: z.record(z.string(), z.object({ priceDimensions: z.record(z.string(), dimension) })) }),
});

/** What Linux instances cost in the region, without their volumes, addresses and traffic. */
export function priceSource(api: Api): IaasDriver['prices'] {
  const { region } = api;
  const currency = region.startsWith('cn-') ? 'CNY' : 'USD';

  async function onDemand(signal: AbortSignal): Promise<Quote[]> {
    const terms = Object.entries({ regionCode: region, ...LINUX, ...SHARED });
    const Filters = terms.map(([Field, Value]) => ({ Type: 'TERM_MATCH' as const, Field, Value }));
    const entries = await api.all(
      'pricing:GetProducts',
      { ServiceCode: 'AmazonEC2', Filters, MaxResults: 100 },
      signal,
    );
    return entries.flatMap((text) => {
      const { data } = product.safeParse(attempt((): unknown => JSON.parse(text)));
      if (!data) return [];
      return Object.values(data.terms.OnDemand)
        .flatMap(({ priceDimensions }) => Object.values(priceDimensions))
        .map(({ pricePerUnit }) => Number(pricePerUnit[currency]))
        .map((pricePerHour) => ({ type: data.product.attributes.instanceType, pricePerHour, currency }));
    });
  }

  /** A start of now gives the last change before it. */
  async function spot(signal: AbortSignal): Promise<Quote[]> {
    const ProductDescriptions = ['Linux/UNIX', 'Linux/UNIX (Amazon VPC)'];
    const input = { StartTime: new Date(api.clock.now()), ProductDescriptions, MaxResults: 1000 };
    const rows = (await api.all('ec2:DescribeSpotPriceHistory', input, signal)).sort(
      (a, b) => +a.Timestamp - +b.Timestamp,
    );
    const newest = new Map(rows.map((row) => [`${row.InstanceType} ${row.AvailabilityZone}`, row]));
    return Array.from(newest.values(), ({ InstanceType: type, AvailabilityZone: zone, SpotPrice }) => {
      return { type, zone, pricePerHour: Number(SpotPrice), currency };
    });
  }

  return {
    key: `aws ${region}`,
    async read(market, signal) {
      if (market !== SPOT && region.startsWith('us-gov-')) return [];
      // A type that is not on sale yet is listed at 0.
      return (await (market === SPOT ? spot : onDemand)(signal)).filter(({ pricePerHour }) => pricePerHour > 0);
    },
  };
}
