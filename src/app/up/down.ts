import type { Kind, Resource } from '../../iaas/hetzner/resources.js';
import type { CloudMachine } from '../../model/machine.js';
import { lazy } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { listSome, plural } from '../../util/format.js';
import { LocalSite } from './local-site.js';
import { ManagerSite } from './manager-site.js';
import { IAAS, NOUNS, type Project, type Survey } from './project.js';
import type { Site } from './site.js';
import { saveState, type State } from './state.js';
import { type Surroundings, until } from './surroundings.js';

const GONE_SECONDS = 300;
const NO_WAY_IN = 'this folder lacks the key that up made for it';

/** One line of what `down` shows. */
export interface Removal {
  action: 'remove' | 'keep';
  kind: Kind | 'manager' | 'worker';
  name: string;
  id: string;
  detail?: string;
}

const isLeaving = ({ state }: CloudMachine): boolean => state === 'deleting';

/** Takes one installation out of its project. It may be stopped anywhere and run again. */
export class Teardown {
  private readonly site?: Site;

  constructor(
    private readonly project: Project,
    private readonly survey: Survey,
    private readonly state: State | undefined,
    private readonly around: Surroundings,
  ) {
    const [manager] = survey.managers;
    if (state && manager) this.site = new ManagerSite(manager, project, state, around);
    else if (state?.answers.provisioner === 'docker') this.site = new LocalSite(state, around);
  }

  /** Otherwise any daemon runs where only the user can stop it. */
  get reachesDaemon(): boolean {
    return this.site !== undefined || this.survey.managers.length > 0;
  }

  /** Why machines must stay, as sentences. With `force` only the cloud's own protection counts. */
  async objections(
    force: boolean,
    { managers, workers }: Pick<Survey, 'managers' | 'workers'> = this.survey,
  ): Promise<string[]> {
    const machines = [...workers, ...managers].filter((machine) => !isLeaving(machine));
    const shielded = machines.filter((machine) => machine.protected);
    if (force || shielded.length > 0)
      return shielded.map(
        ({ name }) => `${name} is protected from deletion, even with --force; turn that off in Hetzner's console`,
      );
    return this.around.step('Looking for local data', () => this.dataAtRisk(machines, managers, workers));
  }

  private async dataAtRisk(
    machines: CloudMachine[],
    managers: CloudMachine[],
    workers: CloudMachine[],
  ): Promise<string[]> {
    const { site, state, around } = this;
    const ledger = lazy(async () => (await site?.ledger().catch(() => undefined)) ?? []);
    // Nothing can have been put on a machine that never became part of the cluster.
    const isUnused = async (machine: CloudMachine): Promise<boolean> =>
      managers.includes(machine)
        ? state !== undefined && state.reached !== machine.id && workers.length === 0
        : (await ledger()).some(
            ({ name, origin, joinedAt }) => name === machine.name && origin === 'created' && !joinedAt,
          );
    const objections: string[] = [];
    for (const machine of machines) {
      try {
        if (!site) throw new Error(state ? 'its manager is gone' : NO_WAY_IN);
        const data = await site.dataOn(machine);
        const abroad = managers.includes(machine) ? (await ledger()).filter(({ iaas }) => iaas !== IAAS) : [];
        data.push(...abroad.map(({ name, iaas }) => `the only record of ${name}, which runs at ${iaas}`));
        if (data.length > 0) objections.push(`${machine.name} holds ${listSome(data)}`);
      } catch (error) {
        around.signal.throwIfAborted();
        const cause = messageOf(error).replace(/\s+/g, ' ');
        if (!(await isUnused(machine)))
          objections.push(`${machine.name} may hold data, since it can't be asked: ${cause}`);
      }
    }
    return objections;
  }

  /** Gives what it removed and kept. */
  async run(force: boolean): Promise<Removal[]> {
    const { project, around, state } = this;
    await project.requireWriteAccess(this.survey, state);
    if (state) saveState(around.config, { ...state, isUp: false });
    const restart = this.reachesDaemon ? await around.step('Stopping the daemon', () => this.halt(force)) : undefined;
    // Until now the daemon could rent machines, and the scheduler could place work.
    const present = await project.machines();
    const objections = await this.objections(force, present);
    if (objections.length > 0) {
      await restart?.();
      if (state) saveState(around.config, state);
      throw new Refusal(objections);
    }
    const workers = await this.destroy('workers');
    await this.site?.forget?.(workers);
    const managers = await this.destroy('managers');
    // A create that the daemon had sent before it stopped may have landed since.
    workers.push(...(await this.destroy('workers')));
    const gone = removalsOf({ ...(await project.survey()), workers, managers });
    for (const { action, kind, name, id } of gone) {
      if (action === 'keep' || kind === 'worker' || kind === 'manager') continue;
      await around.step(`Removing the ${NOUNS[kind]} ${name}`, () =>
        project.resources.delete(kind, Number(id), around.signal),
      );
    }
    return gone;
  }

  /** A manager that lets nobody in is switched off, or its daemon would replace each worker. */
  private async halt(force: boolean): Promise<(() => Promise<void>) | undefined> {
    const { project, survey, around, state } = this;
    const running = survey.managers.filter((manager) => manager.state === 'running');
    try {
      if (this.site) return await this.site.halt();
    } catch (error) {
      around.signal.throwIfAborted();
      const hasDaemon =
        survey.managers.length === 0 ? survey.workers.length > 0 : running.some(({ id }) => id === state?.reached);
      if (hasDaemon && !force) throw error;
    }
    for (const { id, name } of survey.workers.length > 0 ? running : []) {
      await project.servers.act(id, 'poweroff', undefined, around.signal);
      const patience = { seconds: GONE_SECONDS, complaint: () => `${name} is still on` };
      await until(
        around,
        patience,
        async () => ((await project.servers.get(id, around.signal))?.status ?? 'off') === 'off',
      );
    }
    return undefined;
  }

  /** Returns once the cloud lists none of them. */
  private async destroy(which: 'workers' | 'managers'): Promise<CloudMachine[]> {
    const { project, around } = this;
    const seen = new Map<string, CloudMachine>();
    let left = (await project.machines())[which];
    if (left.length === 0) return [];
    const complaint = (): string =>
      `Hetzner still lists ${listSome(left.map(({ name }) => name))}; stop any daemon that rents for this installation`;
    await around.step(`Destroying ${plural(left.length, which.slice(0, -1))}`, () =>
      until(around, { seconds: GONE_SECONDS, complaint }, async () => {
        for (const machine of left) {
          seen.set(machine.id, machine);
          if (!isLeaving(machine)) await project.driver.destroy(machine.id, around.signal);
        }
        left = (await project.machines())[which];
        return left.length === 0;
      }),
    );
    return [...seen.values()];
  }

  async close(): Promise<void> {
    await this.site?.close?.();
  }
}

export class Refusal extends Error {
  constructor(objections: string[]) {
    const fix = 'Save what you need. "poolscale down --force" then destroys the machines with all that they hold.';
    super(['nothing was removed:', ...objections.map((objection) => `  ${objection}`), fix].join('\n'));
  }
}

/** Hetzner would cut a network from under someone else's server, so one that is shared stays, as does such a firewall. */
export function removalsOf({ workers, managers, resources }: Survey): Removal[] {
  const isOther = (server: number | undefined): boolean =>
    ![...workers, ...managers].some(({ id }) => id === String(server));
  const ofMachine = (kind: Removal['kind'], { id, name, type = '', zone = '' }: CloudMachine): Removal => {
    return { action: 'remove', kind, name, id, detail: `${type} in ${zone}` };
  };
  const removal = (kind: Kind, { id, name }: Resource, isShared: boolean): Removal =>
    isShared
      ? { action: 'keep', kind, name, id: String(id), detail: 'something else in the project uses it' }
      : { action: 'remove', kind, name, id: String(id) };
  return [
    ...workers.map((one) => ofMachine('worker', one)),
    ...managers.map((one) => ofMachine('manager', one)),
    ...resources.firewall.map((one) =>
      removal(
        'firewall',
        one,
        one.applied_to.some(({ server }) => isOther(server?.id)),
      ),
    ),
    ...resources.network.map((one) =>
      removal('network', one, one.servers.some(isOther) || one.load_balancers.length > 0),
    ),
    ...resources.ssh_key.map((one) => removal('ssh_key', one, false)),
  ];
}
