/** Runs the work for each key one at a time. */
export class Turns {
  /** Each key's last turn. */
  private readonly last = new Map<string, Promise<unknown>>();

  isTaken(key: string): boolean {
    return this.last.has(key);
  }

  async take<T>(key: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.last.get(key) ?? Promise.resolve()).then(work, work);
    this.last.set(key, turn);
    try {
      return await turn;
    } finally {
      if (this.last.get(key) === turn) this.last.delete(key);
    }
  }
}
