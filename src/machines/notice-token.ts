import { createHash, randomBytes } from 'node:crypto';
import type { Machine } from '../model/machine.js';

const keyOf = (token: string): string => createHash('sha256').update(token).digest('hex');

/** The token goes into a machine's user-data, and only its key into the ledger. */
export function newNoticeToken(): { token: string; key: string } {
  const token = randomBytes(24).toString('hex');
  return { token, key: keyOf(token) };
}

export function isTokenOf(machine: Machine | undefined, token: string): boolean {
  return machine?.noticeKeys?.includes(keyOf(token)) ?? false;
}
