import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findMongod } from '../../dist/db/embedded/binary.js';

/** Finds a mongod the way that the product does, once for all tests, and keeps the tests from fetching another. */
export default async function setUp() {
  process.env.MONGOMS_SYSTEM_BINARY = await findMongod(process.env, (message) => console.error(message));
  process.env.MONGOMS_SYSTEM_BINARY_VERSION_CHECK = 'false';
  process.env.MONGOMS_RUNTIME_DOWNLOAD = 'false';
  // A worker's mongod ends with the worker, too late to remove its own files.
  const scratch = (process.env.TMPDIR = mkdtempSync(join(tmpdir(), 'ps-')));
  return () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
}
