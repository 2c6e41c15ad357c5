import type { Rule, Template } from '../model/rule.js';
import type { Exchange, Unit } from '../model/snapshot.js';
import { slotsOn } from '../scaler/plan/fit/build.js';
import { converted, currenciesOf, currencyConflict } from '../scaler/plan/money.js';
import { scalerOf } from '../scaler/plan/scalers/index.js';
import { InputError } from '../util/errors.js';

/** What a trace does not tell. Times are in seconds. */
export interface Assumptions {
  boot: number;
  step: number;
  unitMemory?: number;
  unitCpu?: number;
  /** These two are for templates that state none. */
  nodeMemory?: number;
  pricePerHour?: number;
  exchange?: Exchange;
}

/** A machine that may be rented. */
export interface Kind {
  template: Template;
  /** The units that it holds. */
  slots: number;
}

/** The pool that a rule would run: units that are all alike, on machines of a few kinds. */
export interface Model {
  rule: Rule;
  /** One for each of the rule's templates. */
  kinds: Kind[];
  unit: Omit<Unit, 'id'>;
  isPriced: boolean;
  currency?: string;
  boot: number;
  step: number;
}

export function modelOf(rule: Rule, assumptions: Assumptions, source: string): Model {
  const { boot, step, nodeMemory, pricePerHour, exchange, unitCpu: cpu } = assumptions;
  const fault = (problem: string): InputError => new InputError(`${source}: ${problem}`);
  const scaler = scalerOf(rule);
  const memory = assumptions.unitMemory ?? rule.defaultUnitMemory;
  if (!scaler) throw fault('the rule needs maxContainerCount or maxMemoryRatio; set one');
  if (scaler.goesBy.includes('memory') && !memory)
    throw fault("maxMemoryRatio needs a unit's size; give --unit-memory, such as 512Mi, or set defaultUnitMemory");

  const written = rule.templates?.length ? rule.templates : [{ iaas: 'backtest' }];
  const templates = written.map((template: Template) => {
    const filled = { memory: template.memory ?? nodeMemory, pricePerHour: template.pricePerHour ?? pricePerHour };
    return converted({ ...template, ...filled }, exchange);
  });
  if (scaler.goesBy.includes('memory') && templates.some((template) => template.memory === undefined))
    throw fault("maxMemoryRatio needs a node's size; give --node-memory, such as 8Gi, or set each template's memory");
  if (currencyConflict(templates)) throw fault('the templates are priced in several currencies; use one');

  const kinds = templates.map((template) => ({ template, slots: slotsOn(template, { memory, cpu }, scaler) }));
  if (!kinds.some(({ slots }) => slots > 0))
    throw fault('no node could hold one unit; lower --unit-memory, or use larger nodes');
  const isTainted = templates.some(({ taints }) => taints?.length);
  return {
    rule: { ...rule, enabled: true, templates },
    kinds,
    unit: { app: 'load', memory, cpu, tolerations: isTainted ? [{}] : undefined },
    isPriced: templates.every((template) => template.pricePerHour !== undefined),
    currency: currenciesOf(templates)[0],
    boot,
    step,
  };
}
