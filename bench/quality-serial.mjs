// A model of Kubernetes' pod autoscaler followed by its node autoscaler. docs/scaling/in-series.md states it.
import { Fleet } from '../dist/backtest/fleet.js';

const MINUTE = 60_000;
const PODS = { every: 15_000, tolerance: 0.1, window: 5 * MINUTE, leastStep: 4 };
/** The two loops are out of step, so that a pod waits half a scan on average. */
const NODES = { every: 10_000, phase: 2500, unneeded: 10 * MINUTE };

export const AS_SHIPPED = { threshold: 0.5, delayAfterAdd: 10 * MINUTE };
/** Any node whose pods fit elsewhere may go. */
export const TUNED = { threshold: Infinity, delayAfterAdd: 0 };

/** Replays the signal on the backtest's own fleet, so the scheduler, the boots and the bill are the same. */
export function replayInSeries({ times, loads, end }, model, settings) {
  const fleet = new Fleet(model);
  const [{ slots }] = model.kinds;
  const { target } = model.service;
  const scalePods = podAutoscaler(fleet, target);
  const scaleNodes = nodeAutoscaler(fleet, slots, model.boot * 1000, settings);
  fleet.setLoad(Math.max(1, Math.ceil(loads[0] / target)));
  fleet.rent(Array(Math.ceil(fleet.load / slots)).fill({}), times[0], 0);

  let [row, sync, scan, signal, unserved] = [0, times[0], times[0] + NODES.phase, 0, 0];
  for (let now = times[0]; now < end;) {
    if (now === times[row + 1]) row++;
    fleet.join(now);
    if (now === sync) {
      scalePods(now, loads[row]);
      sync += PODS.every;
    }
    if (now === scan) {
      scaleNodes(now);
      scan += NODES.every;
    }
    const next = Math.min(end, sync, scan, times[row + 1] ?? end, fleet.nextJoin);
    signal += loads[row] * (next - now);
    unserved += Math.max(0, loads[row] - (fleet.load - fleet.pending) * target) * (next - now);
    now = next;
  }
  return { machineHours: fleet.billAt(end).machineHours, unservedShare: unserved / signal };
}

function podAutoscaler(fleet, target) {
  let recent = [];
  return (now, signal) => {
    const present = fleet.load;
    const isNear = Math.abs(signal / target / present - 1) <= PODS.tolerance;
    const wanted = isNear ? present : Math.max(1, Math.ceil(signal / target));
    recent = [...recent.filter(({ time }) => time > now - PODS.window), { time: now, wanted }];
    if (wanted > present) fleet.setLoad(Math.min(wanted, present + Math.max(present, PODS.leastStep)));
    else fleet.setLoad(Math.min(present, Math.max(...recent.map((each) => each.wanted))));
  };
}

function nodeAutoscaler(fleet, slots, bootMs, { threshold, delayAfterAdd }) {
  let [unneeded, version, addedAt] = [new Map(), -1, -Infinity];
  return (now) => {
    const short = Math.ceil(fleet.load / slots) - fleet.size;
    if (short > 0) {
      fleet.rent(Array(short).fill({}), now, bootMs);
      addedAt = now;
    }
    if (version !== fleet.version) {
      version = fleet.version;
      const spare = Math.max(0, Math.floor((fleet.capacity - fleet.load) / slots));
      const since = ({ id }) => unneeded.get(id) ?? now;
      const light = fleet
        .observe()
        .nodes.filter(({ state, units }) => state === 'ready' && units.length / slots < threshold);
      // A node that is already unneeded keeps its timer.
      light.sort((a, b) => since(a) - since(b) || a.units.length - b.units.length);
      unneeded = new Map(light.slice(0, spare).map((node) => [node.id, since(node)]));
    }
    if (now - addedAt < delayAfterAdd) return;
    const due = [...unneeded].flatMap(([id, since]) => (now - since >= NODES.unneeded ? id : []));
    if (due.length > 0) fleet.remove(due, now);
  };
}
