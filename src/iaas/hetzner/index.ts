import type { CloudMachine } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, kindOf } from '../../plugin/errors.js';
import type { Finding, Plugin, PluginContext, PluginFactory } from '../../plugin/plugin.js';
import type { Confirm, CreateRequest, IaasDriver, Offer } from '../driver.js';
import { hasLabels } from '../template.js';
import { Api } from './api.js';
import { Builder } from './builder.js';
import { type Catalogue, catalogueReader, offerOf, typeOf, unknownType, whyNotOffered } from './catalogue.js';
import { Checker, type PoolTemplates } from './check.js';
import { type Environment, readEnvironment } from './environment.js';
import { checkLabels } from './labels.js';
import { Lookups } from './lookups.js';
import { checkSettings, type Order, resolveOrder } from './order.js';
import { Servers, toMachine } from './servers.js';
import { readSettings, sectionSchema, type Settings } from './settings.js';
import { parseTemplate, templateSchema } from './template.js';

export class HetznerDriver implements IaasDriver {
  /** A name is unique within a project. */
  readonly repeatableCreate = true;
  private readonly environment: Environment;
  private readonly api: Api;
  private readonly servers: Servers;
  private readonly lookups: Lookups;
  private readonly builder: Builder;
  private readonly catalogue: (signal: AbortSignal) => Promise<Catalogue>;

  constructor(
    settings: Settings,
    private readonly context: PluginContext,
  ) {
    this.environment = readEnvironment(context);
    this.api = new Api(settings, context);
    this.servers = new Servers(this.api);
    this.lookups = new Lookups(this.api, context.clock);
    this.builder = new Builder(this.api, this.servers, context.clock, settings.creationTimeoutMs);
    this.catalogue = catalogueReader(this.api, context);
  }

  defaultsFor(pool: string): Partial<Template> {
    return this.environment.defaultsFor(pool);
  }

  async create(request: CreateRequest, signal: AbortSignal): Promise<CloudMachine> {
    try {
      return toMachine(await this.builder.create(request, await this.orderFor(request, signal), signal));
    } catch (error) {
      // A firewall, say, may have been made anew under its old name.
      if (kindOf(error) === 'fatal') this.lookups.forget();
      throw error;
    }
  }

  async finish({ id }: CloudMachine, request: CreateRequest, signal: AbortSignal): Promise<CloudMachine> {
    const server = await this.servers.get(id, signal);
    if (!server) throw new IaasError('retry', `server ${id} was deleted while it was being built`);
    return toMachine(await this.builder.resume(server, (await this.orderFor(request, signal)).subnet, signal));
  }

  async list(labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    return (await this.servers.list(labels, signal)).map(toMachine);
  }

  async find(name: string, labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    const server = await this.servers.named(name, signal);
    return server && hasLabels(server.labels, labels) ? [toMachine(server)] : [];
  }

  async get(id: string, signal: AbortSignal): Promise<CloudMachine | undefined> {
    const server = await this.servers.get(id, signal);
    return server && toMachine(server);
  }

  async destroy(id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    await this.servers.delete(id, signal, confirm);
  }

  setLabels(id: string, changes: Record<string, string | null>, signal: AbortSignal): Promise<void> {
    return this.servers.setLabels(id, changes, signal);
  }

  async describe(template: Template, signal: AbortSignal): Promise<Offer> {
    const parsed = parseTemplate(template);
    return offerOf(await this.catalogue(signal), parsed, this.context.clock.now());
  }

  check(template: Template | undefined, signal: AbortSignal): Promise<Finding[]> {
    const checker = new Checker(this.api, this.context, signal);
    return template ? checker.template(template) : checker.credentials();
  }

  /** Tries the limits that span pools. Changes nothing. */
  checkPools(pools: PoolTemplates[], signal: AbortSignal): Promise<Finding[]> {
    return new Checker(this.api, this.context, signal).pools(pools);
  }

  private async orderFor(request: CreateRequest, signal: AbortSignal): Promise<Order> {
    const template = parseTemplate(request.template);
    checkSettings(template, request.userData);
    checkLabels(request.labels);
    if (request.userData === undefined && this.environment.omits(request.pool)) {
      const fix = "add one, or set the template's userData";
      throw new IaasError('fatal', `HCLOUD_CLUSTER_CONFIG has no nodeConfigs entry for pool ${request.pool}; ${fix}`);
    }
    const catalogue = await this.catalogue(signal);
    const type = typeOf(catalogue, template);
    // A type that was withdrawn looks like a mistyped one, and the pool's other templates may still do.
    if (!type) throw new IaasError('capacity', unknownType(catalogue, template));
    const never = whyNotOffered(type, template, this.context.clock.now());
    if (never) throw new IaasError('capacity', never);
    return resolveOrder({ ...request, template }, type, this.lookups, signal);
  }
}

export const createHetznerDriver: PluginFactory<IaasDriver> = (section, context) => {
  const settings = readSettings(section, context);
  context.addSecret(settings.token);
  return new HetznerDriver(settings, context);
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createHetznerDriver };
