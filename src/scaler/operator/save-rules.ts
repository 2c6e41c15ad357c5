import type { OfferFacts } from '../../iaas/driver.js';
import { amend } from '../../machines/states.js';
import { isChoice } from '../../model/choice.js';
import { isLiving } from '../../model/machine.js';
import type { Rule, Template } from '../../model/rule.js';
import type { ObservedService } from '../../model/snapshot.js';
import { kindOf } from '../../plugin/errors.js';
import { RuleBook } from '../../rules/book.js';
import { claimOn, unsupportedIn } from '../../rules/conflicts.js';
import type { RuleChange, WriteOptions, WrittenRule } from '../../rules/store.js';
import { defined } from '../../util/collections.js';
import { unlessAborted, withDeadline } from '../../util/deadline.js';
import { attempt, InputError, messageOf } from '../../util/errors.js';
import { provisionerNamed, type ScalerContext } from '../context.js';
import { converted, currencyConflict } from '../plan/money.js';
import { scalerOf } from '../plan/scalers/index.js';
import { serviceFor, targetsOf } from '../plan/services/target.js';
import { buildOf, completeTemplates, templateOf } from '../read/templates.js';
import { machinesOf, readStored } from '../read/stored.js';
import { requireReachableMinimums, reviewerOf } from './review-rule.js';

/** Saving a rule must not hang on a cloud that is away. */
const LONGEST_LOOK_UP_MS = 15_000;

export interface RuleToSave {
  written: WrittenRule;
  rule: Rule;
}

export interface SaveOptions extends WriteOptions {
  /** Remove every other rule. */
  prune?: boolean;
}

export interface SavedRule {
  pool: string;
  result: RuleChange | 'removed';
  warnings: string[];
}

/** Saves all of the rules or, if one can't work with the config's clouds and clusters, none. `source` names them in an error. */
export async function saveRules(
  context: ScalerContext,
  rules: RuleToSave[],
  source: string,
  { prune, dryRun, onlyIf }: SaveOptions = {},
): Promise<SavedRule[]> {
  const others = (await context.rules.list()).filter(({ pool }) => !rules.some(({ written }) => written.pool === pool));
  const book = new RuleBook([...(prune ? [] : others), ...rules.map(({ written }) => written)]);
  const doubts = await Promise.all(
    rules.map(({ written: { pool }, rule }) =>
      Promise.all([vet(context, pool, rule), vetWithCluster(context, book, pool, rule)]).catch((error: unknown) => {
        throw error instanceof InputError ? new InputError(`${source}: pool ${pool}: ${error.message}`) : error;
      }),
    ),
  );
  const review = await reviewerOf(context);
  const saved: SavedRule[] = [];
  if (!dryRun) await noteBuilds(context);
  for (const [index, { written, rule }] of rules.entries()) {
    const { pool } = written;
    const { faults, advice } = review(pool, rule);
    const warnings = [...[...faults, ...advice].map(({ message }) => message), ...(doubts[index]?.flat() ?? [])];
    saved.push({ pool, result: await context.rules.save(written, context.owner, { dryRun, onlyIf }), warnings });
  }
  const withMachines = new Set(prune ? (await context.ledger.list()).filter(isLiving).map(({ pool }) => pool) : []);
  // Last, so that a failure half way leaves no pool without a rule that it should have.
  for (const { pool } of prune ? others : []) {
    if (!dryRun) await context.rules.remove(pool, context.owner);
    const fate = book.lookUp(pool).rule ? 'come under the default rule "*"' : 'go on running, and are no longer scaled';
    saved.push({ pool, result: 'removed', warnings: withMachines.has(pool) ? [`its machines ${fate}`] : [] });
  }
  return saved;
}

/** A machine that no pass has yet compared with its template counts as current until that changes, which it is about to. */
async function noteBuilds(context: ScalerContext): Promise<void> {
  const stored = await readStored(context);
  const changes = stored.machines.flatMap((machine) => {
    const template = machine.buildHash === undefined && templateOf(stored.of(machine.pool).templates, machine);
    return template && isLiving(machine) ? amend(machine, { buildHash: buildOf(template, machine.metadata) }) : [];
  });
  await context.ledger.apply([], changes);
}

/** Throws for what is sure to be wrong, and returns what could not be told. A cloud is asked only where it matters. */
async function vet(context: ScalerContext, pool: string, rule: Rule): Promise<string[]> {
  requireReachableMinimums(rule);
  const templates = completeTemplates(context.clouds, { pool, rule });
  const { goesBy = [], limit } = (rule.enabled && scalerOf(rule)) || {};
  const mayMix = new Set(templates.map(({ iaas }) => iaas)).size > 1 || templates.some(({ currency }) => currency);
  const warnings: string[] = [];
  const complete = async (template: Template, index: number): Promise<Template> => {
    const field = `templates[${index}]`;
    const unstated = goesBy.filter((dimension) => template[dimension] === undefined);
    if (unstated.length === 0 && !isChoice(template) && !(mayMix && template.currency === undefined)) return template;
    const { offer, problem } = await lookUp(context, template);
    if (offer && problem && isChoice(template)) throw new InputError(`${field}: ${problem}`);
    if (!offer) {
      if (problem) warnings.push(`the size and price of ${field} could not be checked: ${problem}`);
      return template;
    }
    const unknown = unstated.find((dimension) => !offer[dimension]);
    if (unknown) {
      const cause = problem ?? offer.unavailable ?? `iaas ${template.iaas} does not tell it`;
      throw new InputError(
        `${field}.${unknown} can't be known (${cause}), and ${limit} needs it; set it, or correct the type`,
      );
    }
    const isStated = (template.pricePerHour ?? template.currency ?? offer.currency) !== undefined;
    if (mayMix && offer.pricePerHour !== undefined && !isStated) {
      throw new InputError(
        `${field}.currency is needed, since iaas ${template.iaas} does not say what its prices are in; set it, such as USD`,
      );
    }
    return { ...offer, ...defined(template) };
  };
  const offers = await Promise.all(templates.map(complete));
  const conflict = currencyConflict(offers.map((offer) => converted(offer, context.settings.exchange)));
  if (conflict) throw new InputError(conflict);
  return warnings;
}

/** As `vet`, for what the rule asks of its provisioner. A service may be deployed later, so a wrong name only warns. */
async function vetWithCluster(context: ScalerContext, book: RuleBook, pool: string, rule: Rule): Promise<string[]> {
  const { enabled, services = [] } = rule;
  if (!enabled) return [];
  for (const [index, { name }] of services.entries()) {
    const claim = claimOn(book, pool, name);
    if (claim) throw new InputError(`services[${index}]: ${name} ${claim}`);
  }
  const { name = '', provisioner } = attempt(() => provisionerNamed(context, rule.provisioner)) ?? {};
  const unsupported = provisioner && unsupportedIn(rule, name, provisioner);
  if (unsupported !== undefined) throw new InputError(unsupported);
  if (!provisioner || services.length === 0) return [];

  const bound = { what: `provisioner ${name}`, ms: LONGEST_LOOK_UP_MS, signal: context.shutdown };
  const machines = machinesOf(context, name, await context.ledger.list());
  let observed: ObservedService[];
  try {
    observed = await withDeadline(bound, async (signal) => {
      const view = await provisioner.observe({ machines, fresh: true, signal });
      return (await view.services?.(pool)) ?? [];
    });
  } catch (error) {
    context.shutdown.throwIfAborted();
    return [`its services could not be checked: ${messageOf(error)}`];
  }
  return services.flatMap((entry, index) => {
    try {
      targetsOf(entry, serviceFor(entry, observed), [...context.signals.keys()]);
      return [];
    } catch (error) {
      const isGlobal = observed.some((service) => service.name === entry.name && service.global);
      if (isGlobal) throw new InputError(`services[${index}] names ${entry.name}: ${messageOf(error)}`);
      return `service ${entry.name} is not scaled: ${messageOf(error)}`;
    }
  });
}

/** No `offer` where the cloud could not be asked. An empty one, with a `problem`, where it refuses the template. */
async function lookUp(context: ScalerContext, template: Template): Promise<{ offer?: OfferFacts; problem?: string }> {
  const cloud = context.clouds.get(template.iaas);
  if (!cloud) return {};
  const bound = { what: `iaas ${template.iaas}`, ms: LONGEST_LOOK_UP_MS, signal: context.shutdown };
  try {
    const [first] = await withDeadline(bound, (signal) => unlessAborted(cloud.offers.of(template, signal), signal));
    return { offer: first?.facts };
  } catch (error) {
    context.shutdown.throwIfAborted();
    // Wrong credentials are as fatal as a wrong type, and fail the listing too.
    const isRefused = kindOf(error) === 'fatal' && (await cloud.inventory.read()).error === undefined;
    return { offer: isRefused ? {} : undefined, problem: messageOf(error) };
  }
}
