import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { PluginContext } from '../plugin/plugin.js';
import { attempt, codeOf, InputError } from '../util/errors.js';
import { fieldName } from '../util/input/validate.js';

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** A fault in a field of a provisioner's section of the config. */
export function settingError({ origin }: PluginContext, field: string, problem: string): InputError {
  return new InputError(`${origin.source}: ${fieldName([...origin.path, field])} ${problem}`);
}

/** Throws if there is none, or if one is damaged. */
export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(PEM_CERTIFICATE) ?? [pem]).map((block) => new X509Certificate(block));
}

/** A field's value, which may name a file. Each error tells which field is at fault. */
export class Setting {
  constructor(
    private readonly context: PluginContext,
    private readonly field: string,
    readonly value: string,
  ) {}

  error(problem: string): InputError {
    return settingError(this.context, this.field, problem);
  }

  readText(): string {
    if (/-----BEGIN|\n/.test(this.value)) throw this.error("must be a file's path, not its contents");
    const path = resolve(this.context.folder, this.value);
    try {
      return readFileSync(path, 'utf8');
    } catch (error) {
      throw this.error(`names ${path}, which can't be read (${codeOf(error)}); correct the path`);
    }
  }

  readCertificates(): X509Certificate[] {
    return this.readAs('a certificate in PEM form', certificatesIn);
  }

  readKey(): KeyObject {
    // Without a passphrase OpenSSL would ask for one on the terminal.
    return this.readAs('a private key in PEM form with no passphrase', (key) =>
      createPrivateKey({ key, passphrase: '' }),
    );
  }

  private readAs<T>(form: string, parse: (pem: string) => T): T {
    const pem = this.readText();
    const parsed = attempt(() => parse(pem));
    if (!parsed) throw this.error(`must name ${form}, and ${this.value} is none`);
    return parsed;
  }
}
