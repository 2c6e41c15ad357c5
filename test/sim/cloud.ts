import { SIMULATED_TYPES } from '../../src/backtest/sim/cloud.js';
import type { IaasDriver } from '../../src/iaas/driver.js';
import { kindOf, UnansweredError } from '../../src/plugin/errors.js';
import { withRetry } from '../../src/plugin/retry.js';
import { systemClock } from '../../src/util/clock.js';
import { groupDriverOf } from './group-driver.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';

/** The driver through which one process reaches the cloud. */
export function driverOf(sim: Simulation, process: Process): IaasDriver {
  const { world, referee, scenario, fleet } = sim;
  const { repeatableCreate, goneAfterSeconds } = scenario;
  const conduct = referee.conductOf(process);
  const { read, write } = sim.network.clientOf(process, 'cloud');

  return {
    repeatableCreate,
    goneAfterSeconds,
    async create(request, signal) {
      signal.throwIfAborted();
      conduct.creates(request.name);
      const make = () => referee.created(world.create(request)).machine;
      return write(`create ${request.name}`, signal, make).catch((error: Error) => {
        throw !repeatableCreate && kindOf(error) === 'retry' ? new UnansweredError(error.message) : error;
      });
    },
    list: (labels, signal) => read('list', signal, () => world.list(labels)),
    async find(name, labels, signal) {
      const listed = await read(`find ${name}`, signal, () => world.list(labels));
      const found = listed.filter((machine) => machine.name === name);
      conduct.searched(name, found.length > 0);
      return found;
    },
    get: (id, signal) =>
      read(`get ${id}`, signal, () => {
        const server = world.servers.get(id);
        return server?.exists && server.omittedBy !== 'cloud' ? server.machine : undefined;
      }),
    destroy(id, signal, confirm) {
      const attempt = async () => {
        await confirm?.();
        conduct.destroys(id);
        return write(`destroy ${id}`, signal, () => {
          const server = world.servers.get(id);
          if (!server?.exists) return;
          if (server.isMember) sim.fail('shrunk', `${id} was destroyed behind its group's back`);
          referee.destroyed(server);
          world.destroy(server);
        });
      };
      return withRetry(attempt, { clock: systemClock, signal });
    },
    describe: ({ type = 'small' }) =>
      Promise.resolve({ ...SIMULATED_TYPES[type], billing: scenario.billsHours ? 'hour' : 'second' }),
    check: () => Promise.resolve([]),
    readNotices: fleet && (async (_, take, signal) => take(await read('notices', signal, () => [...fleet.notices]))),
    groups: sim.group && groupDriverOf(sim, process, sim.group),
  };
}
