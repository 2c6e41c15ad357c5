import { readFileSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { attempt, codeOf } from '../util/errors.js';
import { decode } from '../util/input/text-file.js';
import { unknownKeyMessage } from '../util/input/validate.js';
import type { Redactor } from '../util/redactor.js';

export type SecretSource = string | { file: string };

/** The config's `secrets`. A file is read at each use, so that a rotated join token takes effect at once. */
export class Secrets {
  private readonly sources: Map<string, SecretSource>;

  constructor(
    sources: Record<string, SecretSource>,
    private readonly folder: string,
    private readonly redactor: Redactor,
  ) {
    this.sources = new Map(Object.entries(sources));
    for (const source of this.sources.values()) {
      if (typeof source === 'string') redactor.add(source);
      else redactor.follow(() => peek(resolve(folder, source.file)));
    }
  }

  async read(name: string): Promise<string> {
    const source = this.sources.get(name);
    if (source === undefined) {
      const known = [...this.sources.keys()];
      const hint = known.length > 0 ? unknownKeyMessage(name, known) : `add "${name}"`;
      throw new Error(`userData uses {{secrets.${name}}}, which the config's secrets lack: ${hint}`);
    }
    if (typeof source === 'string') return source;
    const bytes = await readFile(resolve(this.folder, source.file)).catch((error: unknown) => {
      throw new Error(`secrets.${name}.file: can't read ${source.file} (${codeOf(error)}); check the path`);
    });
    const secret = secretIn(bytes);
    if (secret === '') throw new Error(`secrets.${name}.file: ${source.file} is empty; put the secret in it`);
    this.redactor.add(secret);
    return secret;
  }
}

function secretIn(bytes: Buffer): string {
  return decode(bytes).replaceAll('\r\n', '\n').replace(/\n+$/, '');
}

/** Reading a pipe would block, and use up its secret. `read` reports a fault, where the secret is needed. */
function peek(path: string): string | undefined {
  return attempt(() => (statSync(path).isFile() ? secretIn(readFileSync(path)) : undefined));
}
