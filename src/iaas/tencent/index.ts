import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { IaasDriver } from '../driver.js';
import { Api } from './api.js';
import { Checks } from './check.js';
import { TencentGroups } from './groups.js';
import { exists, toMachine } from './instances.js';
import { Launcher } from './launcher.js';
import { assemble } from './parts.js';
import { readSettings, sectionSchema } from './settings.js';
import { changeTags } from './tags.js';
import { parseTemplate, templateSchema } from './template.js';

export const createTencentDriver: PluginFactory<IaasDriver> = (section, context) => {
  const settings = readSettings(section, context);
  for (const secret of [settings.secretKey, settings.sessionToken]) if (secret) context.addSecret(secret);
  const api = new Api(settings, context);
  const parts = assemble(api);
  const { instances, catalogue, offers } = parts;
  const launcher = new Launcher(api, instances, catalogue);
  return {
    // The machine's name is its client token.
    repeatableCreate: true,
    groups: new TencentGroups(parts),
    create: (request, signal) => launcher.launch(request, signal),
    list: async (labels, signal) => (await instances.tagged(labels, signal)).map(toMachine),
    find: async (name, labels, signal) => (await instances.named(name, labels, signal)).filter(exists).map(toMachine),
    async get(reference, signal) {
      const instance = await instances.get(reference, signal);
      return instance && toMachine(instance);
    },
    destroy: (id, signal, confirm) => instances.terminate(id, signal, confirm),
    setLabels: (id, changes, signal) => changeTags(api, id, changes, signal),
    describe: async (template, signal) => offers.describe(parseTemplate(template), signal),
    check(template, signal) {
      const checks = new Checks(api, signal);
      return template ? checks.ofTemplate(template) : checks.ofAccount();
    },
  };
};

export const plugin: Plugin<IaasDriver> = { sectionSchema, templateSchema, create: createTencentDriver };
