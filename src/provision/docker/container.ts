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
  /** On a copy: when the first of its line was created. */
  deployedAt: 'poolscale.deployed-at',
} as const;

const HUB = 'docker.io';
const MARK = /\.poolscale-[0-9a-f]{8}$/;

export const shortId = (id: string): string => id.slice(0, 12);

export function labelOf(container: Container, key: string): string | undefined {
  return container.Config.Labels?.[key];
}

export function hasFlag(container: Container, key: string): boolean {
  return labelOf(container, key) === 'true';
}

export function deployedAt(container: Container): string {
  return labelOf(container, LABELS.deployedAt) ?? container.Created;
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

/** Its networks, less those that every engine has. */
export function ownNetworksOf(container: Container): string[] {
  return networksOf(container).flatMap(([name]) => (['default', 'bridge', 'host', 'none'].includes(name) ? [] : name));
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
