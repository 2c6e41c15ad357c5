import { parse } from 'yaml';
import { parseTemplate } from '../../iaas/hetzner/config.js';
import { Lookups } from '../../iaas/hetzner/order.js';
import type { Kind, Resource } from '../../iaas/hetzner/resources.js';
import { hasLabels } from '../../iaas/template.js';
import { type Rule, parseRule } from '../../model/rule.js';
import { readRuleFile } from '../../rules/file.js';
import { flagOf } from '../../rules/flags.js';
import { monthlyPriceOf } from '../../scaler/plan/money.js';
import { InputError } from '../../util/errors.js';
import { listSome } from '../../util/format.js';
import { rulePath } from '../init/files.js';
import { type Answers, interview, itemsOf } from '../init/interview.js';
import type { Wishes } from './answers.js';
import { filesToWrite } from './files.js';
import type { UpGiven } from './flags.js';
import { inProject, type Offer, offersOf } from './offers.js';
import { openedBy, rulesFor } from './ports.js';
import { hasOtherKey, IAAS, isEmpty, NOUNS, Project, type Survey } from './project.js';
import type { State } from './state.js';
import type { Surroundings } from './surroundings.js';

export const NETWORK_RANGE = '10.0.0.0/16';

/** One line of what `up` shows before it starts. */
export interface Item {
  action: 'make' | 'change' | 'keep';
  kind: Kind | 'manager' | 'worker';
  name: string;
  detail: string;
}

interface Amount {
  perHour: number;
  perMonth: number;
}

/** Net, with addresses. `most` is at `maxNodes`, all of the dearest type. */
interface Cost {
  start: Amount;
  most: Amount;
  maxNodes: number;
  currency?: string;
}

export interface UpPlan extends Wishes {
  project: Project;
  survey: Survey;
  last?: State;
  networkZone: string;
  /** What to try for the manager, in order. */
  managerOffers: Offer[];
  items: Item[];
  cost: Cost;
}

/** Finds what is missing and what it costs, and all that can be found wrong beforehand. It only reads. */
export async function planUp(
  wishes: Wishes,
  named: UpGiven,
  last: State | undefined,
  around: Surroundings,
): Promise<UpPlan> {
  const { config, signal } = around;
  filesToWrite(config, wishes.answers, last);
  const project = new Project(wishes.answers.installation, wishes.answers.endpoint, around);
  const survey = await project.survey();
  if (last?.isUp && isEmpty(survey))
    throw new InputError(
      `up: installation ${project.installation} was up, and the token's project has nothing of it; set HCLOUD_TOKEN to that of its project, or run "poolscale down" first to start anew`,
    );
  const network = await requireNames(project, survey, wishes.answers, last, signal);
  const subnetZones = network?.subnets.map(({ network_zone }) => network_zone);
  // A type that was withdrawn since must not stand in the way of an upgrade.
  const isSettled = last !== undefined && network !== undefined && !named.type && !named.zone;
  const found = isSettled
    ? undefined
    : await inProject(project, { answers: wishes.answers, named, subnetZones }, signal);
  const answers = found?.answers ?? wishes.answers;
  const rule = await ruleOf(config, answers, last);
  const templates = (rule.templates ?? []).map((template) => ({ image: answers.image, ...template }));
  const offers = await offersOf(project, templates, signal);
  const needsWorker = survey.workers.length === 0 && !last?.isUp;
  if (needsWorker) {
    requireStock(offers, 'a worker');
    await requireImage(project, answers.image, offers, signal);
  }
  const managerOffers = answers.provisioner === 'swarm' ? await offersForManager(project, answers, survey, signal) : [];
  const worker = offers.find(({ inStock }) => inStock) ?? offers[0];
  const workers = Math.max(1, rule.minNodes);
  const workerItem: Item = {
    action: needsWorker ? 'make' : 'keep',
    kind: 'worker',
    name: listSome(survey.workers.map(({ name }) => name)) || `${answers.pool}-…`,
    detail: `${needsWorker ? `${placeOf(worker)}; ` : ''}pool ${answers.pool} has ${rule.minNodes} to ${rule.maxNodes}`,
  };
  const items = [
    ...groundItems(survey, answers, wishes.ports, named),
    ...managerItems(project, survey, managerOffers),
    workerItem,
  ];
  const cost = {
    start: amountOf([managerOffers[0], 1], [worker, workers]),
    most: amountOf([managerOffers.at(-1), 1], [offers.findLast(({ pricePerHour }) => pricePerHour), rule.maxNodes]),
    maxNodes: rule.maxNodes,
    currency: worker?.currency,
  };
  const networkZone = found?.networkZone ?? '';
  return { answers, ports: wishes.ports, project, survey, last, networkZone, managerOffers, items, cost };
}

/** Refuses names that are someone else's, and those of the user's that don't exist. Gives the network, if it exists. */
async function requireNames(
  project: Project,
  survey: Survey,
  answers: Answers,
  last: State | undefined,
  signal: AbortSignal,
): Promise<Resource<'network'> | undefined> {
  const { installation, resources, managerName } = project;
  if (last ? hasOtherKey(survey, last) : !isEmpty(survey))
    throw new InputError(
      `up: the project has an installation ${installation} that was not made from this folder; run up where it was, choose another --installation, or remove it with "poolscale down --installation ${installation}"`,
    );
  const kinds: Kind[] = ['ssh_key', 'firewall', ...(answers.network === installation ? (['network'] as const) : [])];
  const holders = await Promise.all([
    ...kinds.map(async (kind) => [NOUNS[kind], await resources.named(kind, installation, signal)] as const),
    ...(answers.provisioner === 'swarm'
      ? [project.servers.named(managerName, signal).then((one) => ['server', one] as const)]
      : []),
  ]);
  for (const [noun, holder] of holders) {
    if (!holder || hasLabels(holder.labels, project.labels)) continue;
    const fix = last
      ? 'rename it and run "poolscale up" again, or undo all with "poolscale down"'
      : 'run "poolscale up" with another --installation';
    throw new InputError(`up: the name ${holder.name} is taken by a ${noun} that is not this installation's; ${fix}`);
  }
  for (const [key, kind] of [
    ['sshKey', 'ssh_key'],
    ['firewall', 'firewall'],
    ['network', 'network'],
  ] as const) {
    const name = answers[key];
    if (name && name !== installation && !(await resources.named(kind, name, signal)))
      throw new InputError(
        `up: the project has no ${NOUNS[kind]} named ${name}; correct ${flagOf(key)}, or leave it out`,
      );
  }
  return resources.named('network', answers.network, signal);
}

/** As it will be applied: the user may have edited it. */
async function ruleOf(config: string, answers: Answers, last: State | undefined): Promise<Rule> {
  const path = rulePath(config, answers);
  const fresh = filesToWrite(config, answers, last).find((file) => file.path === path);
  if (fresh) return parseRule(parse(fresh.text), { source: path });
  const found = (await readRuleFile(path)).find(({ written }) => written.pool === answers.pool);
  if (found) return found.rule;
  throw new InputError(`${path}: has no rule for pool ${answers.pool}; put it back, or delete the file for a new one`);
}

export function requireStock(offers: Pick<Offer, 'type' | 'zone' | 'inStock'>[], purpose: string): void {
  if (offers.some(({ inStock }) => inStock)) return;
  const places = listSome(offers.map(placeOf), 6) || 'none is on offer';
  throw new Error(
    `each type for ${purpose} is sold out (${places}); run "poolscale up" later, or with another --type or --zone`,
  );
}

async function requireImage({ api }: Project, image: string, offers: Offer[], signal: AbortSignal): Promise<void> {
  const lookups = new Lookups(api);
  const template = parseTemplate({ iaas: IAAS, image, type: offers[0]?.type });
  const { type } = await lookups.catalogue.match(template, signal);
  if (type) await lookups.image(template, type, signal);
}

/** MongoDB has no build for Debian 12 on Arm. The default types come first, since the workers' may be far larger. */
async function offersForManager(
  project: Project,
  answers: Answers,
  { managers: [manager] }: Survey,
  signal: AbortSignal,
): Promise<Offer[]> {
  const { image } = answers;
  if (manager) return offersOf(project, [{ iaas: IAAS, image, type: manager.type, zone: manager.zone }], signal);
  const usual = await interview({ provisioner: 'swarm', cloud: 'hetzner' });
  const types = new Set([usual, answers].flatMap(({ type }) => itemsOf(type)));
  const templates = [...types].flatMap((type) =>
    itemsOf(answers.zone).map((zone) => ({ iaas: IAAS, image, type, zone })),
  );
  const offers = (await offersOf(project, templates, signal)).filter(({ arch }) => arch === 'amd64');
  requireStock(offers, 'the manager, which must be x86,');
  return offers.filter(({ inStock }) => inStock);
}

const placeOf = (offer: { type?: string; zone?: string } | undefined): string =>
  `${offer?.type ?? 'any type'} in ${offer?.zone ?? 'any location'}`;

function groundItems({ resources }: Survey, { installation, network }: Answers, ports: string, named: UpGiven): Item[] {
  const own = <K extends Kind>(kind: K): Resource<K> | undefined =>
    resources[kind].find(({ name }) => name === installation);
  const item = (kind: Kind, detail: string): Item => ({
    action: own(kind) ? 'keep' : 'make',
    kind,
    name: installation,
    detail,
  });
  const [wanted, present] = [openedBy(rulesFor(ports)), openedBy(own('firewall')?.rules ?? rulesFor(ports))];
  // Without the flag, what the user has changed in the console stays.
  const changes = named.ports !== undefined && wanted !== present;
  return [
    item('ssh_key', 'logs in to each machine as root'),
    network === installation
      ? item('network', NETWORK_RANGE)
      : { action: 'keep', kind: 'network', name: network, detail: 'your own' },
    changes ? { ...item('firewall', `opens ${wanted}`), action: 'change' } : item('firewall', `opens ${present}`),
  ];
}

function managerItems({ managerName }: Project, { managers: [manager] }: Survey, [offer]: Offer[]): Item[] {
  if (!offer) return [];
  const detail = `${placeOf(offer)}; runs this build of the daemon`;
  return [{ action: manager ? 'keep' : 'make', kind: 'manager', name: manager?.name ?? managerName, detail }];
}

function amountOf(...parts: [Offer | undefined, number][]): Amount {
  const total = (priceOf: (offer: Offer) => number): number =>
    Number(parts.reduce((sum, [offer, count]) => sum + (offer ? count * priceOf(offer) : 0), 0).toFixed(6));
  return {
    perHour: total(({ pricePerHour = 0 }) => pricePerHour),
    perMonth: total((offer) => monthlyPriceOf([offer])),
  };
}
