import { setImmediate } from 'node:timers/promises';
import type { Reason } from '../model/snapshot.js';
import { formatDuration, printable, truncate } from '../util/format.js';

export type Cell = string | number | undefined;

/** Standard output: tables and lines for people, or one JSON value. */
export class Output {
  constructor(
    readonly asJson: boolean,
    private readonly redact: <T>(data: T) => T,
    private readonly stream: NodeJS.WritableStream = process.stdout,
  ) {}

  /** Prints `data` with `--json`, and otherwise `forPeople`: a line, or what that function prints. */
  result(data: unknown, forPeople: string | (() => void)): void {
    if (this.asJson)
      process.stdout.write(`${JSON.stringify(this.redact(data), null, process.stdout.isTTY ? 2 : undefined)}\n`);
    else if (typeof forPeople === 'string') this.line(forPeople);
    else forPeople();
  }

  /** The same output with nothing blanked, for a user who has asked for the secrets. */
  unblanked(): Output {
    return new Output(this.asJson, (data) => data);
  }

  /** For what a person must see before the result. With `--json` that goes to standard error. */
  beforeResult(): Output {
    return this.asJson ? new Output(false, this.redact, process.stderr) : this;
  }

  line(text = ''): void {
    if (!this.asJson) this.stream.write(`${printable(this.redact(text))}\n`);
  }

  table(headings: string[], rows: Cell[][]): void {
    const cells = [headings, ...rows].map((row) => row.map((cell) => printable(this.redact(String(cell ?? '-')))));
    const widths = headings.map((_, column) =>
      cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
    );
    const padded = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
    for (const row of padded) this.line(row.join('  ').trimEnd());
  }

  /** A table in which the key `cloudId` is headed `CLOUD ID`, or a sentence where there are no rows. */
  list(rows: Record<string, Cell>[], ifEmpty = ''): void {
    if (!rows[0]) return this.line(ifEmpty);
    const headings = Object.keys(rows[0]).map((key) => key.replace(/[A-Z]/g, ' $&').toUpperCase());
    this.table(
      headings,
      rows.map((row) => Object.values(row)),
    );
  }

  /** Goes to standard error, with or without `--json`. */
  warn(text: string): void {
    process.stderr.write(`warning: ${printable(this.redact(text))}\n`);
  }
}

/** With `verbose`, its arithmetic follows. */
export function reasonText({ message, detail }: Reason, verbose = false): string {
  return verbose && detail ? `${message} [${detail}]` : message;
}

/** Local time, to the second. */
export function formatTime(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}

const WIDTH = 30;
const REDRAW_MS = 100;
const LINE_MS = 10_000;

/** On standard error: a bar on a terminal, and elsewhere a line now and then. */
export class ProgressBar {
  private shownAt = Date.now();
  private isDrawn = false;

  constructor(private readonly signal: AbortSignal) {}

  /** Work that never waits gives a signal its chance here. */
  async show(label: string, share: number): Promise<void> {
    await setImmediate();
    this.signal.throwIfAborted();
    const { stderr } = process;
    if (Date.now() - this.shownAt < (stderr.isTTY ? REDRAW_MS : LINE_MS)) return;
    this.shownAt = Date.now();
    const percent = `${Math.floor(100 * share)}%`;
    const bar = '#'.repeat(Math.floor(WIDTH * share)).padEnd(WIDTH, '.');
    stderr.write(stderr.isTTY ? `\r${label} [${bar}] ${percent}\x1b[K` : `${label}: ${percent}\n`);
    this.isDrawn = stderr.isTTY;
  }

  clear(): void {
    if (this.isDrawn) process.stderr.write('\r\x1b[K');
    this.isDrawn = false;
  }
}

const SPINNER = '◐◓◑◒';

/** On standard error: a spinner with the time so far on a terminal, and elsewhere a line as the work begins. */
export async function showStep<T>(label: string, work: () => Promise<T>): Promise<T> {
  const { stderr } = process;
  if (!stderr.isTTY) {
    stderr.write(`${printable(label)}…\n`);
    return work();
  }
  const startedAt = Date.now();
  const draw = (mark = '', end = ''): void => {
    const seconds = Math.floor((Date.now() - startedAt) / 1000);
    const text = `${mark} ${printable(label)}${seconds > 0 ? ` (${formatDuration(seconds)})` : ''}`;
    stderr.write(`\r${truncate(text, (stderr.columns || Infinity) - 1)}\x1b[K${end}`);
  };
  let turns = 0;
  const timer = setInterval(() => draw(SPINNER[turns++ % SPINNER.length]), 2 * REDRAW_MS);
  let mark = '✗';
  try {
    const result = await work();
    mark = '✓';
    return result;
  } finally {
    clearInterval(timer);
    draw(mark, '\n');
  }
}
