import { IaasError } from '../../src/plugin/errors.js';
import { UnsupportedError } from './query.js';
import { LEASE_MS, REQUEST_FAULTS } from './scenario.js';
import type { Simulation } from './simulation.js';
import type { Process } from './time.js';

export const SERVICES = ['database', 'cloud', 'cluster'] as const;
export type Service = (typeof SERVICES)[number];

/** The longest that a request can be under way. */
export const LATEST_MS = 40_000;

export interface Request<T> {
  service: Service;
  what: string;
  writes: boolean;
  signal?: AbortSignal;
  /** What the service does once the request arrives. */
  run: () => T;
}

/** Carries requests and replies. Every wait of a process is one of these or a timer, so this is where it can fail. */
export class Network {
  /** Services that are away, and until when. */
  readonly outages = new Map<Service, number>();

  constructor(private readonly sim: Simulation) {}

  /** How a process talks to a service. What it changes goes into the history. */
  clientOf(process: Process, service: Service) {
    const read = <T>(what: string, signal: AbortSignal, run: () => T) =>
      this.send(process, { service, what, writes: false, signal, run });
    const write = <T>(what: string, signal: AbortSignal, run: () => T) => {
      const noted = () => (this.sim.note(`${process.name}: ${what}`), run());
      return this.send(process, { service, what, writes: true, signal, run: noted });
    };
    return { read, write };
  }

  send<T>(process: Process, request: Request<T>): Promise<T> {
    const { service, what, signal } = request;
    const { time, random } = this.sim;
    return new Promise<T>((resolve, reject) => {
      if (signal?.aborted) return reject(signal.reason);
      if (process.dead) return;
      const fault = this.faultOf(request);
      if (fault) this.sim.note(`${process.name} meets ${fault} at ${what}`);

      const abort = () => reject(signal?.reason);
      signal?.addEventListener('abort', abort, { once: true });
      const answer = (ms: number, settle: () => void) =>
        time.after(ms, () => (signal?.removeEventListener('abort', abort), settle()), process);
      const isAnswered = fault !== 'lostRequest' && fault !== 'lostReply' && fault !== 'lateRequest';
      if (!isAnswered) {
        const error = service === 'cloud' ? new IaasError('retry', 'timed out') : new Error(`the ${service} timed out`);
        answer(random.pick([10, 1000, 5000]), () => reject(error));
      }
      if (fault === 'lostRequest') return;

      const arrive = () => {
        const replyMs = random.between(1, fault === 'lateReply' ? 2 * LEASE_MS : 20);
        try {
          const result = request.run();
          if (isAnswered) answer(replyMs, () => resolve(result));
        } catch (error) {
          if (error instanceof UnsupportedError || error instanceof TypeError) this.sim.fail('harness', error.message);
          if (isAnswered) answer(replyMs, () => reject(error));
        }
      };
      const isSent = (fault !== 'crash' && fault !== 'stall' && fault !== 'freeze') || random.chance(0.5);
      if (fault === 'crash') this.sim.crash(process);
      if (fault === 'stall') process.stalledUntil = time.now + random.between(LEASE_MS / 2, LATEST_MS);
      if (fault === 'freeze') time.freeze(process, random.between(LEASE_MS / 2, LATEST_MS));
      if (isSent) time.after(random.between(1, fault === 'lateRequest' ? LATEST_MS : 20), arrive);
      // It stopped after its last check and before the request left.
      else time.after(0, () => time.after(1, arrive), process);
    });
  }

  private faultOf({ service, writes }: Request<unknown>) {
    const { sim } = this;
    if (!sim.isStormy) return undefined;
    if ((this.outages.get(service) ?? 0) > sim.time.now) return 'lostRequest';
    // Most requests are an idle pass's reads or a lease's refreshes, and a fault there tries little.
    const weight = service === 'database' ? (writes ? 0.4 : 0.1) : writes ? 4 : 1;
    if (!sim.random.chance(sim.scenario.faultRate * weight)) return undefined;
    const fault = sim.random.pick(REQUEST_FAULTS);
    return sim.strikes(fault, 1) ? fault : undefined;
  }
}
