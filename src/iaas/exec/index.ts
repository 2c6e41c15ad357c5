import { z } from 'zod';
import type { CloudMachine } from '../../model/machine.js';
import type { Template } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, kindOf } from '../../plugin/errors.js';
import {
  type Finding,
  findingOf,
  ok,
  type Plugin,
  type PluginContext,
  type PluginFactory,
  warning,
} from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import { Script, sectionSchema } from '../../plugin/script.js';
import { plural } from '../../util/format.js';
import { labels as labelsSchema } from '../../util/input/quantities.js';
import type { Confirm, CreateRequest, IaasDriver, Offer } from '../driver.js';
import { hasLabels } from '../template.js';

const id = z.union([z.string().min(1), z.int()], { error: 'must be text or a whole number' }).transform(String);
const created = z.object({ id, address: z.string().nullish() });
const listed = z.array(
  created.extend({
    name: z.string(),
    labels: labelsSchema,
    type: z.string().optional(),
    zone: z.string().optional(),
    providerId: z.string().optional(),
    protected: z.boolean().optional(),
  }),
);

/** A cloud behind a user's program with three verbs: `create`, `list` and `destroy`. */
class ExecDriver implements IaasDriver {
  readonly repeatableCreate = false;
  readonly goneAfterSeconds = 60;

  constructor(
    private readonly script: Script,
    private readonly context: PluginContext,
  ) {}

  async create(
    { name, pool, template, labels, userData = '' }: CreateRequest,
    signal: AbortSignal,
  ): Promise<CloudMachine> {
    const made = await this.script.ask('create', { name, pool, template, labels, userData }, created, signal);
    return machineOf({ ...made, name, labels });
  }

  async list(labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    const machines = await withRetry(() => this.script.ask('list', { labels }, listed, signal), {
      clock: this.context.clock,
      signal,
    });
    // A program that ignores the labels must not make other people's machines look like poolscale's.
    return machines.filter((machine) => hasLabels(machine.labels, labels)).map(machineOf);
  }

  async find(name: string, labels: Labels, signal: AbortSignal): Promise<CloudMachine[]> {
    return (await this.list(labels, signal)).filter((machine) => machine.name === name);
  }

  /** An adopted machine has none of poolscale's labels, so all are listed. */
  async get(wanted: string, signal: AbortSignal): Promise<CloudMachine | undefined> {
    return (await this.list({}, signal)).find((machine) => machine.id === wanted);
  }

  async destroy(wanted: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const { clock } = this.context;
    try {
      await withRetry(() => this.script.run('destroy', { id: wanted }, signal), { clock, signal, confirm });
    } catch (error) {
      if (kindOf(error) !== 'gone') throw error;
    }
  }

  /** Sizes and prices come from the template. One that could never be served is refused before anything is rented. */
  describe({ group, trafficLabels }: Template): Promise<Offer> {
    if (group !== undefined)
      return Promise.reject(new IaasError('fatal', 'an exec IaaS has no node groups; leave group out'));
    if (trafficLabels)
      return Promise.reject(new IaasError('fatal', "an exec IaaS can't set trafficLabels; use hooks instead"));
    return Promise.resolve({});
  }

  async check(template: Template | undefined, signal: AbortSignal): Promise<Finding[]> {
    if (template) {
      const unsized = warning(
        "is not set; until a node shows it, a memory rule rents one at a time. Set the template's memory",
      );
      return [{ subject: 'memory', ...(template.memory === undefined ? unsized : ok('is set')) }];
    }
    const program = this.script.check();
    if (program.status !== 'ok') return [program];
    return [
      program,
      await findingOf('list', async () => ok(`gives ${plural((await this.list({}, signal)).length, 'machine')}`)),
    ];
  }
}

function machineOf({ address, ...machine }: z.output<typeof listed>[number]): CloudMachine {
  return { ...machine, state: 'running', addresses: address ? { private: address, public: address } : {} };
}

export const createExecDriver: PluginFactory<IaasDriver> = (section, context) =>
  new ExecDriver(new Script(section, context), context);

export const plugin: Plugin<IaasDriver> = { sectionSchema, create: createExecDriver };
