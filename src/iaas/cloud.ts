import { isGenerated } from '../db/meta.js';
import { INSTALLATION_LABEL } from '../model/labels.js';
import type { CloudMachine, Machine } from '../model/machine.js';
import type { Template } from '../model/rule.js';
import { IaasError } from '../plugin/errors.js';
import type { Clock } from '../util/clock.js';
import { defined, remember } from '../util/collections.js';
import type { BootLogLogin } from './boot-log.js';
import type { IaasDriver } from './driver.js';
import type { Group, GroupDriver } from './group.js';
import { Inventory } from './inventory.js';
import { OfferReader } from './offer-reader.js';
import type { PriceBook } from './price-book.js';

export interface ConfiguredIaas {
  driver: IaasDriver;
  defaults: Partial<Template>;
  bootLog?: BootLogLogin;
}

/** One entry of the config's `iaas`, as an installation uses it. */
export class Cloud {
  readonly driver: IaasDriver;
  readonly bootLog?: BootLogLogin;
  /** The machines with the installation's label. */
  readonly inventory: Inventory;
  readonly offers: OfferReader;
  /** The installation's earlier names. */
  readonly formerNames: string[];
  /** The values of the installation's label that mark a machine as its own. */
  readonly ownLabels: string[];
  private readonly defaults: Partial<Template>;
  private readonly groupInventories = new Map<string, Inventory>();

  constructor(
    { driver, defaults, bootLog }: ConfiguredIaas,
    private readonly scope: { installation: string; formerNames?: string[]; clock: Clock; signal: AbortSignal },
    prices?: PriceBook,
  ) {
    this.driver = driver;
    this.bootLog = bootLog;
    this.offers = new OfferReader(driver, scope.clock, prices);
    this.defaults = defaults;
    this.formerNames = scope.formerNames ?? [];
    // A former name that was chosen may be chosen again, by another installation. A generated one can't.
    this.ownLabels = [scope.installation, ...this.formerNames.filter(isGenerated)];
    const list = (name: string): Promise<CloudMachine[]> => driver.list({ [INSTALLATION_LABEL]: name }, scope.signal);
    this.inventory = new Inventory(async () => (await Promise.all(this.ownLabels.map(list))).flat(), scope.clock);
  }

  get groups(): GroupDriver {
    if (!this.driver.groups) throw new IaasError('fatal', 'this IaaS has no node groups; leave group out');
    return this.driver.groups;
  }

  inventoryOf(group: string | undefined): Inventory {
    if (group === undefined) return this.inventory;
    const { clock, signal } = this.scope;
    return remember(
      this.groupInventories,
      group,
      () => new Inventory(async () => this.groups.read(group, signal), clock),
    );
  }

  /** The template with the defaults beneath it. A group decides for itself what it launches. */
  complete(template: Template, pool: string): Template {
    const beneath = [this.driver.defaultsFor?.(pool) ?? {}, this.defaults].map((layer) => {
      const { type, zone, image, userData, ...rest } = layer;
      return (template.group ?? this.defaults.group) === undefined ? layer : rest;
    });
    const layers = [...beneath, template].map(defined);
    const labels = Object.fromEntries(layers.flatMap((layer) => Object.entries(layer.labels ?? {})));
    return Object.assign({}, ...layers, Object.keys(labels).length > 0 ? { labels } : {}) as Template;
  }

  /** Reads a group now, and keeps its listing in step. */
  async readGroup(name: string, signal: AbortSignal): Promise<Group> {
    const startedAt = this.scope.clock.now();
    const group = await this.groups.read(name, signal);
    this.inventoryOf(name).store(startedAt, group);
    return group;
  }

  /** Asks the cloud about one machine, and keeps the listing in step. A member exists only while its group has it. */
  async lookUp(
    { cloudId = '', metadata }: Pick<Machine, 'cloudId' | 'metadata'>,
    signal: AbortSignal,
  ): Promise<CloudMachine | undefined> {
    if (metadata.group !== undefined)
      return (await this.readGroup(metadata.group, signal)).members.find(({ id }) => id === cloudId);
    const machine = await this.driver.get(cloudId, signal);
    this.inventory.correct(cloudId, machine);
    return machine;
  }
}
