const BINARY_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
const TIME_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

export function formatSize(bytes: number): string {
  const power = Math.min(BINARY_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(2))} ${BINARY_UNITS[power]}`;
}

/** `5400` reads `1h30m`. */
export function formatDuration(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(2))}s`;
  let left = Math.round(seconds);
  let text = '';
  for (const [unit, length] of TIME_UNITS) {
    if (left >= length) text += `${Math.floor(left / length)}${unit}`;
    left %= length;
  }
  return text;
}

/** Four decimals where they matter, since small machines cost less than a cent an hour. */
export function formatMoney(amount: number, currency?: string): string {
  const figure = amount.toFixed(Math.abs(amount) < 10 ? 4 : 2).replace(/(\.\d\d\d*?)0+$/, '$1');
  return currency === undefined ? figure : `${figure} ${currency}`;
}

export function formatShare(share: number): string {
  return share > 0 && share < 1e-6 ? '<0.0001%' : `${Number((100 * share).toPrecision(3))}%`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The first few names, then how many more there are. */
export function listSome(names: readonly string[], most = 5, count = names.length): string {
  const shown = names.slice(0, most).join(', ');
  return count > most ? `${shown} and ${count - most} more` : shown;
}

/** A command for the reader to run, in quotation marks. */
export function command(...words: (string | number)[]): string {
  return `"poolscale ${words.map((word) => shellWord(String(word))).join(' ')}"`;
}

export function capitalised(text: string): string {
  return text.replace(/^./, (letter) => letter.toUpperCase());
}

export function truncate(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/** Text as one word of a shell's command. */
export function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Text that can't move the cursor, recolour the terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202A-\u202E\u2066-\u2069]/gu, (character) =>
    /\s/.test(character) ? ' ' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
