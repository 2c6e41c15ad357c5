export const HOUR = 60;
export const DAY = 24 * HOUR;
export const WEEK = 7 * DAY;

/** A sample holds this long at most, which covers hourly passes. After that the load is unknown. */
export const HOLDS_FOR = HOUR + 5;

export function minuteOf(time: number): number {
  return Math.floor(time / 60_000);
}

/** A pool's units at the end of each minute, for a limited time back. What is unknown is NaN. */
export class Series {
  private values = new Float32Array(0);
  private origin = 0;

  constructor(private readonly keptMinutes: number) {}

  /** Samples come oldest first. One that goes back in time must be followed by all later ones again. */
  record(minute: number, units: number): void {
    if (this.values.length === 0 || minute + HOLDS_FOR >= this.origin + this.values.length) this.moveTo(minute);
    const index = minute - this.origin;
    if (index >= 0) this.values.fill(units, index, index + HOLDS_FOR + 1);
  }

  at(minute: number): number {
    const index = minute - this.origin;
    return index >= 0 && index < this.values.length ? (this.values[index] as number) : NaN;
  }

  /** A copy of the minutes from `start` up to `end`. */
  between(start: number, end: number): Float32Array {
    const part = new Float32Array(end - start).fill(NaN);
    const from = Math.max(start, this.origin);
    if (from < end) part.set(this.values.subarray(from - this.origin, end - this.origin), from - start);
    return part;
  }

  /** Of the `length` minutes before `end`, as far as they are known. */
  meanBefore(end: number, length: number): number {
    let [total, known] = [0, 0];
    for (let minute = end - length; minute < end; minute++) {
      const units = this.at(minute);
      if (Number.isNaN(units)) continue;
      total += units;
      known++;
    }
    return total / known;
  }

  private moveTo(minute: number): void {
    const origin = minute - this.keptMinutes;
    const values = new Float32Array(this.keptMinutes + DAY).fill(NaN);
    if (this.values.length > 0) values.set(this.values.subarray(origin - this.origin));
    [this.origin, this.values] = [origin, values];
  }
}
