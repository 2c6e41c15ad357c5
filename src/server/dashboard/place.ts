import { decoded } from '../../util/secret-parts.js';

/** Where the address's hash points, as in `#/pools/web` or `#/events?pool=web`. */
export interface Place {
  section: string;
  name?: string;
  query: URLSearchParams;
}

export function href(section: string, name?: string, query: Record<string, string> = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== '')).toString();
  return `#/${section}${name === undefined ? '' : `/${encodeURIComponent(name)}`}${search && `?${search}`}`;
}

export function placeOf(hash: string): Place {
  const [path = '', search] = hash.slice(2).split('?');
  const [section, name] = path.split('/');
  return { section: section || 'pools', name: name ? decoded(name) : undefined, query: new URLSearchParams(search) };
}
