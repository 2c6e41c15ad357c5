export const IMAGE = 'img-debian12';
export const ARM_IMAGE = 'img-debarm12';
export const VPC = 'vpc-main0001';
export const CLUSTER = 'cls-prod0001';
export const ACCOUNT = '100000000001';

interface TypeFacts {
  cpu: number;
  /** In GiB. */
  memory: number;
  gpus?: number;
  cpuType: string;
  /** In the first zone. The second is a tenth dearer, and spot costs a fifth. */
  price: number;
  zones: string[];
  /** Those of its zones that the list of stock and prices omits. */
  unlisted?: string[];
  podLimits?: { TKERouteENINonStaticIP: number; TKERouteENIStaticIP: number; TKEDirectENI: number };
}

/** What the region offers. Tests change it at will. */
export function newCatalogue(region: string) {
  const zones = [`${region}-1`, `${region}-2`];
  const cpuType = 'Intel Xeon Cascade Lake';
  const podLimits = { TKERouteENINonStaticIP: 27, TKERouteENIStaticIP: 9, TKEDirectENI: 4 };
  const types: Record<string, TypeFacts> = {
    'S5.MEDIUM4': { cpu: 2, memory: 4, cpuType, price: 0.5, zones, podLimits },
    'S5.LARGE8': { cpu: 4, memory: 8, cpuType, price: 1, zones },
    'SR1.MEDIUM4': { cpu: 2, memory: 4, cpuType: 'Ampere Altra', price: 0.4, zones: [zones[0]] },
    'GN7.2XLARGE32': { cpu: 8, memory: 32, gpus: 1, cpuType, price: 8, zones: [zones[1]] },
  };
  return {
    zones,
    types,
    images: { [IMAGE]: 'NORMAL', [ARM_IMAGE]: 'NORMAL' } as Record<string, string>,
    keyIds: ['skey-ops00001'],
    securityGroups: ['sg-nodes001'],
    launchTemplates: { 'lt-nodes001': { zone: zones[1], image: IMAGE } } as Record<
      string,
      { zone: string; image: string }
    >,
    subnets: zones.map((zone, i) => ({ id: `subnet-zone000${i + 1}`, vpc: VPC, zone, freeAddresses: 250 })),
  };
}
