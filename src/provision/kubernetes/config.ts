import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { codeOf } from '../../util/errors.js';
import { validate } from '../../util/input/validate.js';
import { settingError } from '../setting.js';

const LABEL_KEY = /^([a-z\d]([a-z\d.-]{0,251}[a-z\d])?\/)?[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/;

export const sectionSchema = z.strictObject({
  kubeconfig: z.string().min(1).optional(),
  context: z.string().min(1).optional(),
  poolLabel: z.string().regex(LABEL_KEY, 'must be a label key, such as pool or example.com/pool').default('pool'),
});

/** Where the cluster's address and credentials come from. */
export type Access = { files: string[]; context?: string } | { host: string; port: string };

export function readConfig(
  section: Record<string, unknown>,
  plugin: PluginContext,
): { access: Access; poolLabel: string } {
  const { kubeconfig, context, poolLabel } = validate(sectionSchema, section, plugin.origin);
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, KUBECONFIG } = plugin.env;
  const fault = (problem: string): Error => settingError(plugin, 'kubeconfig', problem);
  if (!kubeconfig && !context && host) return { access: { host, port: port || '443' }, poolLabel };

  const named = kubeconfig
    ? [resolve(plugin.folder, kubeconfig)]
    : (KUBECONFIG ?? '').split(delimiter).flatMap((file) => (file ? resolve(file) : []));
  const [first] = named;
  if (!first) throw fault('is missing; set it to a file, set KUBECONFIG, or run poolscale in the cluster');
  // kubectl too passes over those of several files that are not there.
  const files = named.filter((file) => !readFault(file));
  if (files.length === 0) throw fault(`can't be read from ${first} (${readFault(first)}); check the path`);
  return { access: { files, context }, poolLabel };
}

function readFault(file: string): string | undefined {
  try {
    accessSync(file, constants.R_OK);
    return undefined;
  } catch (error) {
    return codeOf(error) ?? 'unreadable';
  }
}
