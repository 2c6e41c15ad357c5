import type { CloudMachine } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import type { Finding, Plugin, PluginContext, PluginFactory } from '../../plugin/plugin.js';
import type { Confirm, CreateRequest, IaasDriver, Offer } from '../driver.js';
import type { GroupDriver } from '../group.js';
import { type Api, openApi } from './api.js';
import { Checker } from './check.js';
import { blameTemplate } from './errors.js';
import { GroupReader } from './group-reader.js';
import { AwsGroups } from './groups.js';
import { Instances, toMachine } from './instances.js';
import { Launcher } from './launcher.js';
import { Lookups } from './lookups.js';
import { Offers } from './offers.js';
import { Orders } from './order.js';
import { readSettings, sectionSchema, type Settings } from './settings.js';
import { parseTemplate, templateSchema } from './template.js';

export class AwsDriver implements IaasDriver {
  /** The machine's name is its client token. */
  readonly repeatableCreate = true;
  readonly groups: GroupDriver;
  private readonly api: Api;
  private readonly instances: Instances;
  private readonly launcher: Launcher;
  private readonly offers: Offers;

  constructor(
    private readonly settings: Settings,
    private readonly context: PluginContext,
  ) {
    const { clock } = context;
    const { region } = settings;
    const api = (this.api = openApi(settings, context));
    const instances = (this.instances = new Instances(api, clock));
    const lookups = new Lookups(api, context);
    const reader = new GroupReader(api, region, clock);
    this.launcher = new Launcher(api, instances, new Orders(lookups, region), clock);
    this.offers = new Offers(reader, lookups, region, context);
    this.groups = new AwsGroups({ region, api, reader, instances, lookups, clock });
  }

  async create(request: CreateRequest, signal: AbortSignal): Promise<CloudMachine> {
    return toMachine(await this.launcher.launch(request, signal).catch(blameTemplate));
  }

  async list(labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    return (await this.instances.tagged(labels, signal)).map(toMachine);
  }

  async find(name: string, labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    return (await this.instances.find(name, labels, signal)).map(toMachine);
  }

  get(id: string, signal: AbortSignal): Promise<CloudMachine | undefined> {
    return this.instances.get(id, signal);
  }

  destroy(id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    return this.instances.terminate(id, signal, confirm);
  }

  setLabels(id: string, changes: Record<string, string | null>, signal: AbortSignal): Promise<void> {
    return this.instances.setLabels(id, changes, signal);
  }

  async describe(template: Template, signal: AbortSignal): Promise<Offer> {
    return this.offers.describe(parseTemplate(template), signal);
  }

  check(template: Template | undefined, signal: AbortSignal): Promise<Finding[]> {
    const checker = new Checker(this.api, this.settings.region, this.context, signal);
    return template ? checker.template(template) : checker.credentials();
  }
}

export const createAwsDriver: PluginFactory<IaasDriver> = (section, context) => {
  const settings = readSettings(section, context);
  const { credentials } = settings;
  const { AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN } = context.env;
  for (const secret of [
    credentials?.secretAccessKey,
    credentials?.sessionToken,
    AWS_SECRET_ACCESS_KEY,
    AWS_SESSION_TOKEN,
  ]) {
    if (secret) context.addSecret(secret);
  }
  return new AwsDriver(settings, context);
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createAwsDriver };
