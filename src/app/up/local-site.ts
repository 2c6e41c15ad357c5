import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { type CloudMachine, isLiving, type Machine } from '../../model/machine.js';
import { Engine } from '../../provision/docker/engine/engine.js';
import { parseHostKey } from '../../provision/docker/engine/address.js';
import { readRuleFile } from '../../rules/file.js';
import { listOffers } from '../../scaler/offers.js';
import { pause, resume } from '../../scaler/operator/pause.js';
import { orderRemoval } from '../../scaler/operator/remove.js';
import { saveRules } from '../../scaler/operator/save-rules.js';
import { runPass } from '../../scaler/pass.js';
import type { OfferRow } from '../../scaler/reports.js';
import { InputError } from '../../util/errors.js';
import { loadConfig } from '../config/load.js';
import { rulePath } from '../init/files.js';
import { type App, openApp } from '../open.js';
import { digestOf } from './files.js';
import { localData } from './local-data.js';
import { Shell } from './shell.js';
import { type Failure, PROOF, type Site } from './site.js';
import { saveSshConfig, saveState, type State } from './state.js';
import { type Surroundings, until } from './surroundings.js';

const MOST_EVENTS = 1000;
const HALT_SECONDS = 300;
const ENGINE_TIMEOUT_MS = 60_000;

const PROVE = {
  name: 'running a container',
  text: `image=$(${PROOF.archive} | docker import -)
trap 'docker rmi --force "$image"' EXIT
docker run --rm ${PROOF.mount} "$image" ${PROOF.command}`,
};

/** Docker hosts, whose daemon and database are on this host. */
export class LocalSite implements Site {
  private opened?: Promise<App>;

  constructor(
    private readonly state: State,
    private readonly around: Surroundings,
  ) {}

  private app(): Promise<App> {
    const { config: file, env, signal, redactor } = this.around;
    const { installation } = this.state.answers;
    return (this.opened ??= loadConfig(file, env).then((config) => {
      if (config.installation === installation)
        return openApp(config, { signal, redactor, log: pino({ enabled: false }) });
      throw new InputError(
        `${file}: installation must be ${installation}, as up made it; correct it, or unset POOLSCALE_INSTALLATION`,
      );
    }));
  }

  async install(): Promise<string[]> {
    const { around, state } = this;
    const app = await around.step('Opening the database', () => this.app());
    await this.listHosts();
    const path = rulePath(around.config, state.answers);
    const digest = digestOf(readFileSync(path, 'utf8'));
    // A rule that was changed by a command or in the dashboard stays until its file changes.
    if (state.applied === digest && (await app.rules.list([state.answers.pool])).length > 0) return [];
    await around.step('Saving the rule', async () => saveRules(app, await readRuleFile(path), path));
    saveState(around.config, Object.assign(state, { applied: digest }));
    return ['the rule'];
  }

  private async listHosts(): Promise<void> {
    const hosts = (await this.ledger()).flatMap(({ name, addresses: { public: address }, identities }) =>
      address && identities.length > 0 ? { alias: name, address, hostKeys: identities } : [],
    );
    saveSshConfig(this.around.config, hosts);
  }

  async resume(): Promise<void> {
    await resume(await this.app());
  }

  async readyWorker(): Promise<string | undefined> {
    const { pool } = this.state.answers;
    const visits = await runPass(await this.app(), { pool, patient: true });
    await Promise.all(visits.flatMap(({ actions }) => actions));
    this.around.signal.throwIfAborted();
    const { clouds } = await this.app();
    for (const machine of await this.ledger()) {
      if (machine.pool !== pool || machine.state !== 'active') continue;
      // The ledger keeps a machine for a while after it was deleted by hand.
      if ((await clouds.get(machine.iaas)?.lookUp(machine, this.around.signal))?.state === 'running')
        return machine.name;
    }
    return undefined;
  }

  async failures(seconds: number): Promise<Failure[]> {
    const { history, clock } = await this.app();
    const since = new Date(clock.now() - seconds * 1000);
    return history.list({ pool: this.state.answers.pool, failed: true, since, limit: MOST_EVENTS });
  }

  async offers(): Promise<OfferRow[]> {
    return (await listOffers(await this.app(), this.state.answers.pool)).offers;
  }

  async prove(worker: string): Promise<void> {
    const machine = await this.entryOf(worker);
    await this.listHosts();
    await new Shell(machine, machine.identities, this.state, this.around).run(PROVE);
  }

  async dataOn({ name, addresses: { public: host = '' } }: CloudMachine): Promise<string[]> {
    const { signal, sshPort: port } = this.around;
    if (!host) throw new Error('it has no public address');
    const hostKeys = (await this.entryOf(name)).identities.flatMap((identity) => parseHostKey(identity) ?? []);
    const access = {
      ssh: { user: 'root', key: this.state.sshKey.private },
      insecure: false,
      timeoutMs: ENGINE_TIMEOUT_MS,
    };
    const engine = new Engine(
      { label: name, address: { scheme: 'ssh', host, port }, hostKeys, enrolled: true },
      access,
    );
    return localData((path) => engine.get('asking Docker', path, signal)).finally(() => engine.close());
  }

  private async entryOf(name: string): Promise<Machine> {
    const machine = (await this.ledger()).find((entry) => entry.name === name);
    if (machine?.identities.length) return machine;
    throw new Error("this host's database lacks its host key");
  }

  async ledger(): Promise<Machine[]> {
    return (await (await this.app()).ledger.list()).filter(isLiving);
  }

  /** A daemon may run under any supervisor, so it is paused through the database that it shares. */
  async halt(): Promise<() => Promise<void>> {
    const app = await this.app();
    const { changed } = await pause(app);
    const complaint = (): string => 'an action still runs; stop the daemon';
    await until(this.around, { seconds: HALT_SECONDS, complaint }, async () => {
      await app.events.closeExpired();
      const running = await app.history.list({ running: true, limit: MOST_EVENTS });
      // One may end by itself meanwhile.
      await Promise.allSettled(running.map(({ _id }) => app.history.cancel(_id.toHexString(), app.owner)));
      return running.length === 0;
    });
    return async () => void (changed && (await resume(app)));
  }

  async forget(machines: CloudMachine[]): Promise<void> {
    const app = await this.app();
    const gone = (await this.ledger()).filter(({ cloudId }) => machines.some(({ id }) => id === cloudId));
    // A later pass finds out what this misses.
    for (const { _id } of gone)
      await orderRemoval(app, _id, true)
        .then(({ result }) => result)
        .catch(() => undefined);
  }

  async close(): Promise<void> {
    await (await this.opened?.catch(() => undefined))?.close();
  }
}
