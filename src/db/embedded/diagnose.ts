import { readFile, statfs } from 'node:fs/promises';
import type { Layout } from './layout.js';

/** mongod sets aside journal files of 100 MB each. */
const LEAST_FREE_BYTES = 100 * 2 ** 20;

export const DISK_FULL = 'the disk is full; free some space and try again';
export const IN_USE = 'another mongod is using its data folder; stop that one, or set mongodb.url to it';

export async function isShortOfSpace({ root }: Layout): Promise<boolean> {
  const disk = await statfs(root).catch(() => undefined);
  return disk !== undefined && disk.blocks > 0 && disk.bavail * disk.bsize < LEAST_FREE_BYTES;
}

function otherSeries(series: string | undefined): string {
  const writer = series ? `MongoDB ${series}` : 'another MongoDB version';
  return `its data was written by ${writer}; set MONGOMS_SYSTEM_BINARY to a mongod of that version`;
}

/** Why mongod ended as it started, and what to do about it. */
export async function diagnose(layout: Layout): Promise<string | undefined> {
  const log = await readFile(layout.log, 'utf8').catch(() => '');
  const problems = log
    .split('\n')
    .filter((line) => /"s":"[EF]"/.test(line))
    .join('\n');
  if (/DBPathInUse|Another mongod instance/.test(problems)) return IN_USE;
  if (/featureCompatibilityVersion|Wrong mongod version|incompatible with|MustDowngrade/i.test(problems))
    return otherSeries(/version: \\"(\d+\.\d+)/.exec(problems)?.[1]);
  // On a full disk the log is the first thing that can't be written.
  const isFull = /No space left on device|Disk quota exceeded/i.test(problems) || (await isShortOfSpace(layout));
  return isFull ? DISK_FULL : undefined;
}
