import { SPOT } from '../../model/choice.js';
import { blameLimit } from '../../plugin/errors.js';
import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { IaasDriver } from '../driver.js';
import { Api } from './api.js';
import { TencentChecker } from './check.js';
import { parseTemplate, readSettings, sectionSchema, templateSchema } from './config.js';
import { GroupReader } from './group-reader.js';
import { groupDriver } from './groups.js';
import { exists, Instances, toMachine } from './instances.js';
import { offerReader } from './offers.js';
import { Catalogue } from './order.js';

export const createTencentDriver: PluginFactory<IaasDriver> = (section, context) => {
  const settings = readSettings(section, context);
  for (const secret of [settings.secretKey, settings.sessionToken]) if (secret) context.addSecret(secret);
  const api = new Api(settings, context);
  const catalogue = new Catalogue(api);
  const instances = new Instances(api, catalogue);
  const reader = new GroupReader(api, catalogue, instances);
  const offerOf = offerReader(api, catalogue, reader);
  return {
    // The machine's name is its client token.
    repeatableCreate: true,
    groups: groupDriver(api, reader, instances),
    create: (request, signal) =>
      instances.launch(request, signal).catch(blameLimit([[/LimitExceeded\.\w*SpotQuota/, SPOT]])),
    list: async (labels, signal) => (await instances.tagged(labels, signal)).map(toMachine),
    find: async (name, labels, signal) => (await instances.named(name, labels, signal)).filter(exists).map(toMachine),
    get: (reference, signal) => instances.get(reference, signal).then((instance) => instance && toMachine(instance)),
    destroy: (id, signal, confirm) => instances.terminate(id, signal, confirm),
    setLabels: (id, changes, signal) => instances.setLabels(id, changes, signal),
    describe: async (template, signal) => (await offerOf(parseTemplate(template), signal)).offer,
    catalogue: (template, signal) => catalogue.list(parseTemplate(template), signal),
    check: (template, signal, labels) => new TencentChecker(api, signal, labels).run(template),
  };
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createTencentDriver };
