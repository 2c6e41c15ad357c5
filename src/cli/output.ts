import { printable } from '../util/printable.js';

export type Cell = string | number | undefined;

/** Standard output: tables and lines for people, or one JSON value. */
export class Output {
  constructor(
    readonly asJson: boolean,
    private readonly redact: <T>(data: T) => T,
  ) {}

  /** Prints `data` with `--json`, and otherwise calls `forPeople`. */
  result(data: unknown, forPeople: () => void): void {
    if (this.asJson)
      process.stdout.write(`${JSON.stringify(this.redact(data), null, process.stdout.isTTY ? 2 : undefined)}\n`);
    else forPeople();
  }

  /** The same output with nothing blanked, for a user who has asked for the secrets. */
  unblanked(): Output {
    return new Output(this.asJson, (data) => data);
  }

  line(text = ''): void {
    if (!this.asJson) process.stdout.write(`${printable(this.redact(text))}\n`);
  }

  table(headings: string[], rows: Cell[][]): void {
    const cells = [headings, ...rows].map((row) => row.map((cell) => printable(this.redact(String(cell ?? '-')))));
    const widths = headings.map((_, column) =>
      cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
    );
    for (const row of cells)
      this.line(
        row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('  ')
          .trimEnd(),
      );
  }

  /** A table, or a sentence where it would have no rows. */
  list(headings: string[], rows: Cell[][], ifEmpty: string): void {
    if (rows.length > 0) this.table(headings, rows);
    else this.line(ifEmpty);
  }

  /** Goes to standard error, with or without `--json`. */
  warn(text: string): void {
    process.stderr.write(`warning: ${printable(this.redact(text))}\n`);
  }
}

/** Local time, to the second. */
export function formatTime(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}
