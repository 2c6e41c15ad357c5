import { stringify } from 'yaml';
import type { Kind } from '../../iaas/hetzner/resources.js';
import { MANAGER_LABELS } from '../../model/labels.js';
import type { CloudMachine } from '../../model/machine.js';
import { kindOf } from '../../plugin/errors.js';
import { makeSshKey } from '../../provision/docker/enrol.js';
import { messageOf } from '../../util/errors.js';
import { writeFiles } from './files.js';
import { LocalSite } from './local-site.js';
import { ManagerSite } from './manager-site.js';
import { NETWORK_RANGE, requireStock, type UpPlan } from './plan.js';
import { rulesFor } from './ports.js';
import { IAAS, NOUNS } from './project.js';
import type { Site } from './site.js';
import { saveState, type State } from './state.js';
import { type Surroundings, until } from './surroundings.js';

const SUBNET_RANGE = '10.0.0.0/24';
const FIRST_WORKER_SECONDS = 1200;

export interface UpResult {
  /** What this run made or changed. */
  changed: string[];
  manager?: { name: string; address?: string };
  /** A worker of the pool, if it has one. */
  worker?: string;
}

/** Makes what is missing. Each step looks before it acts, so it may be stopped anywhere and run again. */
export async function bringUp(plan: UpPlan, around: Surroundings): Promise<UpResult> {
  const { answers, ports, last, items, survey } = plan;
  const { config, redactor } = around;
  await plan.project.requireWriteAccess(survey, last);
  const keys = last ?? { sshKey: await makeSshKey(), hostKey: await makeSshKey() };
  const isUp = Boolean(last?.isUp) && items.every(({ action }) => action !== 'make');
  const state: State = { ...keys, written: { ...last?.written }, answers, ports, isUp };
  for (const pair of [state.sshKey, state.hostKey]) redactor.add(pair.private);
  const changed = await writeFiles(config, state, last);
  changed.push(...(await makeGround(plan, state, around)));
  state.token = plan.project.tokenDigest;
  saveState(config, state);

  const manager = answers.provisioner === 'swarm' ? await haveManager(plan, state, around) : undefined;
  if (manager && manager.id !== survey.managers[0]?.id) changed.push(`manager ${manager.name}`);
  const server = manager?.addresses.private;
  if (manager && !server) throw new Error(`${manager.name} is in no private network; attach it to ${answers.network}`);
  if (server && server !== answers.server) {
    const before = structuredClone(state);
    state.answers = { ...answers, server };
    await writeFiles(config, state, before);
  }

  const site: Site = manager ? new ManagerSite(manager, plan.project, state, around) : new LocalSite(state, around);
  try {
    changed.push(...(await site.install()));
    const summary = { changed, manager: manager && { name: manager.name, address: manager.addresses.public } };
    if (isUp) return { ...summary, worker: survey.workers[0]?.name };
    const worker = await around.step('Waiting for the first worker to join', () => firstWorker(site, around));
    await around.step(`Running a container on ${worker}`, () => site.prove(worker));
    saveState(config, { ...state, isUp: true });
    changed.push(`worker ${worker}`);
    return { ...summary, worker };
  } finally {
    await site.close?.();
  }
}

async function makeGround(plan: UpPlan, { sshKey, ports }: State, around: Surroundings): Promise<string[]> {
  const { resources, installation: name, labels } = plan.project;
  const rules = rulesFor(ports);
  const subnets = [{ type: 'cloud', ip_range: SUBNET_RANGE, network_zone: plan.networkZone }];
  const bodies: Record<Kind, object> = {
    ssh_key: { public_key: sshKey.public },
    network: { ip_range: NETWORK_RANGE, subnets },
    firewall: { rules },
  };
  const changed: string[] = [];
  for (const { action, kind } of plan.items) {
    if (action === 'keep' || kind === 'manager' || kind === 'worker') continue;
    const firewall = action === 'change' && plan.survey.resources.firewall.find((one) => one.name === name);
    await around.step(`${firewall ? 'Changing' : 'Making'} the ${NOUNS[kind]}`, () =>
      firewall
        ? resources.setRules(firewall.id, rules, around.signal)
        : resources.create(kind, { name, labels, ...bodies[kind] }, around.signal),
    );
    changed.push(`${NOUNS[kind]} ${name}`);
  }
  return changed;
}

/** The manager, running. Its name is unique in the project, so a create that is repeated makes no second one. */
async function haveManager(plan: UpPlan, state: State, around: Surroundings): Promise<CloudMachine> {
  const { api, driver, servers, installation, managerName: name, labels } = plan.project;
  const { signal } = around;
  const found = plan.survey.managers.find((one) => one.state !== 'deleting');
  if (found && found.id === state.reached) {
    if (found.state === 'stopped') await servers.act(found.id, 'poweron', undefined, signal);
    return found;
  }
  const { image, network, sshKey, firewall } = state.answers;
  const own = (other: string): string[] => [installation, other].filter(Boolean);
  const ssh_keys = { ed25519_private: `${state.hostKey.private}\n`, ed25519_public: state.hostKey.public };
  const userData = `#cloud-config\n${stringify({ ssh_keys }, { lineWidth: 0 })}`;
  const refusals: string[] = [];
  for (const { type, zone } of plan.managerOffers) {
    const template = {
      iaas: IAAS,
      type,
      zone,
      image,
      networks: [network],
      sshKeys: own(sshKey),
      firewalls: own(firewall),
    };
    const request = { name, pool: '', template, labels: { ...labels, ...MANAGER_LABELS }, userData };
    try {
      return await around.step(`Renting the manager, ${type} in ${zone ?? 'any location'}`, () =>
        found && driver.finish
          ? driver.finish(found, request, signal)
          : api.retry(() => driver.create(request, signal), signal),
      );
    } catch (error) {
      if (kindOf(error) !== 'capacity') throw error;
      refusals.push(messageOf(error));
    }
  }
  throw new Error(`Hetzner has no server for the manager (${refusals.at(-1) ?? ''}); try another --type or --zone`);
}

/** The pool rents it by its rule, and so passes over a type that is sold out. Any other failure is the user's to see. */
async function firstWorker(site: Site, around: Surroundings): Promise<string> {
  const startedAt = around.clock.now();
  await site.resume();
  const complaint = (): string => 'no worker has joined; see that the rule has a minNodes of 1 or more';
  return until(around, { seconds: FIRST_WORKER_SECONDS, complaint }, async () => {
    const worker = await site.readyWorker();
    if (worker) return worker;
    const failures = await site.failures(Math.ceil((around.clock.now() - startedAt) / 1000));
    const errors = failures.flatMap(
      ({ error, interrupted, cancelledBy }) => (!interrupted && !cancelledBy && error) || [],
    );
    const other = errors.find((error) => !error.includes('not created: capacity'));
    if (other) throw new Error(`the first worker failed: ${other}`);
    if (errors.length === 0) return undefined;
    const offers = (await site.offers()).map(({ type = '', zone, available }) => ({ type, zone, inStock: available }));
    requireStock(offers, 'a worker');
    return undefined;
  });
}
