import { sum } from '../../../model/numbers.js';
import { type Dimension, isDimension, type ServiceRule } from '../../../model/rule.js';
import type { Reason, Service, Snapshot, Unit } from '../../../model/snapshot.js';
import { best } from '../../../util/collections.js';
import { formatDuration, plural } from '../../../util/format.js';
import { measured, usedBy } from '../fit/usage.js';
import { secondsSince } from '../schedule.js';
import { amountText, DIMENSION_NAMES, nameOf, reason } from '../wording.js';
import { targetsOf } from './target.js';

/** A load this close to what the present count should carry changes nothing. */
const TOLERANCE = 0.1;
/** Time for the load to spread over the replicas that someone else has just set. */
const SETTLING_SECONDS = 60;

/** A service with its entry in the rule, and its units on the pool's nodes. */
export interface Subject {
  rule: ServiceRule;
  service: Service;
  running: Unit[];
}

/** The count that a service should have now, whatever room the pool has. */
export interface Count {
  to: number;
  /** The load and the target behind it, as a clause. */
  figures: string;
  /** A count below the present one that would do. */
  enough?: number;
  /** Why `to` is not what the load asks for. */
  obstacle?: Reason;
  /** It will get more replicas once a hold ends. */
  isOwedMore?: boolean;
}

interface Ask {
  replicas: number;
  figures: string;
  isUnknown?: true;
}

/** What the measured replicas use together. Unknown where none is measured. */
export function totalUse({ service, running }: Subject, dimension: Dimension): number | undefined {
  const figures = running.flatMap((unit) => measured(unit, dimension) ?? []);
  return usedBy(service)?.[dimension] ?? (figures.length > 0 ? sum(figures, (figure) => figure) : undefined);
}

/** Throws, with the fix, for a target that can't be read. */
export function countOf(subject: Subject, snapshot: Snapshot): Count {
  const { rule, service } = subject;
  const { replicas, min = 0, max = Infinity } = service;
  const { signals = {}, nodes } = snapshot;
  const isPartlyHidden = nodes.some(({ units, state, unseen }) => unseen || (units === null && state !== 'booting'));
  const asks = Array.from(targetsOf(rule, service, Object.keys(signals), mostCoresIn(snapshot)), ([key, target]) =>
    isDimension(key)
      ? askOfUse(subject, key, target, isPartlyHidden)
      : askOfSignal(key, signals[key], target, replicas),
  );
  const largest = best(asks, (a, b) => b.replicas - a.replicas || Number(!a.isUnknown) - Number(!b.isUnknown)) as Ask;
  const unknown = asks.find((ask) => ask.isUnknown);
  const bounded = clamp(clamp(largest.replicas, rule.minReplicas, rule.maxReplicas), min, max);
  const wanted = unknown ? Math.max(bounded, replicas) : bounded;
  const bound = boundText(subject, largest.replicas, bounded);
  const figures = bound ? `${largest.figures}, which asks for ${largest.replicas}, and ${bound}` : largest.figures;
  const stays = (code: string, cause: string, fix?: string): Count => ({
    to: replicas,
    figures,
    obstacle: reason(
      code,
      `Service ${nameOf({ id: service.name })} stays at ${plural(replicas, 'replica')}: ${cause}`,
      { fix },
    ),
  });

  if (wanted === replicas) {
    if (bounded < largest.replicas && !largest.isUnknown) return stays('max-replicas', figures, 'raise that limit');
    return unknown
      ? stays('replicas-unknown', `${unknown.figures}, so its count is not lowered`)
      : { to: replicas, figures };
  }
  const hold = holdOn(subject, snapshot, wanted);
  const enough = wanted < replicas && snapshot.doubt === undefined ? wanted : undefined;
  if (hold !== undefined)
    return {
      ...stays('replicas-held', `${figures}, so it would get ${wanted}, but ${hold}`),
      enough,
      isOwedMore: wanted > replicas,
    };
  if (wanted > replicas) return { to: wanted, figures };

  const marks = service.enoughSince ?? [{ replicas: wanted, since: service.lowSince }];
  const lasted = marks.map(({ replicas, since }) => ({ replicas, seconds: secondsSince(since, snapshot.now) }));
  const ripe = lasted.filter(({ seconds }) => seconds >= rule.scaleDownAfter).map((mark) => mark.replicas);
  const ceiling = clamp(rule.maxReplicas, min, max);
  const to = rule.scaleDownAfter === 0 ? wanted : Math.max(wanted, Math.min(replicas, ceiling, ...ripe));
  if (to < replicas) return { to, figures, enough };
  const longest = Math.max(0, ...lasted.map((mark) => (mark.replicas < replicas ? mark.seconds : 0)));
  const wait = `fewer have been enough for ${formatDuration(longest)} of scaleDownAfter ${formatDuration(rule.scaleDownAfter)}`;
  return { ...stays('replicas-wait', `${figures}, so ${wanted} would do, but ${wait}`), enough };
}

/** Infinite where some node's size is unknown, or there is none. */
function mostCoresIn({ nodes, rule: { templates = [] } }: Snapshot): number {
  return [...nodes, ...templates].reduce((most, { cpu = Infinity }) => Math.max(most, cpu), 0) || Infinity;
}

function askOfSignal(name: string, total: number | null | undefined, target: number, replicas: number): Ask {
  if (typeof total !== 'number' || !(total >= 0 && total < Infinity))
    return { replicas, figures: `signal ${name} is unknown`, isUnknown: true };
  const figures = `${name} is ${Number(total.toPrecision(6))}, at ${target} a replica`;
  return { replicas: replicasFor(total / target, replicas), figures };
}

function askOfUse(subject: Subject, dimension: Dimension, target: number, isPartlyHidden: boolean): Ask {
  const { replicas } = subject.service;
  const name = DIMENSION_NAMES[dimension];
  if (replicas === 0) return { replicas, figures: `no replica uses ${name}` };
  const total = totalUse(subject, dimension);
  if (total === undefined) return { replicas, figures: `its use of ${name} is unknown`, isUnknown: true };
  const figures = `it uses ${amountText(dimension, total)}, at ${amountText(dimension, target)} a replica`;
  // What is not measured may be nothing, so it raises no count, and may be much, so it lowers none.
  const least = replicasFor(total / target, replicas);
  if (least > replicas) return { replicas: least, figures };
  const unmeasured = subject.running.filter((unit) => measured(unit, dimension) === undefined).length;
  if (unmeasured > 0)
    return {
      replicas,
      figures: `the ${name} of ${plural(unmeasured, 'replica')} is not measured yet`,
      isUnknown: true,
    };
  const elsewhere = Math.max(0, replicas - subject.running.length);
  if (elsewhere > 0 && isPartlyHidden)
    return {
      replicas,
      figures: `${plural(elsewhere, 'replica')} may be on a node that can't be read`,
      isUnknown: true,
    };
  return { replicas: Math.min(replicas, replicasFor(total / target + elsewhere, replicas)), figures };
}

/** `load` is counted in replicas at their target. */
function replicasFor(load: number, present: number): number {
  // Binary fractions must not ask for a replica: 2.1 / 0.7 is 3.
  const exact = (figure: number): number => Number(figure.toPrecision(12));
  return present > 0 && exact(Math.abs(load / present - 1)) <= TOLERANCE ? present : Math.ceil(exact(load));
}

function boundText({ rule }: Subject, asked: number, bounded: number): string | undefined {
  if (bounded === asked) return undefined;
  const [field, own] = bounded > asked ? ['minReplicas', rule.minReplicas] : ['maxReplicas', rule.maxReplicas];
  return `${bounded === own ? field : "the scheduler's own bound"} is ${bounded}`;
}

/** Why the count must not be changed at present. */
function holdOn({ rule, service }: Subject, { paused, doubt, now }: Snapshot, wanted: number): string | undefined {
  if (paused !== undefined) return 'the pool is paused';
  if (doubt !== undefined) return 'what was read is not credible';
  if (service.held !== undefined) return `it ${service.held}`;
  const respite = Math.min(rule.scaleDownAfter, wanted > service.replicas ? SETTLING_SECONDS : Infinity);
  const left = service.setAt === undefined ? 0 : respite - secondsSince(service.setAt, now);
  return left > 0 ? `someone else has just set its count, which stands for ${formatDuration(left)} more` : undefined;
}

function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}
