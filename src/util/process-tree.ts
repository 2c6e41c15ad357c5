import { readdirSync, readFileSync } from 'node:fs';
import { attempt } from './errors.js';

/** A program that was started in a session of its own, and all that it has started. */
export interface ProcessTree {
  /** Absent until it has started. */
  pid?: number;
  /** The name of a variable that only its environment has. A child that leaves the session still inherits it. */
  mark: string;
  /** The identities of those seen in it earlier, which nothing else may tie to it any more. */
  known: string[];
}

export interface LiveProcess {
  pid: number;
  parent: number;
  session: number;
  /** Unlike its id, this is never used again. */
  identity: string;
  environment: string;
}

/** The processes that Linux lists in /proc. One may end at any moment, or be another user's. */
export function listProcesses(): LiveProcess[] {
  const ids = attempt(() => readdirSync('/proc'))?.filter((name) => /^\d+$/.test(name)) ?? [];
  return ids.flatMap((id) => {
    const read = (file: string): string => attempt(() => readFileSync(`/proc/${id}/${file}`, 'latin1')) ?? '';
    const stat = read('stat');
    // The fields after the name, which may hold spaces and brackets.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const [state, parent, , session] = fields;
    if (!state || state === 'Z') return [];
    const numbers = { pid: Number(id), parent: Number(parent), session: Number(session) };
    return { ...numbers, identity: `${id}@${fields[19]}`, environment: read('environ') };
  });
}

/** Those in the tree's session, with its mark or known to it, and their descendants. */
export function membersOf({ pid, mark, known }: ProcessTree, all: LiveProcess[]): LiveProcess[] {
  const identities = new Set(known);
  const members = new Set(
    all.filter((one) => one.session === pid || one.environment.includes(`${mark}=`) || identities.has(one.identity)),
  );
  for (const member of members) for (const one of all) if (one.parent === member.pid) members.add(one);
  return [...members];
}

/** Kills those in the program's session, and gives the tree of those that have left it. */
export function killSession(tree: ProcessTree): ProcessTree {
  const members = membersOf(tree, listProcesses());
  if (tree.pid) send(-tree.pid, 'SIGKILL');
  for (const { pid, session } of members) if (session === tree.pid) send(pid, 'SIGKILL');
  return { ...tree, known: members.map(({ identity }) => identity) };
}

export function killTree(tree: ProcessTree): void {
  // All are stopped first: a killed parent no longer leads to its children, and a running one makes more.
  const stopped = new Set<number>();
  for (let count = -1; count < stopped.size;) {
    count = stopped.size;
    for (const { pid } of membersOf(tree, listProcesses())) if (send(pid, 'SIGSTOP')) stopped.add(pid);
  }
  if (tree.pid) send(-tree.pid, 'SIGKILL');
  for (const pid of stopped) send(pid, 'SIGKILL');
}

/** Whether the signal reached the process or, for a negative id, the group. */
export function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  return attempt(() => process.kill(pid, signal)) ?? false;
}
