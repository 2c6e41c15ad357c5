import { blameLimit } from '../../plugin/errors.js';
import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { IaasDriver } from '../driver.js';
import { Api, blameTemplate } from './api.js';
import { AwsChecker } from './check.js';
import { readSettings, sectionSchema, templateSchema } from './config.js';
import { GroupReader } from './group-reader.js';
import { groupDriver } from './groups.js';
import { Instances, toMachine } from './instances.js';
import { noticeReader } from './notices.js';
import { offerReader } from './offers.js';
import { Lookups } from './order.js';
import { priceSource } from './prices.js';
import { quotaOf } from './types.js';

const FAMILY_QUOTA = /MaxSpotInstanceCountExceeded|VcpuLimitExceeded|InstanceLimitExceeded/;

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
    async create(request, signal) {
      const { type, spot } = request.template;
      const blameQuota = blameLimit([[FAMILY_QUOTA, type && quotaOf(type, spot)]]);
      return toMachine(await instances.launch(request, signal).catch(blameTemplate).catch(blameQuota));
    },
    list: async (labels, signal) => (await instances.tagged(labels, signal)).map(toMachine),
    find: async (name, labels, signal) => (await instances.find(name, labels, signal)).map(toMachine),
    get: (id, signal) => instances.get(id, signal),
    destroy: (id, signal, confirm) => instances.terminate(id, signal, confirm),
    setLabels: (id, changes, signal) => instances.setLabels(id, changes, signal),
    readConsole: (id, signal) => instances.readConsole(id, signal),
    ...offerReader(api, reader, lookups),
    prices: priceSource(api),
    readNotices: noticeReader(api),
    check: (template, signal, labels) => new AwsChecker(api, signal, labels).run(template),
  };
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createAwsDriver };
