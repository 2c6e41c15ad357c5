import { pino } from 'pino';
import type { PluginContext } from '../../src/plugin/plugin.js';
import { systemClock } from '../../src/util/clock.js';

export const silentLog = pino({ level: 'silent' });

/** A context for making a driver or provisioner directly. Its environment is empty unless given. */
export function pluginContext(overrides: Partial<PluginContext> = {}): PluginContext {
  return {
    name: 'test',
    origin: { source: 'poolscale.yaml', path: ['section', 'test'] },
    folder: process.cwd(),
    env: {},
    log: silentLog,
    clock: systemClock,
    addSecret: () => {},
    ...overrides,
  };
}
