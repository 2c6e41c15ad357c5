import { z } from 'zod';
import type { Account } from './account.js';
import type { Fleet } from './fleet.js';
import { action, filters, ids, PAGING, Refusal, select } from './protocol.js';

function offerings({ catalogue }: Account) {
  return Object.entries(catalogue.types).flatMap(([id, facts]) => facts.zones.map((zone) => ({ id, zone, ...facts })));
}

function stockOf(account: Account) {
  const listed = offerings(account).filter(({ zone, unlisted }) => !unlisted?.includes(zone));
  return listed.flatMap((offering) =>
    ['PREPAID', 'POSTPAID_BY_HOUR', 'SPOTPAID'].map((chargeType) => {
      const list = offering.price * (offering.zone === account.catalogue.zones[0] ? 1 : 1.1);
      const hourly = {
        ChargeUnit: 'HOUR',
        UnitPrice: list,
        UnitPriceDiscount: chargeType === 'SPOTPAID' ? list / 5 : list,
      };
      return { ...offering, chargeType, Price: chargeType === 'PREPAID' ? { OriginalPrice: list * 500 } : hourly };
    }),
  );
}

/** VPC refuses a list that has an unknown id. */
function requireAll(wanted: string[], known: string[]) {
  if (wanted.some((id) => !known.includes(id))) throw new Refusal('ResourceNotFound');
}

const TEXT_PAGING = { Offset: z.string().default('0'), Limit: z.string().default('20') };

/** What CVM and VPC tell of the catalogue. */
export const LOOKUP_ACTIONS = {
  DescribeZones: action({}, ({ account }: Fleet) => {
    const ZoneSet = account.catalogue.zones.map((Zone, i) => ({
      Zone,
      ZoneId: `${900_001 + i}`,
      ZoneState: 'AVAILABLE',
    }));
    return { TotalCount: ZoneSet.length, ZoneSet };
  }),
  DescribeInstanceTypeConfigs: action({ Filters: filters(1) }, ({ account }: Fleet, query) => ({
    InstanceTypeConfigSet: select(offerings(account), query, ({ id, zone }) => ({ 'instance-type': id, zone })).map(
      ({ id, zone, cpu, memory, gpus = 0 }) => ({
        ...{ Zone: zone, InstanceType: id, InstanceFamily: id.split('.')[0] },
        ...{ CPU: cpu, Memory: memory, GPU: gpus },
      }),
    ),
  })),
  DescribeZoneInstanceConfigInfos: action({ Filters: filters(100) }, ({ account }: Fleet, query) => ({
    InstanceTypeQuotaSet: select(stockOf(account), query, ({ id, zone, chargeType }) => ({
      'instance-type': id,
      'instance-charge-type': chargeType,
      zone,
    })).map(({ id, zone, chargeType, cpu, memory, cpuType, Price }) => ({
      ...{ Zone: zone, InstanceType: id, InstanceChargeType: chargeType, Cpu: cpu, Memory: memory, CpuType: cpuType },
      ...{ Price, Status: account.isSoldOut(id, zone, chargeType) ? 'SOLD_OUT' : 'SELL' },
    })),
  })),
  DescribeImages: action({ ImageIds: ids('img'), ...PAGING }, ({ account }: Fleet, { ImageIds }) => ({
    ImageSet: Object.entries(account.catalogue.images)
      .filter(([id]) => ImageIds.includes(id))
      .map(([ImageId, ImageState]) => ({ ImageId, ImageState })),
  })),
  DescribeKeyPairs: action({ KeyIds: ids('skey'), ...PAGING }, ({ account }: Fleet, { KeyIds }) => ({
    KeyPairSet: account.catalogue.keyIds.filter((id) => KeyIds.includes(id)).map((KeyId) => ({ KeyId })),
  })),
  DescribeSecurityGroups: action({ SecurityGroupIds: ids('sg'), ...TEXT_PAGING }, ({ account }: Fleet, input) => {
    requireAll(input.SecurityGroupIds, account.catalogue.securityGroups);
    return { SecurityGroupSet: input.SecurityGroupIds.map((SecurityGroupId) => ({ SecurityGroupId })) };
  }),
  DescribeSubnets: action({ SubnetIds: ids('subnet'), ...TEXT_PAGING }, ({ account }: Fleet, { SubnetIds, Limit }) => {
    const { subnets } = account.catalogue;
    requireAll(
      SubnetIds,
      subnets.map(({ id }) => id),
    );
    const SubnetSet = select(subnets, { wanted: SubnetIds }).map(({ id, vpc, zone, freeAddresses }) => ({
      ...{ SubnetId: id, VpcId: vpc, Zone: zone, AvailableIpAddressCount: freeAddresses },
    }));
    return { TotalCount: SubnetSet.length, SubnetSet: SubnetSet.slice(0, Number(Limit)) };
  }),
};
