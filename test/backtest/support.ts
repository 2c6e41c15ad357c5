import { modelOf } from '../../src/backtest/model.js';
import { traceOf } from '../../src/demand/load/trace/trace.js';
import { parseRule } from '../../src/model/rule.js';

export const MONDAY = Date.UTC(2024, 0, 1);
export const MINUTE = 60_000;
export const DAY = 1440;

/** One row each `every` minutes from a Monday. */
export function traceBy(minutes: number, loadAt: (minute: number) => number, every = 1) {
  const rows = Array.from({ length: minutes / every }, (_, row) => row * every);
  return traceOf(
    rows.map((minute) => MONDAY + minute * MINUTE),
    rows.map((minute) => Math.max(0, Math.round(loadAt(minute)))),
  );
}

/** 100 units from 09:00 to 17:00 on weekdays, and otherwise 10. */
export const officeHours = (minute: number) =>
  minute % (7 * DAY) < 5 * DAY && minute % DAY >= 540 && minute % DAY < 1020 ? 100 : 10;

export const modelWith = (rule: object = {}, assumptions: object = {}) =>
  modelOf(parseRule({ maxContainerCount: 10, maxNodes: 100, ...rule }), { boot: 180, step: 60, ...assumptions }, 'r');
