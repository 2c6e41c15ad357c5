import type { Logger } from 'pino';
import { BootLogLogin } from '../iaas/boot-log.js';
import type { ConfiguredIaas } from '../iaas/cloud.js';
import { IAAS_TYPES } from '../iaas/registry.js';
import type { PluginContext } from '../plugin/plugin.js';
import type { Provisioner } from '../provision/provisioner.js';
import { PROVISIONER_TYPES } from '../provision/registry.js';
import type { Clock } from '../util/clock.js';
import type { Redactor } from '../util/redactor.js';
import type { Config } from './config/load.js';

export interface Plugins {
  iaas: Map<string, ConfiguredIaas>;
  provisioners: Map<string, Provisioner>;
}

/** Makes each driver and provisioner of the config, which checks its section. Nothing is dialled. */
export async function loadPlugins(
  config: Config,
  { log, clock, redactor }: { log: Logger; clock: Clock; redactor: Redactor },
): Promise<Plugins> {
  const contextFor = (section: string, name: string, otherKeys: string[]): PluginContext => ({
    name,
    origin: { source: config.file, path: [section, name], otherKeys },
    folder: config.folder,
    env: process.env,
    log,
    clock,
    addSecret: (secret) => redactor.add(secret),
  });
  const plugins: Plugins = { iaas: new Map(), provisioners: new Map() };
  for (const [name, { type, defaults, bootLog, ...section }] of Object.entries(config.iaas)) {
    const create = (await IAAS_TYPES[type]?.())?.plugin.create;
    const driver = create?.(section, contextFor('iaas', name, ['type', 'defaults', 'bootLog']));
    if (driver)
      plugins.iaas.set(name, { driver, defaults, bootLog: bootLog && new BootLogLogin(bootLog, config.folder) });
  }
  for (const [name, { type, ...section }] of Object.entries(config.provisioners)) {
    const create = (await PROVISIONER_TYPES[type]?.())?.plugin.create;
    if (create) plugins.provisioners.set(name, create(section, contextFor('provisioners', name, ['type'])));
  }
  return plugins;
}
