import type { Reason } from '../../model/snapshot.js';
import { best, groupBy } from '../../util/collections.js';
import { listSome } from '../../util/format.js';
import { type Container, deployedAt, labelOf, LABELS, nameOf } from './container.js';
import type { Inventory } from './inventory.js';
import { appOf } from './units.js';

const COMPOSE = 'com.docker.compose';

/**
 * A deploy sees one host, so it leaves alone what has been moved to another. poolscale does not stop such a container,
 * since two releases side by side may be meant.
 */
export function oldReleases(hosts: { id: string; inventory?: Inventory }[]): Reason[] {
  const running = hosts.flatMap(({ id: host, inventory }) =>
    (inventory?.containers ?? []).filter(isServing).map((container) => ({ host, container })),
  );
  if (!running.some(({ container }) => wasMoved(container))) return [];
  return [...groupBy(running, ({ container }) => serviceOf(container)).values()].flatMap((copies) => {
    const latest = best(copies, (a, b) => Date.parse(deployedAt(b.container)) - Date.parse(deployedAt(a.container)));
    if (!latest) return [];
    const old = copies.filter(({ container }) => wasMoved(container) && !isSameRelease(container, latest.container));
    if (old.length === 0) return [];
    const names = listSome(old.map(({ container, host }) => `${nameOf(container)} on ${host}`));
    const cause = `${appOf(latest.container)} has a new release on ${latest.host}, and the old one still runs where it was moved to`;
    return {
      code: 'old-release',
      message: `${cause}: ${names}; remove it there with "docker rm -f NAME", or deploy there too`,
    };
  });
}

function isServing(container: Container): boolean {
  return container.State.Running && labelOf(container, `${COMPOSE}.oneoff`) !== 'True';
}

function wasMoved(container: Container): boolean {
  return labelOf(container, LABELS.movedFrom) !== undefined;
}

/** What a deploy would have replaced had it been on the same host. */
function serviceOf(container: Container): string {
  const [project, service] = ['project', 'service'].map((key) => labelOf(container, `${COMPOSE}.${key}`));
  return JSON.stringify(service ? [project, service] : [appOf(container), nameOf(container), 'by name']);
}

/** The two things by which Compose itself decides to recreate a container. */
function isSameRelease(a: Container, b: Container): boolean {
  const releaseOf = (container: Container): string =>
    [labelOf(container, `${COMPOSE}.config-hash`), labelOf(container, `${COMPOSE}.image`) ?? container.Image].join();
  return releaseOf(a) === releaseOf(b);
}
