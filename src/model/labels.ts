import { createHash, randomBytes } from 'node:crypto';
import type { Labels } from './snapshot.js';

export const INSTALLATION_LABEL = 'poolscale-installation';
export const POOL_LABEL = 'poolscale-pool';
/** Marks the manager that `up` made. It has the installation's label, and is in no pool. */
export const MANAGER_LABELS = { 'poolscale-role': 'manager' };
/** What every cloud and scheduler accepts as a label's value. */
export const LABEL_VALUE = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;

/** Text as a part of a host name. */
export function slug(text: string): string {
  const plain = text.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return plain.slice(0, 40).replace(/^-|-$/g, '') || 'pool';
}

/** The pool's name, or a stable stand-in for a name that a cloud would refuse. */
export function poolLabel(pool: string): string {
  return LABEL_VALUE.test(pool) ? pool : `${slug(pool)}-${createHash('sha256').update(pool).digest('hex').slice(0, 8)}`;
}

export function ownershipLabels(installation: string, pool: string): Labels {
  return { [INSTALLATION_LABEL]: installation, [POOL_LABEL]: poolLabel(pool) };
}

export function isManager({ labels }: { labels: Labels }): boolean {
  return Object.entries(MANAGER_LABELS).every(([key, value]) => labels[key] === value);
}

/** A host name that no other machine has. */
export function newMachineName(pool: string): string {
  return `${slug(pool)}-${randomBytes(5).toString('hex')}`;
}
