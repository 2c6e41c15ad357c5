import { randomBytes } from 'node:crypto';
import type Docker from 'dockerode';

export type Container = Docker.ContainerInspectInfo;

export const LABELS = {
  movable: 'poolscale.movable',
  daemon: 'poolscale.daemon',
  disposable: 'poolscale.disposable',
  rebalance: 'poolscale.rebalance',
  app: 'poolscale.app',
  /** Followed by the key of a node label. */
  selector: 'poolscale.selector.',
  /** On a copy: the id of the container that it was made from. */
  movedFrom: 'poolscale.moved-from',
} as const;

const HUB = 'docker.io';
export const SHORT_ID_LENGTH = 12;
const MARK = /\.poolscale-[0-9a-f]{8}$/;

export function labelOf(container: Container, key: string): string | undefined {
  return container.Config.Labels?.[key];
}

export function hasFlag(container: Container, key: string): boolean {
  return labelOf(container, key) === 'true';
}

/** Its name without any mark. */
export function nameOf(container: Container): string {
  return container.Name.replace(/^\//, '').replace(MARK, '');
}

/** A name that nobody else will choose, for a container that a move is about to end. */
export function markedName(container: Container): string {
  return `${nameOf(container)}.poolscale-${randomBytes(4).toString('hex')}`;
}

export function isMarked(container: Container): boolean {
  return MARK.test(container.Name);
}

/** `State.Running` is also true while it is paused or waits to restart. */
export function isRunning(container: Container | undefined): boolean {
  return container?.State.Status === 'running';
}

export function networksOf(container: Container): [name: string, endpoint: Docker.EndpointSettings][] {
  return Object.entries(container.NetworkSettings.Networks ?? {});
}

/** Every engine has these networks. */
export function isBuiltInNetwork(name: string): boolean {
  return ['default', 'bridge', 'host', 'none'].includes(name);
}

type PortMap = Record<string, Docker.PortBinding[] | null>;

/** The name and host ports that a container needs wherever it runs. */
export function claimsOf(container: Container): string[] {
  const ports =
    container.HostConfig.NetworkMode === 'host'
      ? Object.keys(container.Config.ExposedPorts ?? {}).map((port) => `port:${port}`)
      : portClaims(container.HostConfig.PortBindings as PortMap | null);
  return [...new Set([`name:${nameOf(container)}`, ...ports])];
}

/** Its claims, and the ports that the engine chose for it. */
export function heldBy(container: Container): string[] {
  return [...new Set([...claimsOf(container), ...portClaims(container.NetworkSettings.Ports)])];
}

/** The addresses of its host that it publishes a port on, where they are that host's alone. */
export function boundAddresses(container: Container): string[] {
  return Object.values((container.HostConfig.PortBindings as PortMap | null) ?? {})
    .flatMap((bindings) => bindings ?? [])
    .map(({ HostIp = '' }) => HostIp)
    .filter((address) => !['', '0.0.0.0', '::', '::1'].includes(address) && !address.startsWith('127.'));
}

/** A binding to no port, to port 0 or to a range leaves the choice to the engine. */
function portClaims(ports: PortMap | null): string[] {
  return Object.entries(ports ?? {}).flatMap(([port, bindings]) =>
    (bindings ?? [])
      .filter(({ HostPort = '' }) => /^[1-9]\d*$/.test(HostPort))
      .map(({ HostPort }) => `port:${HostPort}/${port.split('/')[1] ?? 'tcp'}`),
  );
}

/** The parts of `registry/path:tag@digest`. */
export interface ImageReference {
  /** As it was written. */
  repository: string;
  registry: string;
  /** The same for every spelling of the repository. */
  canonical: string;
  /** `latest` where there is neither a tag nor a digest. */
  tag?: string;
  digest?: string;
}

export function parseReference(text: string): ImageReference {
  const [named = '', digest] = text.split('@');
  const [, repository = named, tag = digest ? undefined : 'latest'] = /^(.+):([^/]+)$/.exec(named) ?? [];
  const [first = '', ...rest] = repository.split('/');
  const hasRegistry = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  const registry = hasRegistry ? registryName(first) : HUB;
  const path = hasRegistry ? rest.join('/') : repository;
  const canonical = registry === HUB ? path.replace(/^library\//, '') : `${registry}/${path}`;
  return { repository, registry, canonical, tag, digest };
}

/** The reference that a container was made from, unless that was the image's bare id. */
export function referenceOf(container: { Image: string; Config: { Image: string } }): ImageReference | undefined {
  const given = container.Config.Image;
  const isId = container.Image.replace(/^sha256:/, '').startsWith(given.replace(/^sha256:/, ''));
  return isId ? undefined : parseReference(given);
}

/** A registry's host and port, from any of the ways that Docker's own config spells it. */
export function registryName(text: string): string {
  const host = text.toLowerCase().replace(/^https?:\/\/|\/.*$/g, '');
  return ['index.docker.io', 'registry-1.docker.io'].includes(host) ? HUB : host;
}
