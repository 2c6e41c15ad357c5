import { compareBytes, holdsFor, numberIn, testFor } from '../../model/comparisons.js';
import type { Requirement } from '../../model/snapshot.js';
import { isVariable, operatorOf } from './constraints.js';
import { deviceKey, own } from './labels.js';
import type { Constraint, DeviceRequest, Devices, NomadNode } from './state.js';

/** A request's name is TYPE, VENDOR/TYPE or VENDOR/TYPE/MODEL. */
function partsOf({ Name }: DeviceRequest): { vendor: string; type: string; model: string } {
  const [vendor = '', type, ...model] = Name.split('/');
  return type === undefined ? { vendor: '', type: vendor, model: '' } : { vendor, type, model: model.join('/') };
}

export function typeOf(request: DeviceRequest): string {
  return partsOf(request).type;
}

export function healthyIn({ Instances }: Devices): number {
  return Instances.filter(({ Healthy }) => Healthy).length;
}

/** Nomad fills a request from devices of one model. */
export function hasDevicesFor({ NodeResources }: NomadNode, request: DeviceRequest): boolean {
  const { vendor, type, model } = partsOf(request);
  return NodeResources.Devices.some(
    (devices) =>
      devices.Type === type &&
      [devices.Vendor, ''].includes(vendor) &&
      [devices.Name, ''].includes(model) &&
      healthyIn(devices) >= request.Count &&
      request.Constraints.every((constraint) => meets(devices, constraint)),
  );
}

/** What a request asks of the vendor and the model, which a template's labels may state. */
export function deviceRequirements(request: DeviceRequest): Requirement[] {
  const parts = partsOf(request);
  return (['vendor', 'model'] as const).flatMap((trait) => {
    const tests = request.Constraints.filter(
      ({ LTarget, RTarget }) => LTarget === `\${device.${trait}}` && !isVariable(RTarget),
    ).map((constraint): [string, string] => [operatorOf(constraint), constraint.RTarget]);
    if (parts[trait]) tests.push(['=', parts[trait]]);
    return tests
      .filter((values) => testFor(...values))
      .map((values): Requirement => ({ key: deviceKey(parts.type, trait), operator: 'IfSet', values }));
  });
}

/** Unlike a node's attributes, a device's have types. An amount is in the base of its `kind`, such as bytes. */
type Value = string | boolean | { amount: number; kind?: string };

const UNITS = new Map<string, [kind: string, factor: number]>([
  ...['B', 'B/s'].flatMap((kind) =>
    Array.from('KMGTPE').flatMap((prefix, index): [string, [string, number]][] => [
      [`${prefix}i${kind}`, [kind, 1024 ** (index + 1)]],
      [`${prefix}${kind}`, [kind, 1000 ** (index + 1)]],
    ]),
  ),
  ['kB', ['B', 1e3]],
  ['kB/s', ['B/s', 1e3]],
  ['MHz', ['Hz', 1e6]],
  ['GHz', ['Hz', 1e9]],
  ['mW', ['W', 1e-3]],
  ['W', ['W', 1]],
  ['kW', ['W', 1e3]],
  ['MW', ['W', 1e6]],
  ['GW', ['W', 1e9]],
]);

function amountOf(number: number, unit: string): Value {
  const [kind, factor = 1] = UNITS.get(unit) ?? [];
  return { amount: number * factor, kind };
}

function parse(text: string): Value {
  const [, digits = '', unit = ''] = /^(.*[\d.])\s*([a-z/]+)$/is.exec(text) ?? [];
  const number = numberIn(UNITS.has(unit) ? digits : text);
  if (number !== undefined) return amountOf(number, unit);
  return /^(t|T|true|True|TRUE|f|F|false|False|FALSE)$/.test(text) ? /^t/i.test(text) : text;
}

function resolve(devices: Devices, target: string): Value | undefined {
  if (!isVariable(target)) return parse(target);
  const name = target.replace(/^\$\{device\.|\}$/g, '');
  const ids = devices.Instances.map(({ ID }) => ID).join();
  if (!name.startsWith('attr.'))
    return own({ vendor: devices.Vendor, type: devices.Type, model: devices.Name, ids }, name);
  const { Int, Float, String: text, Bool, Unit } = own(devices.Attributes, name.slice('attr.'.length)) ?? {};
  const number = Int ?? Float;
  return typeof number === 'number' ? amountOf(number, Unit ?? '') : (text ?? Bool ?? undefined);
}

function meets(devices: Devices, constraint: Constraint): boolean {
  const operator = operatorOf(constraint);
  const [left, right] = [resolve(devices, constraint.LTarget), resolve(devices, constraint.RTarget)];
  if (operator === 'is_set') return left !== undefined;
  if (operator === 'is_not_set') return left === undefined;
  if (left === undefined || right === undefined) return operator === '!=' && left !== right;
  if (/^[=!<>]/.test(operator)) {
    const order = compare(left, right);
    return order !== undefined && holdsFor(operator, order);
  }
  const isVersion = operator === 'version' || operator === 'semver';
  const text = isVersion && typeof left === 'object' && Number.isInteger(left.amount) ? String(left.amount) : left;
  return typeof text === 'string' && typeof right === 'string' && (testFor(operator, right)?.(text) ?? false);
}

/** Nothing for values of different kinds. */
function compare(a: Value, b: Value): number | undefined {
  if (typeof a === 'string' && typeof b === 'string') return compareBytes(a, b);
  if (typeof a === 'boolean' && typeof b === 'boolean') return Number(a !== b);
  return typeof a === 'object' && typeof b === 'object' && a.kind === b.kind ? a.amount - b.amount : undefined;
}
