import { type GroupDriver, requireDesired, sendEscorted, sizesAfter } from '../../src/iaas/group.js';
import { IaasError } from '../../src/plugin/errors.js';
import type { ScalingGroup } from './group.js';
import { LATEST_MS } from './network.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';

/** As a real driver does, it reads the group in one request and changes it in another. */
export function groupDriverOf(sim: Simulation, process: Process, group: ScalingGroup): GroupDriver {
  const { groupReferee, network, world } = sim;
  const conduct = sim.referee.conductOf(process);
  const read = <T>(what: string, signal: AbortSignal, run: () => T) =>
    network.send(process, { service: 'cloud', what, writes: false, signal, run });
  const write = (what: string, signal: AbortSignal, run: () => void) =>
    network.send(process, {
      service: 'cloud',
      what,
      writes: true,
      signal,
      run: () => (sim.note(`${process.name}: ${what}`), run()),
    });

  return {
    // The network's latest delivery stands for the life of a signature. The rest is the drivers' margin.
    lateSeconds: LATEST_MS / 1000 + 15,
    read: (_, signal) => read('read the group', signal, () => group.read()),
    async resize(name, sizes, signal, from, escort) {
      signal.throwIfAborted();
      const order = groupReferee.ordered(sizes.desired ?? 0);
      const current = await read('read the group to resize it', signal, () => ({ ...group.sizes }));
      if (from !== undefined) requireDesired(name, current, from);
      const { desired } = sizesAfter(name, current, sizes);
      const request = () =>
        write(`resize the group to ${desired}`, signal, () => {
          groupReferee.resized(order);
          group.resize(desired);
        });
      await sendEscorted(request, { escort, refusals: [], once: true });
      return { warnings: [], wait: () => Promise.reject(new IaasError('fatal', 'no pass waits for a resize')) };
    },
    setLaunching(_, isOn, signal, escort) {
      const request = () => write(`${isOn ? 'resume' : 'pause'} the group`, signal, () => group.setLaunching(isOn));
      return sendEscorted(request, { escort, refusals: [], once: true });
    },
    occupancy: (_, signal) => read("count the group's members", signal, () => group.occupancy()),
    memberIdOf: ({ name }) => name,
    launchFailure: (_, since, signal) =>
      read('read the failed launches', signal, () =>
        group.failedAt >= since.getTime() ? { kind: 'capacity', message: 'a launch failed' } : undefined,
      ),
    async remove(_, id, signal, confirm) {
      signal.throwIfAborted();
      if (!(await read(`read the group to remove ${id}`, signal, () => world.servers.get(id)?.exists))) return;
      await confirm?.();
      const lookedAt = conduct.destroys(id);
      await write(`remove ${id} from the group`, signal, () => {
        const server = world.servers.get(id);
        if (!server?.exists) return;
        if (group.sizes.desired > group.sizes.min) groupReferee.removed(server, lookedAt);
        group.remove(server);
      });
    },
  };
}
