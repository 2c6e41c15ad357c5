import { attempt } from './errors.js';

/** Whether a header, a variable or an option of this name holds a secret. */
export const isSecretName = (name: string): boolean => /auth|token|key|secret|passw|cookie|credential/i.test(name);

export const withoutScheme = (header: string): string => header.replace(/^(Bearer|Basic|Token) +/i, '');

export const decoded = (text: string): string => attempt(() => decodeURIComponent(text)) ?? text;

/** Whatever a server might quote of a request that could be a secret. Too much to blank everywhere. */
export function partsOfRequest(url: string, headers: Record<string, string>): string[] {
  const parts = url
    .replace(/^\w+:\/\/[^/?]*/, '')
    .split(/[/?&]/)
    .map((part) => part.replace(/^[^=]*=/, ''));
  return [url, ...parts, ...parts.map(decoded), ...Object.values(headers).map(withoutScheme)];
}
