import { DIMENSIONS, isDimension, type ServiceRule } from '../../../model/rule.js';
import type { ObservedService } from '../../../model/snapshot.js';
import { InputError } from '../../../util/errors.js';
import { truncate } from '../../../util/format.js';
import { parseSize } from '../../../util/input/quantities.js';
import { nearest } from '../../../util/input/validate.js';
import { DIMENSION_NAMES, nameOf } from '../wording.js';

const AMOUNT = /^(\d+(?:\.\d+)?|\.\d+) ?(.*)$/;
const MIB = 2 ** 20;
const UNITS = { cpu: ['m', '%'], memory: ['Mi', 'Gi', 'Ki', 'M', 'G', 'K', '%'] };

/** What one replica should carry: cores, bytes or a signal's own measure. */
export type Targets = Map<string, number>;

/** The service that the rule means. Throws, with the fix, unless it is one whose count can be set. */
export function serviceFor<Each extends ObservedService>({ name }: ServiceRule, services: readonly Each[]): Each {
  const service = services.find((each) => each.name === name);
  if (service?.global) {
    throw new InputError(
      "it runs on every node or to completion, so it has no count to set; remove it from the rule's services",
    );
  }
  if (service) return service;
  const names = services.map((each) => each.name);
  const like = nearest(name, names);
  throw new InputError(
    `the cluster has no such service; ${like ? `did you mean "${nameOf({ id: like })}"?` : 'deploy it first'}`,
  );
}

/** Throws, with the fix, for a target that can't be read. `signals` are the names of all that are known. */
export function targetsOf(
  { target }: ServiceRule,
  service: ObservedService,
  signals: readonly string[],
  mostCores = Infinity,
): Targets {
  const entries = Object.entries(target).map(([key, written]): [string, number] => {
    const field = `target.${truncate(key, 64)}`;
    if (!isDimension(key) && !signals.includes(key)) {
      const like = nearest(key, [...signals, ...DIMENSIONS]);
      throw new InputError(
        `${field} is no signal of the config; did you mean "${like}"? If not, add it under "signals"`,
      );
    }
    const amount = amountOf(key, written, service, field);
    if (!(amount > 0)) throw new InputError(`${field} is ${JSON.stringify(written)}; set an amount above 0`);
    // A forgotten unit of measure would take the count to one of its bounds.
    const isBare = amount === Number(written);
    if (isBare && key === 'memory' && amount < MIB)
      throw new InputError(`${field} is ${amount} bytes; did you mean "${amount}Mi"?`);
    if (isBare && key === 'cpu' && amount > mostCores)
      throw new InputError(
        `${field} is ${amount} cores, more than any node has; did you mean "${amount}%" or "${amount}m"?`,
      );
    return [key, amount];
  });
  return new Map(entries);
}

function amountOf(key: string, written: number | string, { unit }: ObservedService, field: string): number {
  if (typeof written === 'number') return written;
  const [, number, measure = ''] = AMOUNT.exec(written.trim()) ?? [];
  if (number === undefined || measure === '') return Number(number);
  if (!isDimension(key))
    throw new InputError(`${field} is "${written}"; set a plain number, in the signal's own measure`);
  if (measure === '%') {
    if (unit?.[key]) return (unit[key] * Number(number)) / 100;
    const example = key === 'cpu' ? 'cores, such as 0.5' : 'a size, such as 512Mi';
    throw new InputError(
      `${field} is a share, and the service reserves no ${DIMENSION_NAMES[key]}; reserve some, or set ${example}`,
    );
  }
  const amount = key === 'memory' ? parseSize(written) : measure === 'm' ? Number(number) / 1000 : undefined;
  if (amount !== undefined) return amount;
  const like = key === 'cpu' && measure.length > 2 ? '' : nearest(measure, UNITS[key]);
  throw new InputError(`${field} has the unknown unit "${measure}"; did you mean "${number}${like}"?`);
}
