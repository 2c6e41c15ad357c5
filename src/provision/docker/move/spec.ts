import type Docker from 'dockerode';
import type { Labels } from '../../../model/snapshot.js';
import { type Container, LABELS, nameOf, networksOf, SHORT_ID_LENGTH } from '../container.js';
import { referenceOf } from '../references.js';
import { appOf } from '../units.js';
import type { PlacedImage } from './image.js';

export interface ContainerSpec {
  name: string;
  imageId: string;
  body: Docker.ContainerCreateOptions;
  /** Engines before Docker 25 take one network at creation; these are connected afterwards. */
  furtherNetworks: [name: string, endpoint: Docker.EndpointSettings][];
}

/** How to make a container like `original`, less what its engine chose for it. */
export function specOf(original: Container, image: PlacedImage, labels: Labels = {}): ContainerSpec {
  const { Config, HostConfig } = original;
  const shortId = original.Id.slice(0, SHORT_ID_LENGTH);
  const networks = networksOf(original).map(([name, endpoint]): ContainerSpec['furtherNetworks'][number] => {
    const { Aliases, DriverOpts } = endpoint as { Aliases?: string[] | null; DriverOpts?: Labels };
    return [name, { Aliases: Aliases?.filter((alias) => alias !== shortId), DriverOpts }];
  });
  const mode = HostConfig.NetworkMode === 'default' ? 'bridge' : HostConfig.NetworkMode;
  // The mode may be a network's id, or a network that the container has since left.
  const first = networks.find(([name]) => name === mode) ?? networks[0];
  const hostnameIsGiven = Config.Hostname !== shortId && mode !== 'host' && HostConfig.UTSMode !== 'host';
  // Made from a bare id, the copy would no longer count as the same app.
  const newApp = referenceOf({ Image: image.id, Config: { Image: image.reference } })?.canonical;
  const app: Labels = newApp === referenceOf(original)?.canonical ? {} : { [LABELS.app]: appOf(original) };
  return {
    name: nameOf(original),
    imageId: image.id,
    body: {
      ...Config,
      Image: image.reference,
      Hostname: hostnameIsGiven ? Config.Hostname : undefined,
      Labels: { ...Config.Labels, ...app, ...labels },
      HostConfig: {
        ...HostConfig,
        ...mountsOf(HostConfig),
        NetworkMode: first && first[0] !== mode ? first[0] : HostConfig.NetworkMode,
        ContainerIDFile: undefined,
      },
      NetworkingConfig: { EndpointsConfig: Object.fromEntries(first ? [first] : []) },
    },
    furtherNetworks: networks.filter((network) => network !== first),
  };
}

/** For a missing path `-v` mounts a new, empty folder. As a `--mount`, a read-only bind fails instead. */
function mountsOf({ Binds, Mounts }: Docker.HostConfig): Pick<Docker.HostConfig, 'Binds' | 'Mounts'> {
  const binds: string[] = [];
  const mounts = [...(Mounts ?? [])];
  for (const bind of Binds ?? []) {
    const [, Source, Target] = /^(\/[^:]*):([^:]+):ro$/.exec(bind) ?? [];
    if (Source && Target) mounts.push({ Type: 'bind', Source, Target, ReadOnly: true });
    else binds.push(bind);
  }
  return binds.length === (Binds ?? []).length ? {} : { Binds: binds, Mounts: mounts };
}
