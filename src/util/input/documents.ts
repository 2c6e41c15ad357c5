import { visit as visitJson } from 'jsonc-parser';
import {
  Composer,
  type CST,
  type Document,
  isCollection,
  isScalar,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  visit,
  type YAMLError,
} from 'yaml';
import { InputError, messageOf } from '../errors.js';
import { LIMITS, tooDeep } from './limits.js';

/** What the faulty line holds says more than the parser can, above all for text that was pasted. */
const LINE_FIXES: [RegExp, string][] = [
  [/^\s*```/, 'remove the ``` lines'],
  [/^\s*\/\//, 'begin a comment with #'],
  [/[\u00A0\u2007\u202F\u3000]/, 'the line has a no-break or wide space; type a plain one'],
  [/[[{,][^"']*\$\{/, 'inside { } or [ ], put a value with ${…} in quotes'],
];
const FIXES: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'indent with spaces',
  BAD_ALIAS: 'put * in quotes',
  BAD_DQ_ESCAPE: "put a value with backslashes in 'single quotes'",
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation, and quote a value that holds ": "',
};
/** Only plain data comes out. The library's own checks of keys and aliases take quadratic time. */
const OPTIONS = { schema: 'core', merge: true, resolveKnownTags: false, uniqueKeys: false, logLevel: 'error' } as const;

/** Each document of a YAML or JSON text. Errors give a position and no excerpt, which could hold a secret. */
export function parseDocuments(original: string, source: string): unknown[] {
  const text = original.replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const fault: Fault = (offset = 0, problem) => {
    const { line, col } = lineCounter.linePos(offset);
    return new InputError(`${source}: line ${line}, column ${col}: ${problem}`);
  };
  const syntaxFault = ({ code, message, pos: [offset] }: YAMLError): InputError => {
    const start = lineCounter.lineStarts[lineCounter.linePos(offset).line - 1] ?? 0;
    const [line = ''] = text.slice(start, start + 1000).split('\n');
    const fix = LINE_FIXES.find(([pattern]) => pattern.test(line))?.[1] ?? FIXES[code] ?? 'correct the YAML there';
    // Some messages end in a piece of the text.
    const words = message.replace(/(: |(?<=escape sequence|directive|version|extra characters) ).*/s, '');
    return fault(offset, `${words}; ${fix}`);
  };
  const composer = new Composer(OPTIONS);
  const documents = withoutStackTraces(() => [...composer.compose(tokensOf(text, source, lineCounter))]);
  const [stray] = documents.length === 0 ? composer.streamInfo().errors : [];
  if (stray) throw syntaxFault(stray);
  const total = { values: 0, text: 0 };
  return documents.flatMap((document) => {
    if (document.errors[0]) throw syntaxFault(document.errors[0]);
    const tag = document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (tag) throw fault(tag.pos[0], 'A value starts with "!", which marks a YAML tag; put it in quotes');
    writeOutAliases(document, total, source, fault);
    try {
      return [document.toJS() as unknown].filter((value) => value !== null);
    } catch (error) {
      throw new InputError(`${source}: ${messageOf(error)}; correct what follows "<<:"`);
    }
  });
}

type Fault = (offset: number | undefined, problem: string) => InputError;

const overLimit = (source: string, problem: string): InputError =>
  new InputError(`${source}: has over ${problem}; split or simplify it`);

/** Stops at a limit before the costly work begins. The library's one call takes seconds to refuse deep text. */
function* tokensOf(text: string, source: string, lineCounter: LineCounter): Generator<CST.Token> {
  const lexemes: string[] = [];
  for (const lexeme of new Lexer().lex(text))
    if (lexemes.push(lexeme) > LIMITS.yamlTokens) throw overLimit(source, `${LIMITS.yamlTokens} tokens`);
  lineCounter.addNewLine(0);
  const parser = new Parser(lineCounter.addNewLine);
  for (const lexeme of lexemes) {
    yield* parser.next(lexeme);
    // Besides the collections, the stack holds the document and a scalar.
    if (parser.stack.length > LIMITS.depth + 2) throw tooDeep(source);
  }
  yield* parser.end();
}

/** The library makes an Error of each fault, and a file may hold little else. */
function withoutStackTraces<T>(parse: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return parse();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Replaces each alias by its anchor's node. `visit` then walks that node again, so the limits count it each time. */
function writeOutAliases(
  document: Document,
  total: { values: number; text: number },
  source: string,
  fault: Fault,
): void {
  const anchors = new Map<string, Node>();
  const seen = new Set<Node>();
  visit(document, {
    Alias(_, { source: name, range }, path) {
      const node = anchors.get(name);
      if (!node) throw fault(range?.[0], 'An alias has no anchor before it; put a value that starts with * in quotes');
      if (path.includes(node)) throw fault(range?.[0], 'An alias is nested in its own anchor; move it out');
      return node;
    },
    Value(_, node, path) {
      if (node.anchor && !seen.has(node)) anchors.set(node.anchor, node);
      seen.add(node);
      if (isCollection(node) && path.filter(isCollection).length >= LIMITS.depth) throw tooDeep(source);
      if (isScalar(node) && typeof node.value === 'string') total.text += node.value.length;
      if (++total.values > LIMITS.yamlValues)
        throw overLimit(source, `${LIMITS.yamlValues} values, counting its aliases`);
      if (total.text > LIMITS.yamlText) throw overLimit(source, `${LIMITS.yamlText} characters, counting its aliases`);
    },
  });
  visit(document, {
    Map(_, { items }) {
      const names = new Set<string>();
      for (const { key } of items) {
        if (isCollection(key))
          throw fault(key.range?.[0], 'A key must be text; put a value that starts with {{ in quotes');
        // A merge key is a symbol, and may be repeated.
        if (!isScalar(key) || typeof key.value === 'symbol') continue;
        if (names.has(String(key.value))) throw fault(key.range?.[0], 'Map keys must be unique; keep one of the two');
        names.add(String(key.value));
      }
    },
  });
}

const [QUOTE, OPEN_LIST, BACKSLASH, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = Buffer.from('"[\\]{}');
const STRICT_JSON = { disallowComments: true, allowEmptyContent: true };

/** Refuses JSON that is too deep before any is built. `JSON.parse` has no limits. */
function requireShallow(text: string, source: string): void {
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      while (++at < text.length && text.charCodeAt(at) !== QUOTE) if (text.charCodeAt(at) === BACKSLASH) at++;
    } else if (code === CLOSE_LIST || code === CLOSE_MAP) depth--;
    else if ((code === OPEN_LIST || code === OPEN_MAP) && ++depth > LIMITS.depth) throw tooDeep(source);
  }
}

export function parseJson(text: string, source: string): unknown {
  requireShallow(text, source);
  try {
    return JSON.parse(text);
  } catch (error) {
    const cause =
      text.trim() === '' ? 'it is empty' : messageOf(error).replace(/( in JSON| at position|, (\.\.\.)?").*/s, '');
    const refuse = (where: string): never => {
      throw new InputError(`${source}: is not valid JSON${where} (${cause}); correct it`);
    };
    // V8 does not always say where the fault is.
    visitJson(text, { onError: (_code, _offset, _length, line) => refuse(` at line ${line + 1}`) }, STRICT_JSON);
    return refuse('');
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
