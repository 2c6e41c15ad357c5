import { z } from 'zod';
import type { Labels } from '../../model/snapshot.js';
import { hasCode, IaasError, ignore } from '../../plugin/errors.js';
import { hasLabels } from '../template.js';
import { type Api, errorOfAction } from './api.js';
import { actionsReply, named } from './replies.js';
import { selectorOf } from './servers.js';

const ACTION_POLL_MS = 1000;
const labelled = named.extend({ labels: z.record(z.string(), z.string()) });
const rule = z.object({
  direction: z.string(),
  protocol: z.string(),
  port: z.string().nullish(),
  source_ips: z.array(z.string()).default([]),
});

const SCHEMAS = {
  ssh_key: labelled.extend({ public_key: z.string() }),
  network: labelled.extend({
    subnets: z.array(z.object({ network_zone: z.string() })),
    servers: z.array(z.int()),
    load_balancers: z.array(z.int()).default([]),
  }),
  firewall: labelled.extend({
    rules: z.array(rule),
    applied_to: z.array(z.object({ server: z.object({ id: z.int() }).nullish() })),
  }),
};

export type Kind = keyof typeof SCHEMAS;
export type Resource<K extends Kind = Kind> = z.output<(typeof SCHEMAS)[K]>;
export type FirewallRule = z.output<typeof rule>;

/** The calls on what a project holds besides servers. */
export class Resources {
  constructor(private readonly api: Api) {}

  async labelled<K extends Kind>(kind: K, labels: Labels, signal: AbortSignal): Promise<Resource<K>[]> {
    const found = await this.search(kind, { label_selector: selectorOf(labels) }, signal);
    return found.filter((one) => hasLabels(one.labels, labels));
  }

  async named<K extends Kind>(kind: K, name: string, signal: AbortSignal): Promise<Resource<K> | undefined> {
    return (await this.search(kind, { name }, signal)).find((one) => one.name === name);
  }

  /** Each attempt looks first, so a lost reply makes no second one. */
  create(kind: Kind, body: { name: string; labels: Labels }, signal: AbortSignal): Promise<void> {
    const request = { method: 'POST', path: `/${kind}s`, body, reply: z.object({ [kind]: named }) } as const;
    return this.api.retry(async () => {
      const found = await this.named(kind, body.name, signal);
      if (found && hasLabels(found.labels, body.labels)) return;
      if (found) throw new IaasError('fatal', `the name ${body.name} is taken by ${kind} ${found.id}; rename that`);
      await this.api.once(request, signal).catch((error: unknown) => {
        throw hasCode(error, 'uniqueness_error') ? new IaasError('retry', error.message) : error;
      });
    }, signal);
  }

  /** A firewall counts as in use for a moment after its last server has gone. */
  delete(kind: Kind, id: number, signal: AbortSignal): Promise<void> {
    const request = { method: 'DELETE', path: `/${kind}s/${id}`, reply: z.unknown() } as const;
    return this.api.retry(async () => {
      await this.api
        .once(request, signal)
        .catch(ignore('not_found'))
        .catch((error: unknown) => {
          throw hasCode(error, 'resource_in_use') ? new IaasError('retry', error.message, 3000) : error;
        });
    }, signal);
  }

  /** Gives it the name that it has, which only a token with write access may. */
  async touch(kind: Kind, { id, name }: Resource, signal: AbortSignal): Promise<void> {
    await this.api.retrying({ method: 'PUT', path: `/${kind}s/${id}`, body: { name }, reply: z.unknown() }, signal);
  }

  async setRules(firewall: number, rules: FirewallRule[], signal: AbortSignal): Promise<void> {
    const path = `/firewalls/${firewall}/actions/set_rules`;
    let { actions } = await this.api.retrying({ method: 'POST', path, body: { rules }, reply: actionsReply }, signal);
    // The first sets the rules. One more for each server applies them.
    while (actions[0]?.status === 'running') {
      await this.api.clock.sleep(ACTION_POLL_MS, signal);
      const query = { id: [actions[0].id] };
      ({ actions } = await this.api.retrying({ method: 'GET', path: '/actions', query, reply: actionsReply }, signal));
    }
    if (actions[0]?.status === 'error') throw errorOfAction(actions[0]);
  }

  /** Each location's network zone. A subnet serves one zone. */
  async networkZones(signal: AbortSignal): Promise<Map<string, string>> {
    const locations = await this.api.all('/locations', named.extend({ network_zone: z.string() }), {}, signal);
    return new Map(locations.map(({ name, network_zone }) => [name, network_zone]));
  }

  private search<K extends Kind>(
    kind: K,
    query: Record<string, string | undefined>,
    signal: AbortSignal,
  ): Promise<Resource<K>[]> {
    return this.api.all(`/${kind}s`, SCHEMAS[kind] as unknown as z.ZodType<Resource<K>>, query, signal);
  }
}
