import { z } from 'zod';
import type { CloudMachine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, ignoreKind } from '../../plugin/errors.js';
import { findingsOf } from '../../plugin/findings.js';
import { ok, type Plugin, type PluginContext, warning } from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import { Script, sectionSchema } from '../../plugin/script.js';
import { plural } from '../../util/format.js';
import { labels } from '../../util/input/quantities.js';
import { validate } from '../../util/input/validate.js';
import type { IaasDriver } from '../driver.js';
import { hasLabels } from '../template.js';

const id = z.union([z.string().min(1), z.int()], { error: 'must be text or a whole number' }).transform(String);
const created = z.object({ id, address: z.string().nullish() });
const listed = z.array(
  created.extend({
    name: z.string(),
    labels,
    type: z.string().optional(),
    zone: z.string().optional(),
    providerId: z.string().optional(),
    protected: z.boolean().optional(),
  }),
);

/** A cloud behind a user's program with three verbs: `create`, `list` and `destroy`. */
export function createExecDriver(section: Record<string, unknown>, context: PluginContext): IaasDriver {
  const script = new Script(validate(sectionSchema, section, context.origin), context);
  const { clock } = context;

  async function list(labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    const machines = await withRetry(() => script.ask('list', { labels }, listed, signal), { clock, signal });
    // A program that ignores the labels must not make other people's machines look like poolscale's.
    return machines.filter((machine) => hasLabels(machine.labels, labels)).map(machineOf);
  }

  return {
    repeatableCreate: false,
    goneAfterSeconds: 60,
    async create({ name, pool, template, labels, userData = '' }, signal) {
      const made = await script.ask('create', { name, pool, template, labels, userData }, created, signal);
      return machineOf({ ...made, name, labels });
    },

    list,
    find: async (name, labels, signal) => (await list(labels, signal)).filter((machine) => machine.name === name),
    // An adopted machine has none of poolscale's labels, so all are listed.
    get: async (wanted, signal) => (await list({}, signal)).find((machine) => machine.id === wanted),

    async destroy(wanted, signal, confirm) {
      const send = (): Promise<string> => script.run('destroy', { id: wanted }, signal);
      await withRetry(send, { clock, signal, confirm }).catch(ignoreKind('gone'));
    },

    /** Sizes and prices come from the template. One that could never be served is refused before anything is rented. */
    describe({ group, trafficLabels }) {
      if (group !== undefined)
        return Promise.reject(new IaasError('fatal', 'an exec IaaS has no node groups; leave group out'));
      if (trafficLabels)
        return Promise.reject(new IaasError('fatal', "an exec IaaS can't set trafficLabels; use hooks instead"));
      return Promise.resolve({});
    },

    async check(template, signal) {
      if (template) {
        const unsized = warning(
          "is not set; until a node shows it, a memory rule rents one at a time. Set the template's memory",
        );
        return [{ subject: 'memory', ...(template.memory === undefined ? unsized : ok('is set')) }];
      }
      const program = script.check();
      if (program.status !== 'ok') return [program];
      const listing = await findingsOf('list', signal, async () =>
        ok(`gives ${plural((await list({}, signal)).length, 'machine')}`),
      );
      return [program, ...listing];
    },
  };
}

function machineOf({ address, ...machine }: z.output<typeof listed>[number]): CloudMachine {
  return { ...machine, state: 'running', addresses: address ? { private: address, public: address } : {} };
}

export const plugin: Plugin<IaasDriver> = { sectionSchema, create: createExecDriver };
