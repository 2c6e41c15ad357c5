import { Forecaster, HISTORY_MINUTES } from '../demand/forecast/forecaster.js';
import { partOf, sampled, startOf, type Trace } from '../demand/load/trace/trace.js';
import type { Goal } from '../model/snapshot.js';
import { buildOf } from '../scaler/plan/fit/build.js';
import { Fleet } from './fleet.js';
import { type Model, unitsOf } from './model.js';
import { type Decision, type Outlook, Passes } from './passes.js';
import { Replicas } from './replicas.js';

const HOUR_MS = 3600_000;

export interface Figures {
  /** As they are paid for. */
  machineHours: number;
  /** Absent where a price is unknown. */
  cost?: number;
  /** The part of all unit-time that was spent without a place. */
  waitingShare: number;
  /** The longest stretch in which some unit was waiting. */
  longestWaitSeconds: number;
  adds: number;
  removes: number;
  /** Under a service: the part of its signal that was beyond the targets of the running replicas. */
  unservedShare?: number;
  /** Under a service: how often its count was changed. */
  scalings?: number;
}

export interface Replay {
  figures: Figures;
  decisions: Decision[];
  /** The slots of the ready machines. */
  capacity: Trace;
  /** The part of the passes in which the forecast did not stand down, and what it said last. */
  forecast?: { activeShare: number; message: string };
  /** What had been learnt for `maxWaiting` at the end. */
  goal?: Goal;
  plans: number;
}

/** Is told the share that is done. It may reject, to stop the work. */
export type Progress = (share: number) => Promise<void>;

export interface ReplayOptions {
  /** Start here. What comes before is history for the forecast and `maxWaiting`. */
  from?: number;
  progress?: Progress;
  passesAReport?: number;
  /** `false` plans every pass in full. */
  shortcuts?: boolean;
}

/** Runs the rule against a trace, on a virtual clock. */
export async function replay(trace: Trace, model: Model, options: ReplayOptions = {}): Promise<Replay> {
  const { from, progress, passesAReport = 256, shortcuts = true } = options;
  const whole = model.service ? trace : unitsOf(trace, model);
  const { times, loads, end } = from === undefined ? whole : partOf(whole, from);
  const [start = end] = times;
  const stepMs = model.step * 1000;
  const fleet = new Fleet(model);
  const replicas = model.service && new Replicas(model.service, model.unit, fleet);
  const setLoad = (load = 0): void => (replicas ? void (replicas.signal = load) : fleet.setLoad(load));
  const passes = new Passes(model, fleet, replicas, shortcuts);
  const forecaster =
    model.rule.forecast || model.rule.maxWaiting ? forecasterAt(unitsOf(trace, model), start, stepMs) : undefined;
  const build = buildOf({ ...passes.base, pending: [{ ...model.unit, id: '' }] });
  const outlookAt = (now: number): Outlook => forecaster?.outlook(now, fleet.load, passes.base, () => build) ?? {};
  let outlook: Outlook = {};
  let forecastPasses = 0;
  const capacity: Trace = { times: [], loads: [], end };
  const spent = { unitHours: 0, waitingHours: 0, waitMs: 0, longestWaitMs: 0, signal: 0, unserved: 0 };
  setLoad(loads[0]);
  passes.start(start, outlookAt(start));

  let [row, passCount] = [1, 0];
  const nextPass = (): number => start + Math.round(passCount * stepMs);
  for (let now = start; now < end;) {
    if (now === times[row]) setLoad(loads[row++]);
    fleet.join(now);
    if (now === nextPass()) {
      forecaster?.record(now, { units: fleet.load, pending: fleet.pending });
      outlook = outlookAt(now);
      if (outlook.expected && !outlook.expected.standsDown) forecastPasses++;
      passes.pass(now, outlook);
      fleet.join(now);
      if (++passCount % passesAReport === 0) await progress?.((now - start) / (end - start));
    }
    const next = Math.min(end, nextPass(), times[row] ?? end, fleet.nextJoin);
    // The fleet stays as it is until then.
    spent.unitHours += (fleet.load * (next - now)) / HOUR_MS;
    spent.waitingHours += (fleet.pending * (next - now)) / HOUR_MS;
    spent.signal += (replicas?.signal ?? 0) * (next - now);
    spent.unserved += (replicas?.unserved ?? 0) * (next - now);
    spent.waitMs = fleet.pending > 0 ? spent.waitMs + next - now : 0;
    spent.longestWaitMs = Math.max(spent.longestWaitMs, spent.waitMs);
    if (fleet.capacity !== capacity.loads.at(-1)) {
      capacity.times.push(now);
      capacity.loads.push(fleet.capacity);
    }
    now = next;
  }

  const { machineHours, cost } = fleet.billAt(end);
  const { decisions, plans } = passes;
  const total = (way: number): number => decisions.reduce((sum, { change }) => sum + Math.max(0, way * change), 0);
  return {
    figures: {
      machineHours,
      cost: model.isPriced ? cost : undefined,
      waitingShare: spent.waitingHours && spent.waitingHours / spent.unitHours,
      longestWaitSeconds: spent.longestWaitMs / 1000,
      adds: total(1),
      removes: total(-1),
      ...(replicas && { unservedShare: spent.unserved && spent.unserved / spent.signal, scalings: replicas.changes }),
    },
    decisions,
    capacity,
    forecast: outlook.expected && { activeShare: forecastPasses / passCount, message: outlook.expected.message },
    goal: outlook.goal,
    plans,
  };
}

/** It has seen what passes before `start` would have shown it. */
function forecasterAt(whole: Trace, start: number, stepMs: number): Forecaster {
  const forecaster = new Forecaster();
  const since = Math.max(startOf(whole), start - HISTORY_MINUTES * 60_000);
  for (const [time, units] of sampled(partOf(whole, since, start), stepMs)) forecaster.record(time, { units });
  return forecaster;
}
