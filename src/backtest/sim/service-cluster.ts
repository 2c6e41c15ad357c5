import type { ObservedNode } from '../../model/observation.js';
import type { ObservedService, Unit } from '../../model/snapshot.js';
import type { ClusterView, ObserveRequest, ScaleRequest } from '../../provision/provisioner.js';
import { SIMULATED_TYPES } from './cloud.js';
import { SimulatedCluster, type SimulatedNode } from './cluster.js';

/** Of the one type of machine that the demo rents. */
export const NODE_CORES = SIMULATED_TYPES.small?.cpu ?? 0;
const REPLICA_MEMORY = 128 * 1024 ** 2;

interface SimulatedService extends ObservedService {
  /** What its requests would take, given the machines. */
  cores: number;
}

/** A cluster in which a pool may run one service. Its replicas reserve nothing, share its work evenly, and are measured. */
export class ServiceCluster extends SimulatedCluster {
  /** By pool. */
  private readonly services = new Map<string, SimulatedService>();

  /** Deploys the service with one replica, if it is new. */
  setWork(pool: string, name: string, cores: number): void {
    const replicas = this.services.get(pool)?.replicas ?? 1;
    this.services.set(pool, { name, replicas, cores });
    this.setLoad(pool, replicas, { app: name });
  }

  /** The cores in use, which are never more than the node has. */
  useOf({ pool, units }: SimulatedNode): number {
    const running = this.nodesOf(pool).flatMap((node) => node.units).length;
    return units.length && Math.min(NODE_CORES, ((this.services.get(pool)?.cores ?? 0) * units.length) / running);
  }

  override async observe(request: ObserveRequest): Promise<ClusterView> {
    const view = await super.observe(request);
    const services = structuredClone(this.services);
    const uses = new Map([...this.nodes.values()].map((node) => [node.name, this.useOf(node)]));
    const measured = (node: ObservedNode): ObservedNode => {
      const used = { cpu: (uses.get(node.id) ?? 0) / (node.units?.length || 1), memory: REPLICA_MEMORY };
      return { ...node, cpu: NODE_CORES, units: node.units && node.units.map((unit): Unit => ({ ...unit, used })) };
    };
    return {
      ...view,
      async read(pool) {
        const seen = await view.read(pool);
        return services.has(pool) ? { ...seen, nodes: seen.nodes.map(measured) } : seen;
      },
      services(pool) {
        const service = services.get(pool);
        return Promise.resolve(service ? [{ name: service.name, replicas: service.replicas }] : []);
      },
    };
  }

  scale({ pool, service, replicas }: ScaleRequest): Promise<boolean> {
    const own = this.services.get(pool);
    if (own?.replicas !== service.replicas) return Promise.resolve(false);
    own.replicas = replicas;
    this.setLoad(pool, replicas, { app: own.name });
    return Promise.resolve(true);
  }
}
