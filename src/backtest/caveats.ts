import { peakOf, type Trace } from '../demand/load/trace/trace.js';
import type { Rule } from '../model/rule.js';
import { type Model, unitsOf } from './model.js';

/** What a reader of the rule's replay must know beside its figures. `source` names the trace in an error. */
export function caveatsOf(name: string, rule: Rule, model: Model, trace: Trace, source: string): string[] {
  const most = rule.maxNodes * Math.max(...model.kinds.map(({ slots }) => slots));
  const peak = peakOf(unitsOf(trace, model, source));
  const unused = Object.keys(rule.services?.[0]?.target ?? {}).filter((key) => key !== model.service?.key);
  return [
    !rule.enabled && `${name} has enabled: false, and is replayed as if it were enabled`,
    most < peak && `${name}: maxNodes ${rule.maxNodes} holds ${most} units, and the peak is ${peak}`,
    rule.services?.length &&
      !model.service &&
      `${name}: load history has replicas as they were set, so services is left out; --trace gives a signal`,
    model.service &&
      unused.length > 0 &&
      `${name}: the trace is taken as ${model.service.key}, and the target for ${unused.join(' and ')} is left out`,
    rule.maxHourlyCost !== undefined &&
      !model.isPriced &&
      `${name}: maxHourlyCost stops growth where a price is unknown; give --price, or set pricePerHour`,
  ].filter((caveat) => typeof caveat === 'string');
}
