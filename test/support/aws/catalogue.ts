export interface StandInType {
  cpu: number;
  memoryMiB: number;
  arch: string;
  gpus?: { manufacturer: string; count: number };
  /** Default: every zone. */
  zones?: string[];
  /** On demand, in USD an hour. Without one the price list lacks the type. */
  price?: number;
  /** By zone. Default: 30% of `price` in the first zone, 35% in the second and 40% in the third. `false`: no spot. */
  spot?: Record<string, number> | false;
}

export interface StandInImage {
  arch: string;
  state?: string;
  deprecationTime?: string;
  /** Once deregistered, an image is first missing from the reply, and later an error. */
  removed?: 'recently' | 'long ago';
}

export interface StandInLaunchTemplate {
  name: string;
  /** Version 1, the default, comes first. `userData` is plain text. */
  versions: {
    image?: string;
    type?: string;
    userData?: string;
    spotInstanceType?: string;
    /** Its one network interface. */
    network?: { publicIp: boolean; groups: string[] };
    volumes?: Record<string, number>;
  }[];
}

export const IMAGE = 'ami-0aaaaaaaaaaaaaaa1';
export const ARM_IMAGE = 'ami-0aaaaaaaaaaaaaaa2';
export const IMAGE_ALIAS = 'resolve:ssm:/images/node';

/** What a new account holds. Tests change it at will. */
export function newCatalogue(region: string) {
  const zones = ['a', 'b', 'c'].map((letter) => region + letter);
  return {
    zones,
    types: {
      't3.small': { cpu: 2, memoryMiB: 2048, arch: 'x86_64', price: 0.024 },
      'm5.large': { cpu: 2, memoryMiB: 8192, arch: 'x86_64', price: 0.115 },
      'c5.xlarge': { cpu: 4, memoryMiB: 8192, arch: 'x86_64', price: 0.194 },
      'm7g.large': { cpu: 2, memoryMiB: 8192, arch: 'arm64', price: 0.098 },
      'g4dn.xlarge': {
        cpu: 4,
        memoryMiB: 16_384,
        arch: 'x86_64',
        gpus: { manufacturer: 'NVIDIA', count: 1 },
        zones: [zones[0]],
        price: 0.658,
      },
    } as Record<string, StandInType>,
    images: { [IMAGE]: { arch: 'x86_64' }, [ARM_IMAGE]: { arch: 'arm64' } } as Record<string, StandInImage>,
    imageAliases: { [IMAGE_ALIAS]: IMAGE } as Record<string, string>,
    /** The zone of each. */
    subnets: { 'subnet-0a': zones[0], 'subnet-0b': zones[1] } as Record<string, string>,
    securityGroups: ['sg-01', 'sg-02'],
    keys: ['ops'],
    instanceProfiles: ['node'],
    launchTemplates: {
      'lt-0aaaaaaaaaaaaaaa1': {
        name: 'nodes',
        versions: [
          { image: IMAGE, type: 'm5.large' },
          { image: IMAGE, type: 'c5.xlarge' },
        ],
      },
    } as Record<string, StandInLaunchTemplate>,
  };
}
