import { stripVTControlCharacters } from 'node:util';
import type { Machine } from '../../model/machine.js';
import { toKnownMachine } from '../../model/observation.js';
import { BOOT_LOG_BYTES } from '../../plugin/boot-log.js';
import { unlessAborted, withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { BLANK, type Redactor } from '../../util/redactor.js';
import type { Job } from './job.js';

/** The longest that a machine's destroy is put off. */
const READ_MS = 25_000;
/** Machines that fail together mostly fail alike. */
const MOST_MACHINES = 3;
const MOST_LINES = 20;
const LINES_IN_CAUSE = 3;
const LONGEST_LINE = 300;
/** The keys and tokens that were made for one machine are not kept, so they are known only by their form. */
const KEY_MATERIAL = /[A-Za-z\d+/=]{48,}|^[A-Za-z\d+/=]{20,}$/g;
/** What cloud-init says around every script or every failed one, and its pictures of new host keys. */
const ROUTINE = /Cloud-init v\. \S+ (running|finished)|module scripts.user|^\|.{17}\|$|^\+-+\[.*\]-+\+$/;

type Way = (signal: AbortSignal) => Promise<string | undefined> | undefined;

/** Adds the end of a machine's boot log to the event, where there is a way in, and gives its last words. */
export async function tellBootLog(job: Job, machine: Machine): Promise<string | undefined> {
  const { driver, bootLog } = job.context.clouds.get(machine.iaas) ?? {};
  const { provisioner } = job.provisionerOf(machine);
  const known = toKnownMachine(machine);
  const ways: (Way | undefined)[] = [
    bootLog && ((signal) => bootLog.read(known.addresses, signal)),
    provisioner.readBootLog && ((signal) => provisioner.readBootLog?.(known, signal)),
    driver?.readConsole && ((signal) => driver.readConsole?.(machine.cloudId ?? '', signal)),
  ];
  if (!ways.some(Boolean) || ++job.bootLogsAsked > MOST_MACHINES) return undefined;
  try {
    const log = await withDeadline({ what: 'it', ms: READ_MS, signal: job.signal }, (signal) =>
      unlessAborted(firstLog(ways, signal), signal),
    );
    const lines = lastLines(log, job.context.redactor);
    await Promise.all(lines.map((line) => job.step(machine, `boot log: ${line}`)));
    return lines.slice(-LINES_IN_CAUSE).join(' | ') || undefined;
  } catch (error) {
    job.checkHolding();
    await job.step(machine, `its boot log could not be read: ${printable(messageOf(error))}`);
    return undefined;
  }
}

async function firstLog(ways: (Way | undefined)[], signal: AbortSignal): Promise<string> {
  const failures: string[] = [];
  for (const way of ways) {
    signal.throwIfAborted();
    const log = await way?.(signal)?.catch((error: unknown) => void failures.push(messageOf(error)));
    if (log?.trim()) return log;
  }
  if (failures.length > 0) throw new Error(failures.join('; '));
  return '';
}

/** A machine's words must not command the terminal that shows them. */
function printable(text: string): string {
  return stripVTControlCharacters(text).replace(/\p{C}+/gu, ' ');
}

/** Of a line that repeats, as those of a retry do, only the last stays. */
function lastLines(log: string, redactor: Redactor): string[] {
  // Part of a secret would not be recognised.
  const whole = Buffer.byteLength(log) >= BOOT_LOG_BYTES ? log.replace(/^.*/, '') : log;
  const lines = redactor
    .redact(stripVTControlCharacters(whole))
    .split(/[\r\n]+/)
    .map((line) => printable(line).trim().replace(KEY_MATERIAL, BLANK))
    .filter((line) => line !== '' && !ROUTINE.test(line));
  const newestFirst = [...new Set(lines.reverse())].slice(0, MOST_LINES);
  return newestFirst.reverse().map((line) => truncate(line, LONGEST_LINE));
}
