import { InputError, messageOf } from '../errors.js';
import { LIMITS, requireMemory, tooDeep } from './limits.js';
import { parseYaml } from './yaml.js';

const [QUOTE, COMMA, OPEN_LIST, BACKSLASH, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = Buffer.from('",[\\]{}');
/** What V8 spends on a map or a list, and on each further entry. */
const BYTES = { collection: 64, entry: 24 };

/** Each document of a YAML or JSON text. */
export function parseDocuments(text: string, source: string): unknown[] {
  return parseYaml(text, source).filter((value) => value !== null && value !== undefined);
}

/** Refuses JSON that is too deep, or that would fill the memory, before any of it is built. */
function measureJson(text: string, source: string): void {
  let depth = 0;
  let bytes = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      while (++at < text.length && text.charCodeAt(at) !== QUOTE) if (text.charCodeAt(at) === BACKSLASH) at++;
    } else if (code === COMMA) bytes += BYTES.entry;
    else if (code === CLOSE_LIST || code === CLOSE_MAP) depth--;
    else if (code === OPEN_LIST || code === OPEN_MAP) {
      if (++depth > LIMITS.depth) throw tooDeep(source);
      bytes += BYTES.collection;
    }
  }
  requireMemory(source, bytes);
}

export function parseJson(text: string, source: string): unknown {
  measureJson(text, source);
  try {
    return JSON.parse(text);
  } catch (error) {
    const position = positionIn(messageOf(error), text);
    const line = position === undefined ? '' : ` at line ${lineAt(text, position)}`;
    const cause =
      text.trim() === '' ? 'it is empty' : messageOf(error).replace(/( in JSON| at position|, (\.\.\.)?").*/s, '');
    throw new InputError(`${source}: is not valid JSON${line} (${cause}); correct it`);
  }
}

/** V8 gives a position, or else quotes the ten characters on each side of it. */
function positionIn(message: string, text: string): number | undefined {
  const [, token, cutBefore, quote] = /^Unexpected token '(.)', (\.{3})?"(.*)"(?:\.{3})? is not/s.exec(message) ?? [];
  if (token !== undefined && quote !== undefined) return cutBefore ? text.indexOf(quote) + 10 : quote.indexOf(token);
  const position = /position (\d+)/.exec(message)?.[1];
  return position === undefined ? undefined : Number(position);
}

function lineAt(text: string, position: number): number {
  let line = 1;
  for (let at = text.indexOf('\n'); at >= 0 && at < position; at = text.indexOf('\n', at + 1)) line++;
  return line;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
