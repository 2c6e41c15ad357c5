import { blameLimit, IaasError, kindOf } from '../../plugin/errors.js';
import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { CreateRequest, IaasDriver } from '../driver.js';
import { hasLabels } from '../template.js';
import { Api } from './api.js';
import { Builder } from './builder.js';
import { limitsOf } from './catalogue.js';
import { HetznerChecker } from './check.js';
import { parseTemplate, readEnvironment, readSettings, sectionSchema, templateSchema } from './config.js';
import { checkSettings, Lookups, type Order, orderOf } from './order.js';
import { checkLabels, Servers, toMachine } from './servers.js';

export const createHetznerDriver: PluginFactory<IaasDriver> = (section, context) => {
  const settings = readSettings(section, context);
  context.addSecret(settings.token);
  const environment = readEnvironment(context);
  const api = new Api(settings, context);
  const servers = new Servers(api);
  const lookups = new Lookups(api);
  const builder = new Builder(api, servers);

  async function orderFor(request: CreateRequest, signal: AbortSignal): Promise<Order> {
    const template = parseTemplate(request.template);
    checkSettings(template, request.userData);
    checkLabels(request.labels);
    if (request.userData === undefined && environment.omits(request.pool)) {
      const fix = "add one, or set the template's userData";
      throw new IaasError('fatal', `HCLOUD_CLUSTER_CONFIG has no nodeConfigs entry for pool ${request.pool}; ${fix}`);
    }
    return orderOf(request, template, lookups, signal);
  }

  return {
    // A name is unique within a project.
    repeatableCreate: true,
    defaultsFor: (pool) => environment.defaultsFor(pool),
    async create(request, signal) {
      try {
        const order = await orderFor(request, signal);
        const limits = limitsOf(parseTemplate(request.template));
        return toMachine(await builder.create(request, order, signal).catch(blameLimit(limits)));
      } catch (error) {
        // A firewall, say, may have been made anew under its old name.
        if (kindOf(error) === 'fatal') lookups.found.clear();
        throw error;
      }
    },
    async finish({ id }, request, signal) {
      const server = await servers.get(id, signal);
      if (!server) throw new IaasError('retry', `server ${id} was deleted while it was being built`);
      return toMachine(await builder.resume(server, (await orderFor(request, signal)).subnet, signal));
    },
    list: async (labels, signal) => (await servers.list(labels, signal)).map(toMachine),
    async find(name, labels, signal) {
      const server = await servers.named(name, signal);
      return server && hasLabels(server.labels, labels) ? [toMachine(server)] : [];
    },
    get: (id, signal) => servers.get(id, signal).then((server) => server && toMachine(server)),
    destroy: async (id, signal, confirm) => void (await servers.delete(id, signal, confirm)),
    setLabels: (id, changes, signal) => servers.setLabels(id, changes, signal),
    describe: async (template, signal) => (await lookups.catalogue.match(parseTemplate(template), signal)).offer,
    catalogue: (template, signal) => lookups.catalogue.list(parseTemplate({ type: '*', ...template }), signal),
    check: (template, signal) => new HetznerChecker(api, signal).run(template),
    checkPools: (pools, signal) => new HetznerChecker(api, signal).pools(pools),
  };
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createHetznerDriver };
