import { ARCH_LABEL, needsListing, offersIn, suitable } from '../../model/choice.js';
import type { Template } from '../../model/rule.js';
import type { Price } from '../../model/snapshot.js';
import { InputError } from '../../util/errors.js';
import { listSome } from '../../util/format.js';
import { type Answers, itemsOf } from '../init/interview.js';
import type { UpGiven } from './flags.js';
import { IAAS, type Project } from './project.js';

export interface Offer extends Price {
  type: string;
  zone?: string;
  arch?: string;
  inStock: boolean;
}

/** What the templates may rent, the cheapest first. */
export async function offersOf({ driver }: Project, templates: Template[], signal: AbortSignal): Promise<Offer[]> {
  const offers: Offer[] = [];
  for (const choice of templates) {
    const listed = needsListing(choice) ? await driver.catalogue?.(choice, signal) : undefined;
    const described = offersIn(choice, listed).map(async (template) => ({
      template,
      facts: await driver.describe?.(template, signal),
    }));
    for (const { template, facts = {} } of suitable(choice, await Promise.all(described))) {
      const { pricePerHour = template.pricePerHour, maxPricePerMonth, currency, labels, unavailable } = facts;
      const [type, zone] = [String(template.type), template.zone];
      offers.push({
        type,
        zone,
        arch: labels?.[ARCH_LABEL],
        pricePerHour,
        maxPricePerMonth,
        currency,
        inStock: !unavailable,
      });
    }
  }
  return offers.sort((a, b) => (a.pricePerHour ?? Infinity) - (b.pricePerHour ?? Infinity));
}

/**
 * The answers without the default types and locations that the project lacks, and the network zone that they are in.
 * One that the user named is an error instead.
 */
export async function inProject(
  { driver, resources }: Project,
  { answers, named, subnetZones }: { answers: Answers; named: UpGiven; subnetZones?: string[] },
  signal: AbortSignal,
): Promise<{ answers: Answers; networkZone: string }> {
  const listed = (await driver.catalogue?.({ iaas: IAAS, image: answers.image }, signal)) ?? [];
  const networkZones = await resources.networkZones(signal);
  const kept = (key: 'type' | 'zone', known: string[], where: string): string[] => {
    const wanted = itemsOf(answers[key].toLowerCase());
    const lacking = wanted.filter((name) => !known.includes(name));
    if (lacking.length === 0 || (named[key] === undefined && lacking.length < wanted.length))
      return wanted.filter((name) => known.includes(name));
    const noun = key === 'type' ? 'server type' : 'location';
    const choices = listSome([...new Set(known)].sort(), 30);
    throw new InputError(
      `up: the project has no ${noun} ${lacking.join(' or ')}${where}; set --${key} to one of ${choices}`,
    );
  };
  const [first = ''] = kept('zone', [...networkZones.keys()], '');
  const own = networkZones.get(first) ?? '';
  const networkZone = !subnetZones || subnetZones.includes(own) ? own : (subnetZones[0] ?? 'none');
  const near = [...networkZones].flatMap(([location, zone]) => (zone === networkZone ? location : []));
  const zones = kept('zone', near, ` in the network's zone, ${networkZone}`);
  const there = listed.filter(({ zone = '' }) => zones.includes(zone)).map(({ type }) => type);
  const types = kept('type', there, ` in ${zones.join(', ')}`);
  return { answers: { ...answers, type: types.join(','), zone: zones.join(',') }, networkZone };
}
