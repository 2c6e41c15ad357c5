import { pino } from 'pino';
import type { IaasDriver } from '../../iaas/driver.js';
import { Api } from '../../iaas/hetzner/api.js';
import { readSettings } from '../../iaas/hetzner/config.js';
import { createHetznerDriver } from '../../iaas/hetzner/index.js';
import { type Kind, type Resource, Resources } from '../../iaas/hetzner/resources.js';
import { Servers } from '../../iaas/hetzner/servers.js';
import { INSTALLATION_LABEL, isManager, slug } from '../../model/labels.js';
import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { CLOUD_NAMES } from '../init/texts.js';
import { digestOf } from './files.js';
import type { State } from './state.js';
import type { Surroundings } from './surroundings.js';

/** The cloud's key in the config that `up` writes. */
export const IAAS = CLOUD_NAMES.hetzner;
export const NOUNS: Record<Kind, string> = { ssh_key: 'SSH key', network: 'network', firewall: 'firewall' };

/** All in the project that has the installation's label. */
export interface Survey {
  managers: CloudMachine[];
  workers: CloudMachine[];
  resources: { [K in Kind]: Resource<K>[] };
}

export const isEmpty = ({ managers, workers, resources }: Survey): boolean =>
  [managers, workers, ...Object.values(resources)].every((found) => found.length === 0);

/** The name is this folder's, but what has it in the project was made with another key. */
export const hasOtherKey = ({ resources }: Survey, { sshKey }: State): boolean =>
  resources.ssh_key.some(({ public_key }) => !public_key.startsWith(sshKey.public));

/** One installation's part of a Hetzner project. Its label there is the only record of what exists. */
export class Project {
  readonly api: Api;
  readonly driver: IaasDriver;
  readonly servers: Servers;
  readonly resources: Resources;
  readonly labels: Labels;
  readonly managerName: string;
  readonly tokenDigest: string;

  constructor(
    readonly installation: string,
    endpoint: string | undefined,
    private readonly around: Surroundings,
  ) {
    const { env, clock, redactor } = around;
    const context = {
      name: IAAS,
      origin: { source: 'Hetzner', path: [] },
      folder: '.',
      env: { HCLOUD_TOKEN: env.HCLOUD_TOKEN, HCLOUD_ENDPOINT: endpoint || env.HCLOUD_ENDPOINT },
      log: pino({ enabled: false }),
      clock,
      addSecret: (secret: string): void => redactor.add(secret),
    };
    this.api = new Api(readSettings({}, context), context);
    this.driver = createHetznerDriver({}, context);
    this.servers = new Servers(this.api);
    this.resources = new Resources(this.api);
    this.labels = { [INSTALLATION_LABEL]: installation };
    this.managerName = `${slug(installation)}-manager`;
    this.tokenDigest = digestOf(this.api.settings.token);
  }

  async machines(): Promise<Pick<Survey, 'managers' | 'workers'>> {
    const all = await this.driver.list(this.labels, this.around.signal);
    return { managers: all.filter(isManager), workers: all.filter((machine) => !isManager(machine)) };
  }

  /** A read-only token must be found out before it goes to the daemon, or that is stopped for nothing. */
  async requireWriteAccess(
    {
      resources: {
        ssh_key: [key],
      },
    }: Survey,
    state: State | undefined,
  ): Promise<void> {
    if (key && state?.token !== this.tokenDigest) await this.resources.touch('ssh_key', key, this.around.signal);
  }

  async survey(): Promise<Survey> {
    const own = <K extends Kind>(kind: K): Promise<Resource<K>[]> =>
      this.resources.labelled(kind, this.labels, this.around.signal);
    const machines = await this.machines();
    const [ssh_key, network, firewall] = await Promise.all([own('ssh_key'), own('network'), own('firewall')]);
    return { ...machines, resources: { firewall, network, ssh_key } };
  }
}
