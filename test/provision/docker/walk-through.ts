import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The first code block under a heading of a page in docs/. */
export function codeBlock(page: string, heading: string) {
  const text = readFileSync(new URL(`../../../docs/${page}`, import.meta.url), 'utf8');
  const block = /```\w+\n([^]*?)```/.exec(text.split(`## ${heading}\n`)[1] ?? '')?.[1];
  if (!block) throw new Error(`docs/${page} has no code under "${heading}"`);
  return block;
}

export const walkThrough = (heading: string) => codeBlock('start/docker-on-hetzner.md', heading);

/** Runs the walk-through's openssl commands in a folder, and gives the `tls` setting for their files. */
export function makeCertificates(folder: string) {
  execFileSync('sh', ['-ec', walkThrough('1. Make the certificates')], { cwd: folder, stdio: 'pipe' });
  const file = (name: string) => join(folder, `${name}.pem`);
  return { ca: file('ca'), caKey: file('ca-key'), cert: file('cert'), key: file('key') };
}
