import { text } from 'node:stream/consumers';
import type Docker from 'dockerode';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Labels } from '../../../model/snapshot.js';
import { remember } from '../../../util/collections.js';
import { messageOf } from '../../../util/errors.js';
import { tolerate } from '../../http.js';
import type { Registries } from '../config.js';
import {
  type Container,
  LABELS,
  nameOf,
  networksOf,
  ownNetworksOf,
  parseReference,
  referenceOf,
  shortId,
} from '../container.js';
import type { Engine } from '../engine/engine.js';
import { listNetworks } from '../inventory.js';
import { appOf } from '../units.js';

// What a copy of a container is made from: its image, its networks and its settings.

const TRANSFER_MS = 30 * 60_000;

export interface Route {
  source: Engine;
  target: Engine;
  signal?: AbortSignal;
}

export interface PlacedImage {
  id: string;
  /** What to create the container from. */
  reference: string;
}

/**
 * Gets the very image that a container runs onto the target.
 * It keeps its tag, unless that now means another image on either engine: a move never changes what a tag means.
 */
export async function placeImage(container: Container, route: Route, registries: Registries): Promise<PlacedImage> {
  const { source, target, signal } = route;
  const given = referenceOf(container);
  const digests = ((await findImage(source, container.Image, signal))?.RepoDigests ?? []).map(parseReference);
  const listed = given?.digest ? given : (digests.find((one) => one.canonical === given?.canonical) ?? digests[0]);
  const wanted = listed ? `${listed.repository}@${listed.digest}` : container.Image;

  // The containerd store gives a digest even to an image that no registry has.
  const sent = (await findImage(target, wanted, signal))
    ? undefined
    : await (listed
        ? pull(wanted, route, registries).catch(sendInstead(container.Image, route))
        : sendImage(wanted, route));
  const [origin, exact] = sent ? [undefined, sent] : [listed, wanted];
  const id = (await findImage(target, exact, signal))?.Id;
  if (!id) throw new Error(`the image ${exact} did not arrive on ${target.label}`);

  if (origin && given?.digest) return { id, reference: container.Config.Image };
  if (!given?.tag || given.digest) return { id, reference: exact };
  const { repository: repo, tag } = given;
  const tagged = `${repo}:${tag}`;
  const onTarget = await findImage(target, tagged, signal);
  if (!onTarget && (await findImage(source, tagged, signal))?.Id === container.Image) {
    await target.request(`tagging ${tagged}`, { signal }, (docker) => docker.getImage(id).tag({ repo, tag }));
  } else if (onTarget?.Id !== id) {
    return { id, reference: origin && origin.canonical === given.canonical ? `${tagged}@${origin.digest}` : exact };
  }
  return { id, reference: container.Config.Image };
}

function findImage(engine: Engine, name: string, signal?: AbortSignal): Promise<Docker.ImageInspectInfo | undefined> {
  return engine
    .request(`inspecting the image ${name}`, { signal }, (docker) => docker.getImage(name).inspect())
    .catch(tolerate(404));
}

function pull(exact: string, { target, signal }: Route, registries: Registries): Promise<void> {
  const { repository, registry, digest } = parseReference(exact);
  const login = registries.get(registry);
  const what = `pulling ${exact}${login ? '' : ` (registries has no entry for ${registry})`}`;
  return target.request(what, { signal, extraMs: TRANSFER_MS }, async (docker) => {
    const auth = login ? { ...login, serveraddress: registry } : {};
    await readProgress(await docker.createImage(auth, { fromImage: repository, tag: digest }));
  });
}

/** For `catch` after a pull. */
function sendInstead(id: string, route: Route): (failure: unknown) => Promise<string> {
  return (failure) => {
    route.signal?.throwIfAborted();
    return sendImage(id, route).catch((error: unknown) => {
      throw new Error(`${messageOf(failure)}; then ${messageOf(error)}`, { cause: error });
    });
  };
}

/**
 * Streams an image from engine to engine, and gives its id there: the classic store and containerd's work ids out
 * differently. Saved by its id, it carries no tags.
 */
function sendImage(id: string, { source, target, signal }: Route): Promise<string> {
  const options = { signal, extraMs: TRANSFER_MS };
  return source.request('saving an image', options, async (from) => {
    const archive = await from.getImage(id).get();
    const said = await target
      .request('loading an image', options, async (to) => readProgress(await to.loadImage(archive, { quiet: true })))
      .finally(() => (archive as NodeJS.ReadStream).destroy());
    return /Loaded image ID: (sha256:\w+)/.exec(said)?.[1] ?? id;
  });
}

/** An engine answers 200 at once, and reports a later failure as a line of its progress. */
async function readProgress(progress: NodeJS.ReadableStream): Promise<string> {
  const said = await text(progress);
  for (const line of said.split('\n')) {
    if (!line.startsWith('{')) continue;
    const { errorDetail } = JSON.parse(line) as { errorDetail?: { message?: string } };
    if (errorDetail) throw new Error(errorDetail.message);
  }
  return said;
}

/** Engines before Docker 25 can make two networks of one name when they are asked at once. */
const turns = new WeakMap<Engine, LimitFunction>();

/** Creates those of a container's networks that the target lacks. */
export async function placeNetworks(container: Container, { source, target, signal }: Route): Promise<void> {
  const names = ownNetworksOf(container);
  if (names.length === 0) return;
  const wanted = (await listNetworks(source, signal)).filter(({ Name }) => names.includes(Name));
  const inTurn = remember(turns, target, () => pLimit(1));
  await inTurn(async () => {
    const present = await listNetworks(target, signal);
    for (const network of wanted) {
      const namesake = present.find(({ Name }) => Name === network.Name);
      if (!namesake) await createNetwork(network, target, signal);
      else if (namesake.Driver !== network.Driver || namesake.Internal !== network.Internal) {
        throw new Error(`the network ${network.Name} on ${target.label} is of another kind than on ${source.label}`);
      }
    }
  });
}

async function createNetwork(network: Docker.NetworkInspectInfo, target: Engine, signal?: AbortSignal): Promise<void> {
  const { Name, Driver, Internal, Attachable, EnableIPv6, Options, Labels, IPAM } = network;
  const options = { Name, Driver, Internal, Attachable, EnableIPv6, Options, Labels, CheckDuplicate: true };
  const attempt = (settings: Docker.NetworkCreateOptions): Promise<Docker.Network> =>
    target.request(`creating the network ${Name}`, { signal }, (docker) => docker.createNetwork(settings));
  // Its subnet may be in use on the target, which then chooses another.
  const created = await attempt({ ...options, IPAM }).catch(tolerate(400, 403, 409, 500));
  if (!created) await attempt(options).catch(tolerate(409));
}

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
  const networks = networksOf(original).map(([name, endpoint]): ContainerSpec['furtherNetworks'][number] => {
    const { Aliases, DriverOpts } = endpoint as { Aliases?: string[] | null; DriverOpts?: Labels };
    return [name, { Aliases: Aliases?.filter((alias) => alias !== shortId(original.Id)), DriverOpts }];
  });
  const mode = HostConfig.NetworkMode === 'default' ? 'bridge' : HostConfig.NetworkMode;
  // The mode may be a network's id, or a network that the container has since left.
  const first = networks.find(([name]) => name === mode) ?? networks[0];
  const hostnameIsGiven = Config.Hostname !== shortId(original.Id) && mode !== 'host' && HostConfig.UTSMode !== 'host';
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
