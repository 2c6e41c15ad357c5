import { pino } from 'pino';
import { parseConfig } from '../../src/app/config/load.js';
import { type App, openApp } from '../../src/app/open.js';
import type { HookName, Hooks } from '../../src/scaler/context.js';
import { heldMachines } from '../../src/scaler/read/held.js';
import { systemClock } from '../../src/util/clock.js';
import { Redactor } from '../../src/util/redactor.js';
import { driverOf } from './cloud.js';
import { provisionerOf } from './cluster.js';
import { SETTINGS } from './scenario.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';

const config = parseConfig(SETTINGS, 'poolscale.yaml', {});
const log = pino({ level: 'silent' });

/** poolscale as the command line puts it together, on the simulation's database, cloud and cluster. */
export async function openInstance(sim: Simulation, process: Process, signal: AbortSignal): Promise<App> {
  const db = sim.database.connect((what, writes, run) =>
    sim.network.send(process, { service: 'database', what, writes, run }),
  );
  const database = { db, close: () => Promise.resolve() };
  const app = await openApp(config, {
    signal,
    log,
    database,
    redactor: new Redactor(),
    plugins: {
      iaas: new Map([['sim', { driver: driverOf(sim, process), defaults: {} }]]),
      provisioners: new Map([['sim', provisionerOf(sim, process)]]),
    },
  });
  if (sim.service) app.signals.set('rps', sim.service.signalFor(process));
  app.news.on('visited', ({ visit, reading }) => {
    if (reading?.plan) sim.said.set(visit.pool, visit.reasons.map(({ message }) => message).join(' '));
    const held = reading?.nodes && heldMachines(reading).map(({ machine }) => machine);
    if (held) sim.held.set(visit.pool, held);
    if (held?.length) sim.count('passes that report a held machine');
    if (reading?.doubt) sim.count('passes that doubt an answer');
    if (reading?.breakers?.open.length) sim.count('passes that report an open breaker');
  });
  const hooks = sim.scenario.hasHooks ? hooksOf(sim) : {};
  return Object.assign(app, { owner: process.name, hooks: () => hooks });
}

/** They take their time, and may fail. */
function hooksOf(sim: Simulation): Hooks {
  const run: Hooks[HookName] = async (input, signal) => {
    const { hook, cloudId } = input as Record<string, string>;
    sim.referee.hooksRun.add(`${hook} ${cloudId}`);
    await systemClock.sleep(sim.random.pick([10, 500, 6000]), signal);
    if (sim.strikes('hookFails', 0.2)) return { ok: false, ending: 'exited with status 1' };
    sim.referee.hooksPassed.add(`${hook} ${cloudId}`);
    return { ok: true, ending: 'ended' };
  };
  return { afterJoin: run, beforeDrain: run, afterMove: run, afterRestore: run, beforeDestroy: run };
}
