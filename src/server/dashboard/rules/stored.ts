import { stringify } from 'yaml';
import { type ApiError, call, type Config } from '../api.js';
import type { Version } from './drafts.js';
import { type ListedRule, pathOf } from './replies.js';

/** The pool's own rule, else a copy of the default one, else a sketch. */
export async function readVersion(pool: string, { iaas }: Config): Promise<Version> {
  for (const name of new Set([pool, '*'])) {
    const answer = await call<ListedRule>('GET', pathOf(name)).catch((error: ApiError) => {
      if (error.status !== 404) throw error;
    });
    if (!answer) continue;
    const { pool: _, ...fields } = answer.data;
    return { text: stringify(fields), etag: name === pool ? etagOf(answer.headers) : undefined };
  }
  return { text: stringify({ maxContainerCount: 8, templates: iaas.slice(0, 1).map((name) => ({ iaas: name })) }) };
}

/** A proxy that compresses may mark it as weak on one reply and not on the next. */
export function etagOf(headers: Headers): string | undefined {
  return headers.get('etag')?.replace(/^W\//, '');
}

export function ifUnchanged({ etag }: Version): Record<string, string> {
  return etag ? { 'if-match': etag } : { 'if-none-match': '*' };
}
