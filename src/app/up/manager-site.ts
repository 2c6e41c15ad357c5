import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { CloudMachine } from '../../model/machine.js';
import type { OfferRow } from '../../scaler/reports.js';
import { messageOf } from '../../util/errors.js';
import { shellWord } from '../../util/format.js';
import { CERTIFICATE_FILES } from '../init/certificates.js';
import { rulePath } from '../init/files.js';
import { thisBuild } from './build.js';
import { digestOf } from './files.js';
import { type EngineReader, localData } from './local-data.js';
import * as scripts from './manager-scripts.js';
import type { Project } from './project.js';
import { Shell } from './shell.js';
import type { Failure, LedgerEntry, Site } from './site.js';
import { saveSshConfig, saveState, type State, stateFolderName } from './state.js';
import { type Surroundings, until } from './surroundings.js';

const FIRST_BOOT_SECONDS = 600;
const REBOOT_SECONDS = 120;

/** A swarm, whose daemon runs on its manager. */
export class ManagerSite implements Site {
  private readonly shell: Shell;

  constructor(
    private readonly manager: CloudMachine,
    private readonly project: Project,
    private readonly state: State,
    private readonly around: Surroundings,
  ) {
    this.shell = new Shell(manager, [state.hostKey.public], state, around);
  }

  async install(): Promise<string[]> {
    const { shell, around, manager, state } = this;
    const changes: string[] = [];
    const change = async (label: string, what: string, work: () => Promise<string>): Promise<void> => {
      if (await around.step(label, work)) changes.push(what);
    };
    await around.step(`Logging in to ${manager.name}`, () => this.logIn());
    await change('Starting the swarm', 'the swarm', () => shell.run(scripts.START_SWARM, [state.answers.server]));
    await change('Installing Node.js', 'Node.js', () => shell.run(scripts.INSTALL_NODE));
    await change('Sending this build', 'the build', () => this.sendBuild());
    await change('Sending the config and the token', 'the config', () => this.sendSettings());
    await change('Starting the daemon', 'the daemon', () => shell.run(scripts.START_DAEMON));
    const rule = `${readFileSync(rulePath(around.config, state.answers), 'utf8').trimEnd()}\n`;
    await change('Saving the rule', 'the rule', () => shell.run(scripts.APPLY_RULE, [digestOf(rule)], rule));
    return changes;
  }

  /** Until cloud-init has run, a new server may refuse the key or show another of its own. */
  private async logIn(): Promise<void> {
    const { around, manager, state } = this;
    const isKnown = state.reached === manager.id;
    let cause = '';
    const patience = { seconds: isKnown ? REBOOT_SECONDS : FIRST_BOOT_SECONDS, complaint: () => cause };
    await until(around, patience, () =>
      this.shell.run(scripts.LOG_IN).then(
        () => true,
        (error: unknown) => {
          cause = messageOf(error);
          if (around.signal.aborted || (isKnown && /host key|authentication/.test(cause))) throw error;
          return false;
        },
      ),
    );
    saveState(around.config, Object.assign(state, { reached: manager.id }));
    const address = manager.addresses.public ?? '';
    saveSshConfig(around.config, [{ alias: 'manager', address, hostKeys: [state.hostKey.public] }]);
  }

  private async sendBuild(): Promise<string> {
    const build = thisBuild();
    if ((await this.shell.run(scripts.WHICH_BUILD)) === build.id) return '';
    await this.shell.run(scripts.INSTALL_BUILD, [build.id], build.archive());
    return build.id;
  }

  private async sendSettings(): Promise<string> {
    const { config } = this.around;
    const { token, endpoint } = this.project.api.settings;
    const variables = `HCLOUD_TOKEN=${shellWord(token)}\nHCLOUD_ENDPOINT=${shellWord(endpoint)}\n`;
    let changed = await this.shell.run(scripts.SET_VARIABLES, [], variables);
    const beside = [...CERTIFICATE_FILES, `${stateFolderName(config)}/ssh-key`];
    for (const name of [...beside, 'poolscale.yaml']) {
      const text = readFileSync(beside.includes(name) ? join(dirname(config), name) : config, 'utf8');
      changed += await this.shell.run(scripts.PUT_FILE, [name, digestOf(text)], text);
    }
    return changed;
  }

  private async poolscale<Result>(...words: string[]): Promise<Result> {
    return JSON.parse(await this.shell.run(scripts.POOLSCALE, words)) as Result;
  }

  async resume(): Promise<void> {
    await this.poolscale('resume');
  }

  async readyWorker(): Promise<string | undefined> {
    return (await this.shell.run(scripts.READY_WORKER, [this.state.answers.pool])) || undefined;
  }

  failures(seconds: number): Promise<Failure[]> {
    return this.poolscale('event', 'list', '--failed', '--pool', this.state.answers.pool, '--since', `${seconds}s`);
  }

  offers(): Promise<OfferRow[]> {
    return this.poolscale('offers', this.state.answers.pool);
  }

  async prove(worker: string): Promise<void> {
    await this.shell.run(scripts.PROVE, [worker]);
  }

  async dataOn({ id, name, addresses }: CloudMachine): Promise<string[]> {
    const reader =
      (script: typeof scripts.READ_MANAGER, ...words: string[]): EngineReader =>
      async (path) =>
        JSON.parse(await this.shell.run(script, [...words, path])) as unknown;
    const manager = reader(scripts.READ_MANAGER);
    if (id !== this.manager.id) return localData(reader(scripts.READ_WORKER, name, addresses.private ?? ''), manager);
    return (await this.shell.run(scripts.HAS_SWARM)) ? localData(manager, manager) : [];
  }

  ledger(): Promise<LedgerEntry[]> {
    return this.poolscale('machine', 'list');
  }

  async halt(): Promise<() => Promise<void>> {
    const wasRunning = await this.shell.run(scripts.STOP_DAEMON);
    return async () => void (wasRunning && (await this.shell.run(scripts.START_DAEMON)));
  }
}
