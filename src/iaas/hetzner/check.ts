import type { Template } from '../../model/rule.js';
import { ignoreKind } from '../../plugin/errors.js';
import { failed, type Finding, ok, type Verdict, warning } from '../../plugin/plugin.js';
import { remember } from '../../util/collections.js';
import { formatSize, listSome } from '../../util/format.js';
import { Checker } from '../checker.js';
import type { PoolTemplates } from '../driver.js';
import type { Api } from './api.js';
import type { Match } from './catalogue.js';
import { type HetznerTemplate, parseTemplate } from './config.js';
import { checkSettings, Lookups, subnetIn } from './order.js';
import { named } from './replies.js';

const PLACEMENT_GROUP_SIZE = 10;

function stockOf({ offer, places, never }: Match): Verdict {
  if (never) return failed(never);
  const { unavailable, cpu, memory = 0, pricePerHour, currency } = offer;
  if (unavailable) return warning(`${unavailable}; add a template with another type or zone`);
  const ending = places.find(({ deprecation }) => deprecation)?.deprecation?.unavailable_after;
  if (ending) return warning(`will be withdrawn on ${ending.slice(0, 10)}; change the template's type`);
  const price = pricePerHour === undefined ? '' : `, ${[pricePerHour, currency].join(' ').trim()} an hour`;
  return ok(`${cpu} CPU, ${formatSize(memory)}${price}`);
}

export class HetznerChecker extends Checker<Api> {
  private readonly lookups = new Lookups(this.api);

  protected account(): Promise<void> {
    return this.note('token', async () => {
      await this.api.page('/servers', named, { per_page: 1 }, this.signal);
      return ok('can read the project; whether it may write shows only at the first create');
    });
  }

  protected async template(input: Template): Promise<Verdict> {
    const template = parseTemplate(input);
    const match = await this.lookups.catalogue.match(template, this.signal);
    const subject = `type ${template.type}${template.zone ? ` in zone ${template.zone}` : ''}`;
    this.findings.push({ subject, ...stockOf(match) });
    await this.references(template, match.type);
    checkSettings(template, template.userData);
    return template.userData ? ok('is valid') : warning('has no userData; set it, unless the image joins by itself');
  }

  /** Pools that share a placement group must fit in it together. */
  async pools(pools: PoolTemplates[]): Promise<Finding[]> {
    const members = new Map<string, Set<PoolTemplates>>();
    for (const pool of pools) {
      for (const template of pool.templates) {
        // A bad template or an unknown group is for that template's own check to report.
        const group = await this.groupOf(template).catch(ignoreKind('fatal'));
        if (group) remember(members, group, () => new Set()).add(pool);
      }
    }
    return [...members].map(([group, sharing]) => {
      const total = [...sharing].reduce((sum, { maxNodes }) => sum + maxNodes, 0);
      const names = listSome([...sharing].map(({ pool }) => pool));
      const message = `holds ${PLACEMENT_GROUP_SIZE} servers, and the maxNodes of ${names} total ${total}`;
      const verdict = total > PLACEMENT_GROUP_SIZE ? failed(`${message}; lower them or add a group`) : ok(message);
      return { subject: `placementGroup ${group}`, ...verdict };
    });
  }

  private async groupOf(template: Template): Promise<string | undefined> {
    const { placementGroup } = parseTemplate({ type: '*', ...template });
    return placementGroup && (await this.lookups.find('placementGroup', placementGroup, this.signal)).name;
  }

  private async references(template: HetznerTemplate, type: Match['type']): Promise<void> {
    const { lookups, signal } = this;
    const { placementGroup, subnetIPRange } = template;
    if (type) {
      await this.note(`image ${template.image ?? `for ${type.name}`}`, async () => {
        const { id, deprecated } = await lookups.image(template, type, signal);
        return deprecated ? warning(`has id ${id} and is deprecated; choose a newer image`) : ok(`has id ${id}`);
      });
    }
    for (const setting of ['sshKeys', 'networks', 'firewalls'] as const) {
      await this.noteEach(setting, template[setting], async (name) =>
        ok(`has id ${(await lookups.find(setting, name, signal)).id}`),
      );
    }
    if (subnetIPRange && template.networks.length > 0) {
      await this.note(`subnetIPRange ${subnetIPRange}`, async () => {
        const networks = await Promise.all(template.networks.map((name) => lookups.find('networks', name, signal)));
        return ok(`is a subnet of network ${subnetIn(networks, subnetIPRange).network}`);
      });
    }
    if (placementGroup) {
      await this.note(`placementGroup ${placementGroup}`, async () => {
        const { servers } = await lookups.find('placementGroup', placementGroup, signal);
        const message = `holds ${servers.length} of at most ${PLACEMENT_GROUP_SIZE} servers`;
        return servers.length < PLACEMENT_GROUP_SIZE ? ok(message) : warning(`${message}; add a group to grow`);
      });
    }
  }
}
