import { peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { groupBy } from '../util/collections.js';
import { formatDuration, formatMoney, formatShare } from '../util/format.js';
import { type Model, unitsOf } from './model.js';
import type { Figures, Replay } from './replay.js';
import { type Yardsticks, yardsticksOf } from './yardsticks.js';

/** One rule's replay. */
export interface Run extends Replay {
  name: string;
  model: Model;
}

/** What `--json` prints of a run. */
export interface Summary extends Figures, Yardsticks, Pick<Replay, 'forecast' | 'goal'> {
  name: string;
  from: Date;
  to: Date;
  peak: number;
  currency?: string;
}

export interface Table {
  headings: string[];
  rows: string[][];
}

export function summaryOf(trace: Trace, { name, model, figures, forecast, goal }: Run): Summary {
  const [from, to] = [new Date(startOf(trace)), new Date(trace.end)];
  const currency = model.isPriced ? model.currency : undefined;
  const peak = peakOf(unitsOf(trace, model));
  return { name, from, to, peak, ...figures, ...yardsticksOf(trace, model), currency, forecast, goal };
}

/** The runs and then the yardsticks, which differ between rules that rent different machines. */
export function tableOf(summaries: Summary[]): Table {
  const hasCost = summaries.some(({ cost }) => cost !== undefined);
  const billCells = (summary: Summary, machineHours: number, cost: number | undefined): string[] => [
    machineHours.toFixed(1),
    ...(hasCost ? [cost === undefined ? '-' : formatMoney(cost, summary.currency)] : []),
    overFloor({ machineHours, cost }, summary),
  ];
  const hasService = summaries.some(({ unservedShare }) => unservedShare !== undefined);
  const ifService = (cell: string): string[] => (hasService ? [cell] : []);
  const runs = summaries.map((each) => [
    each.name,
    ...billCells(each, each.machineHours, each.cost),
    ...ifService(each.unservedShare === undefined ? '-' : formatShare(each.unservedShare)),
    formatShare(each.waitingShare),
    formatDuration(each.longestWaitSeconds),
    String(each.adds),
    String(each.removes),
  ]);
  const sets = [...groupBy(summaries, (each) => `${each.floorMachineHours} ${each.floorCost}`).values()];
  const yardsticks = sets.flatMap((alike) => {
    const first = alike[0] as Summary;
    const whose = sets.length > 1 ? ` (${first.name})` : '';
    const rest = [...ifService('0%'), '0%', '0s', '-', '-'];
    return [
      [`perfect foresight${whose}`, ...billCells(first, first.floorMachineHours, first.floorCost), ...rest],
      [`fixed at the peak${whose}`, ...billCells(first, first.fixedMachineHours, first.fixedCost), ...rest],
    ];
  });
  const cost = hasCost ? ['COST'] : [];
  return {
    headings: [
      'RULE',
      'MACHINE-HOURS',
      ...cost,
      'X FLOOR',
      ...ifService('NOT SERVED'),
      'WAITING',
      'LONGEST WAIT',
      'ADDS',
      'REMOVES',
    ],
    rows: [...runs, ...yardsticks],
  };
}

/** In money where there are prices. */
export function overFloor(
  { machineHours, cost }: Pick<Figures, 'machineHours' | 'cost'>,
  { floorMachineHours, floorCost }: Yardsticks,
): string {
  const ratio = cost !== undefined && floorCost ? cost / floorCost : machineHours / floorMachineHours;
  return Number.isFinite(ratio) ? ratio.toFixed(3) : '-';
}

export function formatMinute(time: number): string {
  return new Date(time).toISOString().slice(0, 16).replace('T', ' ');
}

/** What was replayed, as a sentence. */
export function describeReplay(trace: Trace, model: Model): string {
  const { boot, step, service } = model;
  const units = `${peakOf(unitsOf(trace, model))} ${service ? `replicas of ${service.name}` : 'units'}`;
  const peak = service ? `${Number(peakOf(trace).toPrecision(6))} ${service.key}, or ${units}` : units;
  const start = startOf(trace);
  const period = `${formatDuration((trace.end - start) / 1000)} from ${formatMinute(start)} UTC`;
  return `${period}, with a peak of ${peak}. A pass every ${formatDuration(step)}; a boot takes ${formatDuration(boot)}.`;
}
