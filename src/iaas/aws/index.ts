import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { IaasDriver } from '../driver.js';
import { Api, blameTemplate } from './api.js';
import { AwsChecker } from './check.js';
import { readSettings, sectionSchema, templateSchema } from './config.js';
import { GroupReader } from './group-reader.js';
import { groupDriver } from './groups.js';
import { Instances, toMachine } from './instances.js';
import { offerReader } from './offers.js';
import { Lookups } from './order.js';

export const createAwsDriver: PluginFactory<IaasDriver> = (section, context) => {
  const settings = readSettings(section, context);
  const { AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN } = context.env;
  for (const secret of [settings.secretAccessKey, settings.sessionToken, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN]) {
    if (secret) context.addSecret(secret);
  }
  const api = new Api(settings, context);
  const lookups = new Lookups(api);
  const instances = new Instances(api, lookups);
  const reader = new GroupReader(api);
  return {
    // The machine's name is its client token.
    repeatableCreate: true,
    groups: groupDriver(api, reader, instances, lookups),
    create: async (request, signal) => toMachine(await instances.launch(request, signal).catch(blameTemplate)),
    list: async (labels, signal) => (await instances.tagged(labels, signal)).map(toMachine),
    find: async (name, labels, signal) => (await instances.find(name, labels, signal)).map(toMachine),
    get: (id, signal) => instances.get(id, signal),
    destroy: (id, signal, confirm) => instances.terminate(id, signal, confirm),
    setLabels: (id, changes, signal) => instances.setLabels(id, changes, signal),
    describe: offerReader(api, reader, lookups),
    check: (template, signal) => new AwsChecker(api, signal).run(template),
  };
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createAwsDriver };
