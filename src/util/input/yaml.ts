import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type YAMLError,
} from 'yaml';
import { InputError, messageOf } from '../errors.js';
import { LIMITS, requireMemory, tooDeep } from './limits.js';

const BYTES_A_TOKEN = 300;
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

/** What a node amounts to once its aliases are written out. */
interface Extent {
  values: number;
  text: number;
  depth: number;
}

/** Errors give a position and no excerpt, which could hold a secret. */
export function parseYaml(text: string, source: string): unknown[] {
  return new YamlReader(text.replace(/\r\n?/g, '\n'), source).read();
}

class YamlReader {
  private readonly lines = new LineCounter();
  private readonly anchors = new Map<string, { node: Node; extent?: Extent }>();
  private readonly total = { values: 0, text: 0 };

  constructor(
    private readonly text: string,
    private readonly source: string,
  ) {}

  read(): unknown[] {
    const values: unknown[] = [];
    const composer = new Composer(OPTIONS);
    const add = (documents: Iterable<Document>): void => {
      for (const document of documents) values.push(this.valueOf(document));
    };
    const { stackTraceLimit } = Error;
    // The library makes an Error of each fault, and a file may hold little else.
    Error.stackTraceLimit = 0;
    try {
      for (const token of this.tokens()) add(composer.next(token));
      const [stray] = composer.streamInfo().errors;
      if (stray) throw this.syntaxFault(stray);
      add(composer.end());
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
    }
    return values;
  }

  /** Stops at a limit before the costly work begins. */
  private tokens(): CST.Token[] {
    const lexemes: string[] = [];
    for (const lexeme of new Lexer().lex(this.text)) {
      if (lexemes.push(lexeme) > LIMITS.yamlTokens) throw this.overLimit(`has over ${LIMITS.yamlTokens} tokens`);
    }
    requireMemory(this.source, lexemes.length * BYTES_A_TOKEN);
    this.lines.addNewLine(0);
    const parser = new Parser(this.lines.addNewLine);
    const tokens: CST.Token[] = [];
    for (const lexeme of lexemes) {
      tokens.push(...parser.next(lexeme));
      // Besides the collections, the stack holds the document and a scalar.
      if (parser.stack.length > LIMITS.depth + 2) throw tooDeep(this.source);
    }
    return [...tokens, ...parser.end()];
  }

  private valueOf(document: Document): unknown {
    const [error] = document.errors;
    if (error) throw this.syntaxFault(error);
    const tag = document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (tag) throw this.fault(tag.pos[0], 'A value starts with "!", which marks a YAML tag; put it in quotes');
    this.anchors.clear();
    const [contents, extent] = this.inlined(document.contents);
    this.total.values += extent.values;
    this.total.text += extent.text;
    this.requireWithinLimits({ ...extent, ...this.total });
    document.contents = contents as Node;
    try {
      return document.toJS();
    } catch (error) {
      throw new InputError(`${this.source}: ${messageOf(error)}; correct what follows "<<:"`);
    }
  }

  /** The node with each alias replaced by what it stands for, which is measured and not copied. */
  private inlined(node: unknown): [unknown, Extent] {
    const extent = { values: 1, text: 0, depth: 0 };
    if (!isNode(node)) return [node, extent];
    if (isAlias(node)) {
      const target = this.anchors.get(node.source);
      if (target?.extent) return [target.node, target.extent];
      const problem = target
        ? 'An alias is nested in its own anchor; move it out'
        : 'An alias has no anchor before it; put a value that starts with * in quotes';
      throw this.fault(node.range?.[0], problem);
    }
    const anchor: { node: Node; extent?: Extent } = { node };
    if (node.anchor) this.anchors.set(node.anchor, anchor);
    const include = (child: unknown): unknown => {
      const [inlined, { values, text, depth }] = this.inlined(child);
      extent.values += values;
      extent.text += text;
      extent.depth = Math.max(extent.depth, depth);
      return inlined;
    };
    if (isCollection(node)) {
      const keys = new Set<string>();
      node.items = (node.items as unknown[]).map((item) => {
        if (!isPair(item)) return include(item);
        this.requireNewKey((item.key = include(item.key)), isMap(node) ? keys : new Set());
        item.value = include(item.value);
        return item;
      });
      extent.depth++;
    } else if (typeof node.value === 'string') extent.text = node.value.length;
    this.requireWithinLimits((anchor.extent = extent));
    return [node, extent];
  }

  private requireNewKey(key: unknown, keys: Set<string>): void {
    if (isCollection(key))
      throw this.fault(key.range?.[0], 'A key must be text; put a value that starts with {{ in quotes');
    // A merge key is a symbol, and may be repeated.
    if (!isScalar(key) || typeof key.value === 'symbol') return;
    const name = String(key.value);
    if (keys.has(name)) throw this.fault(key.range?.[0], 'Map keys must be unique; keep one of the two');
    keys.add(name);
  }

  private requireWithinLimits({ values, text, depth }: Extent): void {
    if (depth > LIMITS.depth) throw tooDeep(this.source);
    if (values > LIMITS.yamlValues) throw this.overLimit(`has over ${LIMITS.yamlValues} values, counting its aliases`);
    if (text > LIMITS.yamlText) throw this.overLimit(`has over ${LIMITS.yamlText} characters, counting its aliases`);
  }

  private syntaxFault({ code, message, pos: [offset] }: YAMLError): InputError {
    const start = this.lines.lineStarts[this.lines.linePos(offset).line - 1] ?? 0;
    const [line = ''] = this.text.slice(start, start + 1000).split('\n');
    const fix = LINE_FIXES.find(([pattern]) => pattern.test(line))?.[1] ?? FIXES[code] ?? 'correct the YAML there';
    // Some messages end in a piece of the text.
    const words = message.replace(/(: |(?<=escape sequence|directive|version|extra characters) ).*/s, '');
    return this.fault(offset, `${words}; ${fix}`);
  }

  private fault(offset: number | undefined, problem: string): InputError {
    const { line, col } = this.lines.linePos(offset ?? 0);
    return new InputError(`${this.source}: line ${line}, column ${col}: ${problem}`);
  }

  private overLimit(problem: string): InputError {
    return new InputError(`${this.source}: ${problem}; split or simplify it`);
  }
}
