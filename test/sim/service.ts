import type { ObservedService, Used } from '../../src/model/snapshot.js';
import type { Provisioner } from '../../src/provision/provisioner.js';
import type { SignalSource } from '../../src/scaler/context.js';
import { LATEST_MS } from './network.js';
import { GIB, SERVICE } from './scenario.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';
import { isOpen } from './world.js';

/** What a signal or a measurement may say in place of the truth. */
export const FALSE_READINGS = ['fails', 'hangs', 'isNaN', 'isPartial', 'spikes', 'dips'] as const;
/** What else befalls a service. */
export const SERVICE_MISHAPS = ['deploy', 'scaledByHand'] as const;

/** The longest from a reading to the change that rests on it: a slow reply, a stale sample, a stall, a late request. */
const READING_TO_CHANGE_MS = 3 * LATEST_MS;
/** Well short of the rule's `scaleDownAfter`, which is all that stands against it. */
const DIP_MS = 12_000;

/** A service whose load is told by a signal or by its replicas' use, and the checks on its count. */
export class ScaledService {
  replicas = 2;
  /** In replicas at their target. */
  private load = 0;
  private version = 1;
  private isDeploying = false;
  private falsehood?: (typeof FALSE_READINGS)[number];
  private hasDipped = false;
  /** The true readings that were given. */
  private readonly told: { at: number; load: number }[] = [];

  constructor(
    private readonly sim: Simulation,
    readonly pool: string,
    private readonly source: 'signal' | 'cpu',
  ) {
    sim.world.setLoad(pool, this.replicas);
  }

  setLoad(load: number) {
    this.load = load;
  }

  /** Returns what befell it, if anything. */
  trouble() {
    const { sim } = this;
    const { random } = sim;
    const what = random.pick([...FALSE_READINGS, ...SERVICE_MISHAPS]);
    if (what === 'scaledByHand') this.set(random.between(0, 16));
    else if (what === 'deploy') {
      if (this.isDeploying) return undefined;
      this.setDeploying(true);
      sim.lasts(random.between(5000, 40_000), () => this.setDeploying(false));
    } else {
      if (this.falsehood || (what === 'dips' && this.hasDipped)) return undefined;
      this.falsehood = what;
      this.hasDipped ||= what === 'dips';
      sim.lasts(what === 'dips' ? DIP_MS : random.pick([20_000, 100_000, 400_000]), () => delete this.falsehood);
    }
    sim.count(`service: ${what}`);
    return what;
  }

  observed(): ObservedService {
    const { replicas, version, isDeploying } = this;
    const unit = { memory: this.sim.world.poolNamed(this.pool).unitMemory };
    return {
      name: SERVICE.name,
      replicas,
      version: String(version),
      unit,
      ...(isDeploying && { held: 'is deployed' }),
    };
  }

  signalFor(process: Process): SignalSource {
    const { read } = this.sim.network.clientOf(process, 'cluster');
    return {
      read: (signal) => this.slowly(() => read('the signal', signal, () => this.reading() * SERVICE.target.rps)),
    };
  }

  verbsFor(process: Process): Pick<Provisioner, 'measure' | 'scale'> {
    const { sim } = this;
    const { read, write } = sim.network.clientOf(process, 'cluster');
    return {
      measure: ({ signal }) => this.slowly(() => read('the use', signal, () => ({ used: this.use(), problems: [] }))),
      scale: async ({ service, replicas }, { signal, fence }) => {
        await fence();
        return write(`scale to ${replicas}`, signal, () => {
          const isCurrent = service.version === String(this.version);
          sim.count(isCurrent ? `service: ${replicas > this.replicas ? 'raised' : 'lowered'}` : 'service: conflicts');
          if (!isCurrent) return false;
          this.check(replicas);
          this.set(replicas);
          return true;
        });
      },
    };
  }

  /** What is wrong with the count once the faults have stopped. */
  *unrest(isCapped: boolean): Generator<string> {
    const { replicas, load, pool } = this;
    const { world } = this.sim;
    const wanted = Math.max(SERVICE.minReplicas, Math.min(SERVICE.maxReplicas, Math.ceil(load)));
    const isInBounds = replicas >= SERVICE.minReplicas && replicas <= SERVICE.maxReplicas;
    if (replicas === wanted || (isInBounds && Math.abs(load - replicas) <= 0.1 * replicas + 1e-9)) return;
    const isFull = world.nodesOf(pool).every((node) => !isOpen(node) || node.units.length >= world.capacityOf(node));
    // Replicas that have no place can't show that they are needless.
    const isUnmeasurable = this.source === 'cpu' && Boolean(world.pending.get(pool)?.length);
    if (!(isCapped && isFull && (replicas < wanted ? isInBounds : isUnmeasurable)))
      yield `the service has ${replicas} replicas for a load of ${load}`;
  }

  private check(to: number) {
    const { sim, replicas } = this;
    if (to < SERVICE.minReplicas || to > SERVICE.maxReplicas)
      sim.fail('bounds', `the service is set to ${to} replicas`);
    if (this.isDeploying) sim.fail('deploy', 'the service is scaled during a deploy');
    const lately = this.told.filter(({ at }) => at >= sim.time.now - READING_TO_CHANGE_MS);
    const isBorneOut = lately.some(({ load }) => load <= to);
    if (to < Math.min(replicas, SERVICE.maxReplicas) && !isBorneOut)
      sim.fail('lowered', `the service goes from ${replicas} to ${to} replicas, and no true reading allowed that`);
  }

  private set(replicas: number) {
    this.version++;
    this.replicas = replicas;
    this.sim.world.setLoad(this.pool, replicas);
  }

  private setDeploying(isDeploying: boolean) {
    this.version++;
    this.isDeploying = isDeploying;
  }

  private async slowly<T>(ask: () => Promise<T>): Promise<T> {
    if (this.falsehood === 'hangs') await new Promise((resolve) => setTimeout(resolve, 10_000));
    return ask();
  }

  private reading(): number {
    const { falsehood, load } = this;
    if (falsehood === 'fails' || falsehood === 'hangs') throw new Error('it gave no answer');
    if (falsehood === 'isNaN') return NaN;
    if (falsehood === 'spikes') return 1e9;
    if (falsehood === 'dips') return 0;
    this.told.push({ at: this.sim.time.now, load });
    return load;
  }

  /** The replicas that run share the load. */
  private use(): Map<string, Used> {
    const nodes = this.sim.world.nodesOf(this.pool).filter(({ up }) => up);
    const replicasOn = (some: typeof nodes) =>
      some.flatMap(({ units }) => units.filter(({ app }) => app === SERVICE.name));
    const cpu = (this.reading() * SERVICE.target.cpu) / replicasOn(nodes).length;
    const seen = replicasOn(nodes.filter(({ isCutOff }) => !isCutOff));
    const measured = seen.filter(() => this.falsehood !== 'isPartial' || this.sim.random.chance(0.5));
    // As a broken source has it: nothing but zeros.
    return new Map(
      measured.map(({ id }) => [id, Number.isNaN(cpu) ? { cpu: 0, memory: 0 } : { cpu, memory: GIB / 2 }]),
    );
  }
}
