export const BLANK = '[redacted]';
/** Blanking a shorter value would garble ordinary words. */
const SHORTEST_SECRET = 5;
/** A shorter line of a key or script is markup, such as `fi`. */
const SHORTEST_LINE = 16;

/** In base64, less than this is too like other text. */
const SHORTEST_ENCODED = 12;
/** What `truncate` leaves where it cuts. */
const CUT = '…';

/** Blanks known secrets in text that is about to be shown or stored. */
export class Redactor {
  private readonly added = new Set<string>();
  private secrets: string[] = [];
  private readonly sources: (() => string | undefined)[] = [];
  private isCurrent = false;

  /** For the words of one program or server, which may quote values that are too ordinary to blank everywhere. */
  static of(secrets: string[]): Redactor {
    const redactor = new Redactor();
    for (const secret of secrets) redactor.add(secret);
    return redactor;
  }

  add(secret: string): void {
    if (secret.length < SHORTEST_SECRET || this.added.has(secret)) return;
    this.added.add(secret);
    const lines = secret.split('\n').map((line) => line.trim());
    const plain = [secret.trim(), ...lines.filter((line) => line.length >= SHORTEST_LINE)];
    const forms = [...plain, Buffer.from(secret).toString('base64'), ...withinBase64(secret.trim())]
      .filter((form) => form.length >= SHORTEST_SECRET)
      .flatMap((form) => [form, JSON.stringify(form).slice(1, -1), inUrl(form)]);
    // Longest first, so that a secret that holds another goes whole.
    this.secrets = [...new Set([...this.secrets, ...forms])].sort((a, b) => b.length - a.length);
  }

  /** For a secret that can change: it is read again before text is blanked, and its earlier values stay blanked. */
  follow(source: () => string | undefined): void {
    this.sources.push(source);
    this.add(source() ?? '');
  }

  /** Once for all that is blanked in one go, such as the cells of a table. */
  private refresh(): void {
    if (this.isCurrent || this.sources.length === 0) return;
    this.isCurrent = true;
    queueMicrotask(() => (this.isCurrent = false));
    for (const source of this.sources) this.add(source() ?? '');
  }

  redact(text: string): string {
    this.refresh();
    const whole = (piece: string): string =>
      this.secrets.reduce((result, secret) => result.replaceAll(secret, BLANK), piece);
    if (!text.includes(CUT)) return whole(text);
    const pieces = text.split(CUT);
    const last = pieces.pop() ?? '';
    return whole([...pieces.map((piece) => this.withoutCutSecret(piece)), last].join(CUT));
  }

  /** A long message may have been cut in the middle of a secret. */
  private withoutCutSecret(piece: string): string {
    let start = piece.length;
    for (const secret of this.secrets) {
      const head = secret.slice(0, SHORTEST_SECRET);
      let at = piece.indexOf(head, piece.length - secret.length);
      while (at >= 0 && !secret.startsWith(piece.slice(at))) at = piece.indexOf(head, at + 1);
      if (at >= 0) start = Math.min(start, at);
    }
    return start < piece.length ? piece.slice(0, start) + BLANK : piece;
  }

  /** Plain data with each of its strings redacted. The original is left as it is. */
  redactAll<T>(data: T): T {
    this.refresh();
    if (this.secrets.length === 0) return data;
    if (typeof data === 'string') return this.redact(data) as T;
    if (Array.isArray(data)) return data.map((item: unknown) => this.redactAll(item)) as T;
    if (typeof data !== 'object' || data === null || Object.getPrototypeOf(data) !== Object.prototype) return data;
    return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, this.redactAll(value)])) as T;
  }
}

function inUrl(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}

/** How a secret reads inside a longer encoded text, such as a registry login, at each of the three offsets. */
function withinBase64(secret: string): string[] {
  const bytes = Buffer.from(secret);
  return [0, 1, 2]
    .map((skip) => bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)))
    .flatMap((part) => [part.toString('base64'), part.toString('base64url')])
    .filter((form) => form.length >= SHORTEST_ENCODED);
}
