import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { getStreamAsBuffer, MaxBufferError } from 'get-stream';
import { attempt, codeOf, InputError, messageOf } from '../errors.js';
import { formatSize } from '../format.js';

const READ_FAULTS: Record<string, string> = {
  ENOENT: 'no such file; check the path',
  EISDIR: 'is a folder; name a file in it',
  EACCES: 'may not be read by this user; check its permissions',
};

/** A file's text, or standard input's for `-`, whether it was saved as UTF-8, UTF-16 or Windows-1252. */
export async function readTextFile(file: string, mostBytes: number): Promise<string> {
  let bytes: Buffer;
  try {
    // A pipe tells no size, so the stream has the limit too.
    if (file !== '-' && (await stat(file)).size > mostBytes) throw new MaxBufferError();
    const stream = file === '-' ? process.stdin : createReadStream(file, { highWaterMark: 1 << 20 });
    bytes = await getStreamAsBuffer(stream, { maxBuffer: mostBytes });
  } catch (error) {
    if (error instanceof MaxBufferError)
      throw new InputError(`${file}: is over the limit of ${formatSize(mostBytes)}; split it`);
    throw new InputError(`${file}: ${READ_FAULTS[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
  const text = decode(bytes);
  if (text.includes('\0')) throw new InputError(`${file}: is not a text file; save it as UTF-8`);
  return text;
}

/** chardet misses UTF-16 that has no byte order mark, and takes a short text in Windows-1252 for KOI8-R. */
export function decode(bytes: Buffer): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return new TextDecoder('utf-16le').decode(bytes);
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return new TextDecoder('utf-16be').decode(bytes);
  const utf8 = attempt(() => new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  return utf8 ?? new TextDecoder('windows-1252').decode(bytes);
}
