/**
 * A small process that holds programs, and whatever they leave running, to their time limits even if the command that
 * started them is killed. It reads one `Watch` a line, and ends once its input is closed and none of them runs.
 */
import { createInterface } from 'node:readline';
import { killTree, listProcesses, type LiveProcess, membersOf, type ProcessTree, send } from './process-tree.js';

export interface Watch extends ProcessTree {
  /** The time that it has left. A later line for the same tree replaces it. */
  ms: number;
  leavesChildren?: boolean;
}

interface Watched extends Watch {
  timer: NodeJS.Timeout;
}

const LOOK_MS = 1000;

const watched = new Map<string, Watched>();

function forget(mark: string): void {
  clearTimeout(watched.get(mark)?.timer);
  watched.delete(mark);
}

/** A tree that has ended is forgotten at once, since its id may go to another program. */
function look(): void {
  if (watched.size === 0) return;
  const all = listProcesses();
  for (const tree of watched.values()) {
    const members = membersOf(tree, all);
    tree.known = members.map(({ identity }) => identity);
    const lives = ({ pid }: LiveProcess): boolean => !tree.leavesChildren || pid === tree.pid;
    // Without /proc, as on macOS, the process group is all that can be seen.
    const runs = all.length > 0 ? members.some(lives) : tree.pid && send(tree.leavesChildren ? tree.pid : -tree.pid, 0);
    if (!runs) forget(tree.mark);
  }
}

function expire(mark: string): void {
  look();
  const tree = watched.get(mark);
  if (tree) killTree(tree);
  forget(mark);
}

createInterface({ input: process.stdin })
  .on('line', (line) => {
    const watch = JSON.parse(line) as Watch;
    const known = [...watch.known, ...(watched.get(watch.mark)?.known ?? [])];
    forget(watch.mark);
    watched.set(watch.mark, { ...watch, known, timer: setTimeout(expire, watch.ms, watch.mark) });
  })
  .on('close', look);
setInterval(look, LOOK_MS).unref();
