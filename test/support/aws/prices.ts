import { z } from 'zod';
import type { Account } from './account.js';
import { paged, paging } from './ec2-instances.js';
import type { Fleet } from './fleet.js';
import { action, pageOf, Refusal, texts } from './protocol.js';

const LINUX = {
  productFamily: 'Compute Instance',
  operatingSystem: 'Linux',
  preInstalledSw: 'NA',
  capacitystatus: 'Used',
  marketoption: 'OnDemand',
  tenancy: 'Shared',
};
/** Each type is listed in these dearer forms too, so a filter that is missing shows in the price. */
const OTHER_FORMS = [
  { regionCode: 'sa-east-1' },
  { operatingSystem: 'Windows' },
  { preInstalledSw: 'SQL Web' },
  { capacitystatus: 'UnusedCapacityReservation' },
  { marketoption: 'CapacityBlock' },
  { tenancy: 'Dedicated' },
];

function productsOf({ catalogue, region }: Account) {
  return Object.entries(catalogue.types).flatMap(([instanceType, { price }]) =>
    (price === undefined ? [] : [{}, ...OTHER_FORMS]).map((form, i) => ({
      fields: { instanceType, regionCode: region, ...LINUX, ...form } as Record<string, string>,
      price: price! * (i + 1),
    })),
  );
}

const termMatch = z.strictObject({ Type: z.literal('TERM_MATCH'), Field: z.string(), Value: z.string() });

export const PRICING_ACTIONS = {
  GetProducts: action(
    {
      ServiceCode: z.literal('AmazonEC2'),
      Filters: z.array(termMatch).max(50).default([]),
      MaxResults: z.int().min(1).max(100).default(100),
      NextToken: z.string().optional(),
    },
    ({ account }: Fleet, { Filters, MaxResults, NextToken: token }) => {
      const found = productsOf(account).filter(({ fields }) => Filters.every((one) => fields[one.Field] === one.Value));
      const [page, NextToken] = pageOf(found, token, Math.min(MaxResults, account.settings.pageSize));
      const PriceList = page.map(({ fields: { productFamily, ...attributes }, price }) => {
        const priceDimensions = { 'SKU.TERM.RATE': { unit: 'Hrs', pricePerUnit: { USD: price.toFixed(10) } } };
        const terms = { OnDemand: { 'SKU.TERM': { priceDimensions } } };
        return JSON.stringify({ serviceCode: 'AmazonEC2', product: { productFamily, attributes }, terms });
      });
      return { FormatVersion: 'aws_v1', PriceList, NextToken };
    },
  ),
};

/** Newest first: each present price, an earlier one, and that of Windows. */
function spotHistoryOf({ catalogue, now }: Account) {
  return Object.entries(catalogue.types).flatMap(([instanceType, { zones = catalogue.zones, price, spot }]) =>
    zones.flatMap((availabilityZone) => {
      const usual = price && price * (0.3 + 0.05 * catalogue.zones.indexOf(availabilityZone));
      const present = spot === false ? undefined : (spot?.[availabilityZone] ?? usual);
      if (present === undefined) return [];
      const row = (productDescription: string, times: number, hoursAgo: number) => ({
        ...{ instanceType, availabilityZone, productDescription },
        ...{ spotPrice: (present * times).toFixed(6), timestamp: new Date(now() - hoursAgo * 3600_000) },
      });
      return [row('Windows', 3, 1), row('Linux/UNIX', 1, 2), row('Linux/UNIX', 2, 9)];
    }),
  );
}

export const SPOT_PRICE_ACTIONS = {
  DescribeSpotPriceHistory: action(
    { StartTime: z.iso.datetime(), ProductDescription: texts.optional(), ...paging(1000) },
    (fleet: Fleet, input) => {
      const kinds = input.ProductDescription;
      if (kinds?.some((kind) => !/^(Linux\/UNIX|Windows)( \(Amazon VPC\))?$/.test(kind)))
        throw new Refusal('InvalidParameterValue', 'Unknown product description.');
      const rows = spotHistoryOf(fleet.account).filter((row) => kinds?.includes(row.productDescription) ?? true);
      // This action ends with an empty token.
      const { nextToken = '', ...page } = paged(fleet, 'spotPriceHistorySet', rows, input);
      return { ...page, nextToken };
    },
  ),
};
