import { z } from 'zod';
import { filtered, filters, paged, paging } from './ec2-instances.js';
import type { Fleet } from './fleet.js';
import { action, flag, Refusal, texts } from './protocol.js';

/** With no names, everything is described. */
function named(known: string[], names: string[] | undefined, code: string) {
  const missing = names?.find((name) => !known.includes(name));
  if (missing !== undefined) throw new Refusal(code, `'${missing}' does not exist`);
  return names ?? known;
}

const names = texts.optional();

/** From GiB by device. */
const mappingsOf = (sizes: Record<string, number>) =>
  Object.entries(sizes).map(([deviceName, volumeSize]) => ({ deviceName, ebs: { volumeSize } }));

export const CATALOGUE_ACTIONS = {
  DescribeInstanceTypes: action({ InstanceType: names, ...paging(100) }, (fleet: Fleet, input) => {
    const { types } = fleet.account.catalogue;
    if (input.InstanceType && input.MaxResults) throw new Refusal('InvalidParameterCombination');
    const found = named(Object.keys(types), input.InstanceType, 'InvalidInstanceType').map((instanceType) => {
      const { cpu, memoryMiB, arch, gpus, spot } = types[instanceType];
      return {
        instanceType,
        supportedUsageClasses: spot === false ? ['on-demand'] : ['on-demand', 'spot'],
        vCpuInfo: { defaultVCpus: cpu },
        memoryInfo: { sizeInMiB: memoryMiB },
        processorInfo: { supportedArchitectures: [arch] },
        gpuInfo: gpus && { gpus: [gpus] },
      };
    });
    return paged(fleet, 'instanceTypeSet', found, { MaxResults: 100, ...input });
  }),

  DescribeInstanceTypeOfferings: action(
    { LocationType: z.literal('availability-zone'), Filter: filters, ...paging(1000) },
    (fleet: Fleet, input) => {
      const { catalogue } = fleet.account;
      const offerings = Object.entries(catalogue.types).flatMap(([instanceType, { zones = catalogue.zones }]) =>
        zones.map((location) => ({ instanceType, location })),
      );
      const field = (name: string) =>
        name === 'instance-type' ? (one: (typeof offerings)[number]) => one.instanceType : undefined;
      return paged(fleet, 'instanceTypeOfferingSet', filtered(offerings, input.Filter, field), input);
    },
  ),

  DescribeImages: action({ ImageId: names }, ({ account: { catalogue } }: Fleet, { ImageId }) => {
    const { images } = catalogue;
    if (ImageId?.some((id) => !id.startsWith('ami-'))) throw new Refusal('InvalidAMIID.Malformed');
    const known = Object.keys(images).filter((id) => images[id].removed !== 'long ago');
    const found = named(known, ImageId, 'InvalidAMIID.NotFound').filter((id) => !images[id].removed);
    return {
      imagesSet: found.map((imageId) => {
        const { arch, state = 'available', deprecationTime } = images[imageId];
        return {
          imageId,
          imageState: state,
          architecture: arch,
          deprecationTime,
          rootDeviceName: '/dev/xvda',
          blockDeviceMapping: mappingsOf({ '/dev/xvda': 8 }),
        };
      }),
    };
  }),

  DescribeLaunchTemplateVersions: action(
    {
      LaunchTemplateId: z.string().optional(),
      LaunchTemplateName: z.string().optional(),
      LaunchTemplateVersion: texts,
      ResolveAlias: flag.optional(),
    },
    ({ account }: Fleet, input) => ({
      launchTemplateVersionSet: input.LaunchTemplateVersion.map((version) => {
        const { id, number, image, type, spotInstanceType, volumes, network } = account.launchTemplate(input, version);
        const imageId = (input.ResolveAlias && account.catalogue.imageAliases[image ?? '']) || image;
        const instanceMarketOptions = spotInstanceType && { marketType: 'spot', spotOptions: { spotInstanceType } };
        return {
          launchTemplateId: id,
          versionNumber: number,
          launchTemplateData: {
            imageId,
            instanceType: type,
            instanceMarketOptions,
            networkInterfaceSet: network && [
              { deviceIndex: 0, associatePublicIpAddress: network.publicIp, groupSet: { groupId: network.groups[0] } },
            ],
            blockDeviceMappingSet: volumes && mappingsOf(volumes),
          },
        };
      }),
    }),
  ),

  DescribeSubnets: action({ SubnetId: names }, ({ account: { catalogue } }: Fleet, { SubnetId }) => ({
    subnetSet: named(Object.keys(catalogue.subnets), SubnetId, 'InvalidSubnetID.NotFound').map((subnetId) => ({
      subnetId,
      availabilityZone: catalogue.subnets[subnetId],
    })),
  })),

  DescribeSecurityGroups: action({ GroupId: names }, ({ account: { catalogue } }: Fleet, { GroupId }) => ({
    securityGroupInfo: named(catalogue.securityGroups, GroupId, 'InvalidGroup.NotFound').map((groupId) => ({
      groupId,
    })),
  })),

  DescribeKeyPairs: action({ KeyName: names }, ({ account: { catalogue } }: Fleet, { KeyName }) => ({
    keySet: named(catalogue.keys, KeyName, 'InvalidKeyPair.NotFound').map((keyName) => ({ keyName })),
  })),
};
