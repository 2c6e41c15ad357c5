import { type Document, isMap, isNode, isScalar, isSeq, parseDocument, visit, type YAMLError } from 'yaml';
import { attempt } from '../../../util/errors.js';
import type { Finding } from './replies.js';

/** A problem at its place in the text. */
export interface Mark extends Pick<Finding, 'severity' | 'message'> {
  from: number;
  to: number;
}

export interface Parsed {
  document: Document;
  /** One of these two is present. */
  rule?: Record<string, unknown>;
  fault?: Mark;
}

const NO_COLON = 'This line needs a key, a colon and a space, as in "maxNodes: 5"';
const MISALIGNED = 'This line does not line up with the others of its list or map; correct its indentation';
const NEEDS_QUOTES = 'This value starts with a sign that has a meaning in YAML; put it in quotes';
const WORDS: Partial<Record<YAMLError['code'], string>> = {
  BAD_ALIAS: NEEDS_QUOTES,
  BAD_DQ_ESCAPE: "This value has a backslash; put it in 'single quotes'",
  BAD_INDENT: MISALIGNED,
  BAD_SCALAR_START: NEEDS_QUOTES,
  BLOCK_AS_IMPLICIT_KEY: 'This line has a second colon; give each key its own line, or put the value in quotes',
  DUPLICATE_KEY: 'This key is here twice; keep one of the two',
  MISSING_CHAR: NO_COLON,
  MULTILINE_IMPLICIT_KEY: NO_COLON,
  MULTIPLE_DOCS: 'A second rule begins here; keep one, and remove this line',
  TAB_AS_INDENT: 'This line is indented with a tab; use spaces',
  TAG_RESOLVE_FAILED: NEEDS_QUOTES,
};

export function parse(text: string): Parsed {
  const document = parseDocument(text, { merge: true, resolveKnownTags: false, prettyErrors: false });
  const faulty = (at: number, message: string): Parsed => ({
    document,
    fault: { ...lineAt(text, at), severity: 'error', message },
  });
  const [error] = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  if (error) return faulty(...explain(error, document, text));
  if (!isMap(document.contents)) return faulty(0, 'A rule is a map of fields, such as "maxContainerCount: 8"');
  const rule = attempt(() => document.toJS() as Record<string, unknown>);
  return rule ? { document, rule } : faulty(firstAlias(document), NEEDS_QUOTES);
}

/** The parser reports where it gave up, which is not always the line to mend. */
function explain({ code, message, pos: [at] }: YAMLError, document: Document, text: string): [number, string] {
  const runOn = document.errors.find((other) => other.code === 'MULTILINE_IMPLICIT_KEY' && other.pos[0] === at);
  if (code === 'BLOCK_AS_IMPLICIT_KEY' && runOn)
    return [runOn.pos[1], 'This line is indented too far; line it up with the key above'];
  const opening = /closing|end with a/.test(message) ? unclosedBefore(document, text, at) : undefined;
  if (opening !== undefined) return [opening, `The ${text[opening]} on this line is never closed; close it`];
  const { from, to } = lineAt(text, at);
  const hasKey = /^(-\s|\S+:(\s|$))/.test(text.slice(from, to));
  const isMisplaced = code === 'BLOCK_AS_IMPLICIT_KEY' ? at <= from : WORDS[code] === NO_COLON && hasKey;
  const words = isMisplaced ? MISALIGNED : WORDS[code];
  return [at, words ?? 'This line is not valid YAML; check its indentation, colons and quotes'];
}

function unclosedBefore(document: Document, text: string, end: number): number | undefined {
  const closers: Record<string, string> = { '[': ']', '{': '}', '"': '"', "'": "'" };
  let opening: number | undefined;
  visit(document, {
    Node(_, { range }) {
      const [from = end, to = end] = range ?? [];
      const closer = closers[text[from] ?? ''];
      if (closer && from < end && !text.slice(from + 1, to).endsWith(closer)) opening = from;
    },
  });
  return opening;
}

function firstAlias(document: Document): number {
  let at = 0;
  visit(document, { Alias: (_, { range }) => ((at = range?.[0] ?? 0), visit.BREAK) });
  return at;
}

/** The line without its indentation. */
function lineAt(text: string, at: number): { from: number; to: number } {
  const start = text.slice(0, at).lastIndexOf('\n') + 1;
  const [line = ''] = text.slice(start).split('\n', 1);
  return { from: start + line.length - line.trimStart().length, to: start + line.length };
}

export function lineNumberAt(text: string, at: number): number {
  return text.slice(0, at).split('\n').length;
}

/** On the line of its field or, where that is missing, of the nearest that holds it. */
export function markOf({ path, severity, message }: Finding, text: string): Mark {
  let node: unknown = parse(text).document.contents;
  let at = 0;
  for (const part of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === part) : undefined;
    const place: unknown = isSeq(node) ? node.items[Number(part)] : pair?.key;
    if (!isNode(place)) break;
    at = place.range?.[0] ?? at;
    node = pair ? pair.value : place;
  }
  return { ...lineAt(text, at), severity, message };
}

/** A refusal of the API, which begins with the field at fault. */
export function findingIn(refusal: string, pool: string): Finding {
  const message = refusal.replace(/^body: /, '').replace(`pool ${pool}: `, '');
  const parts = /^[\w.[\]]+/.exec(message)?.[0].match(/\w+/g) ?? [];
  return { severity: 'error', path: parts.map((part) => (/^\d+$/.test(part) ? Number(part) : part)), message };
}
