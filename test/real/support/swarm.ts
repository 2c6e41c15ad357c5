import type { SwarmNode, Task } from '../../../src/provision/swarm/replies.js';
import { eventually } from '../../support/wait.js';
import { bootDockerd, startDockerd, type Dockerd } from './dockerd.js';
import { addHost, type Host } from './hosts.js';
import { REGISTRY, startRegistry } from './registry.js';

export type TestSwarm = Awaited<ReturnType<typeof startSwarm>>;

/** A swarm of one manager, which takes no tasks, and a private registry with one image. */
export async function startSwarm() {
  const [registry, manager] = await Promise.all([startRegistry(), addHost('manager').then(startDockerd)]);
  const image = await registry.push('app', '1');
  const { address } = manager.host;
  const { docker, api } = manager;
  // Swarm gives a node up after three heartbeats.
  await docker('swarm', 'init', '--advertise-addr', address, '--availability=drain', '--dispatcher-heartbeat=3s');
  const auth = btoa(`${registry.login.username}:${registry.login.password}`);
  manager.host.write('client/config.json', JSON.stringify({ auths: { [REGISTRY]: { auth } } }));
  const token = await docker('swarm', 'join-token', '--quiet', 'worker');

  const nodes = () => api.listNodes() as Promise<SwarmNode[]>;
  const tasks = (service: string) => api.listTasks({ filters: { service: [service] } }) as Promise<Task[]>;
  const running = async (service: string) => (await tasks(service)).filter(({ Status }) => Status.State === 'running');
  const readyNode = (hostname: string) =>
    eventually(`${hostname} to be ready`, async () =>
      (await nodes()).find(({ Description, Status }) => Description?.Hostname === hostname && Status.State === 'ready'),
    );

  return {
    manager,
    image,
    token,
    docker,
    nodes,
    tasks,
    running,
    readyNode,
    /** The node of each running task. */
    nodesRunning: async (service: string) => (await running(service)).map(({ NodeID = '' }) => NodeID).sort(),
    /** Gives the id of the new node. */
    async join(engine: Dockerd) {
      await engine.docker('swarm', 'join', '--token', token, `${address}:2377`);
      return (await readyNode(engine.host.name)).ID;
    },
    /** Starts an engine from the walk-through's cloud-config, and joins with its token. boot.test.ts runs its script. */
    async boot(host: Host, userData: string) {
      const engine = await bootDockerd(host, userData);
      const [, given = ''] = /swarm join --token (\S+)/.exec(userData) ?? [];
      await engine.docker('swarm', 'join', '--token', given, `${address}:2377`);
      return { engine, id: (await readyNode(host.name)).ID };
    },
    /** Creates a service that idles. `flags` are those of `docker service create`. */
    create(name: string, ...flags: string[]) {
      const usual = ['--detach', '--with-registry-auth', '--stop-grace-period=2s'];
      // Docker refuses update settings for a job.
      if (!flags.some((flag) => flag.endsWith('-job'))) usual.push('--update-monitor=1s');
      return docker('service', 'create', '--name', name, ...usual, ...flags, image);
    },
    untilRunning: (service: string, count: number) =>
      eventually(`${count} of ${service} to run`, async () => (await running(service)).length === count),
    async removeServices() {
      for (const { ID } of await api.listServices()) await api.getService(ID).remove();
      await eventually('every task to go', async () => (await api.listTasks()).length === 0);
    },
    stop: registry.stop,
  };
}
