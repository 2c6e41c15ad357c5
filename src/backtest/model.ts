import { inUnits, type Trace } from '../demand/load/trace/trace.js';
import { offersIn } from '../model/choice.js';
import { type Dimension, isDimension, type Rule, type ServiceRule, type Template } from '../model/rule.js';
import type { Exchange, Unit } from '../model/snapshot.js';
import { slotsOn } from '../scaler/plan/fit/build.js';
import { cpuOf, memoryOf } from '../scaler/plan/fit/usage.js';
import { converted, currenciesOf, currencyConflict } from '../scaler/plan/money.js';
import { scalerOf } from '../scaler/plan/scalers/index.js';
import { targetsOf } from '../scaler/plan/services/target.js';
import { InputError, messageOf } from '../util/errors.js';

/** The name under which the planner gets the trace. */
const SIGNAL = 'load';
const HOW_TO_SIZE: Record<Dimension, { unit: string; node: string }> = {
  memory: {
    unit: '--unit-memory, such as 512Mi, or set defaultUnitMemory',
    node: "--node-memory, such as 8Gi, or set each template's memory",
  },
  cpu: { unit: '--unit-cpu, such as 0.5', node: "--node-cpu, such as 4, or set each template's cpu" },
};

/** What a trace does not tell. Times are in seconds. */
export interface Assumptions {
  boot: number;
  step: number;
  /** What a unit reserves or, under `targetUsage`, uses. */
  unitMemory?: number;
  unitCpu?: number;
  /** These three are for templates that state none. */
  nodeMemory?: number;
  nodeCpu?: number;
  pricePerHour?: number;
  exchange?: Exchange;
  /** The trace is a pool's load history. That counts units, and has neither signals nor each unit's use. */
  isHistory?: boolean;
}

/** A machine that may be rented. */
export interface Kind {
  template: Template;
  /** The units that it holds. */
  slots: number;
}

/** A service whose signal is the trace. */
export interface ServiceModel {
  name: string;
  /** The key of its `target` that the trace stands for. */
  key: string;
  signal: string;
  /** What one replica should carry of it. */
  target: number;
}

/** The pool that a rule would run: units that are all alike, on machines of a few kinds. */
export interface Model {
  rule: Rule;
  /** One for each of the rule's templates. */
  kinds: Kind[];
  unit: Omit<Unit, 'id'>;
  service?: ServiceModel;
  isPriced: boolean;
  currency?: string;
  boot: number;
  step: number;
}

export function modelOf(rule: Rule, assumptions: Assumptions, source: string): Model {
  try {
    return modelFor(rule, assumptions);
  } catch (error) {
    throw error instanceof InputError ? new InputError(`${source}: ${messageOf(error)}`) : error;
  }
}

/** The whole units that the load asks for. Under a service, those are the replicas that would carry it. */
export function unitsOf(trace: Trace, { service }: Model, source = 'the trace'): Trace {
  if (!service) return inUnits(trace, source);
  // To 12 digits, or an error in the last place would add a replica.
  const loads = trace.loads.map((load) => Number((load / service.target).toPrecision(12)));
  return inUnits({ ...trace, loads }, `${source}, at ${service.target} a replica`);
}

function modelFor(rule: Rule, assumptions: Assumptions): Model {
  const { boot, step, nodeMemory, nodeCpu, pricePerHour, exchange, isHistory } = assumptions;
  const scaler = scalerOf(rule);
  if (!scaler) throw new InputError('the rule needs maxContainerCount, maxMemoryRatio or targetUsage; set one');
  if (rule.targetUsage && isHistory)
    throw new InputError("targetUsage goes by each unit's use, which load history lacks; give --trace or --prometheus");
  const size = { memory: assumptions.unitMemory ?? rule.defaultUnitMemory, cpu: assumptions.unitCpu };
  const services = isHistory ? [] : (rule.services ?? []);
  const service = serviceOf(services, size);
  // A replica is kept at about its target, so that is what it uses.
  if (rule.targetUsage && service && isDimension(service.key)) size[service.key] ??= service.target;

  const written = rule.templates?.length
    ? rule.templates.flatMap((template) => offersIn(template))
    : [{ iaas: 'backtest' }];
  const templates = written.map((template: Template) => {
    const { memory = nodeMemory, cpu = nodeCpu, pricePerHour: price = pricePerHour } = template;
    return converted({ ...template, memory, cpu, pricePerHour: price }, exchange);
  });
  for (const dimension of scaler.goesBy) {
    const { unit, node } = HOW_TO_SIZE[dimension];
    if (!size[dimension]) throw new InputError(`${scaler.limit} needs a unit's size; give ${unit}`);
    if (templates.some((template) => template[dimension] === undefined))
      throw new InputError(`${scaler.limit} needs a node's size; give ${node}`);
  }
  if (currencyConflict(templates)) throw new InputError('the templates are priced in several currencies; use one');

  // A unit that uses the same throughout counts as one that reserves what its use comes to.
  const using = { id: '', used: size };
  const { memory, cpu } = rule.targetUsage
    ? { memory: size.memory && memoryOf(using, rule), cpu: size.cpu && cpuOf(using, rule) }
    : size;
  const kinds = templates.map((template) => ({ template, slots: slotsOn(template, { memory, cpu }, scaler) }));
  if (!kinds.some(({ slots }) => slots > 0))
    throw new InputError('no node could hold one unit; lower --unit-memory or --unit-cpu, or use larger nodes');
  const isTainted = templates.some(({ taints }) => taints?.length);
  const scaled = service && services.map((each) => ({ ...each, target: { [SIGNAL]: service.target } }));
  return {
    rule: { ...rule, enabled: true, templates, services: scaled },
    kinds,
    unit: { app: service?.name ?? 'load', memory, cpu, tolerations: isTainted ? [{}] : undefined },
    service,
    isPriced: templates.every((template) => template.pricePerHour !== undefined),
    currency: currenciesOf(templates)[0],
    boot,
    step,
  };
}

/** The trace is the service's signal or, where it has none, what it uses in all. */
function serviceOf([rule, ...others]: ServiceRule[], unit: Model['unit']): ServiceModel | undefined {
  if (!rule) return undefined;
  if (others.length > 0)
    throw new InputError('services has several, and a trace is the load of one; replay a copy of the rule with one');
  const all = Object.keys(rule.target);
  const signals = all.filter((key) => !isDimension(key));
  const [key = '', ...more] = signals.length > 0 ? signals : all;
  if (more.length > 0) {
    const problem = `the target of service ${rule.name} has ${[key, ...more].join(' and ')}, and a trace is one of them`;
    throw new InputError(`${problem}; replay a copy of the rule with that one`);
  }
  const own = { ...rule, target: { [key]: rule.target[key] as number | string } };
  const target = targetsOf(own, { name: rule.name, replicas: 0, unit }, signals).get(key) as number;
  return { name: rule.name, key, signal: SIGNAL, target };
}
