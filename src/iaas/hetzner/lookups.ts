import { z } from 'zod';
import { IaasError, ignore } from '../../plugin/errors.js';
import type { Clock } from '../../util/clock.js';
import { ExpiringCache } from '../cache.js';
import type { Api } from './api.js';
import * as replies from './replies.js';
import type { HetznerTemplate } from './template.js';
import type { Query } from './transport.js';

const LIFE_MS = 300_000;
/** Hetzner's names for architectures, and the template's. */
const ARCHITECTURES: Record<string, 'amd64' | 'arm64'> = { x86: 'amd64', arm: 'arm64' };

const KINDS = {
  sshKeys: { key: 'ssh_key', noun: 'SSH key', schema: replies.named },
  networks: { key: 'network', noun: 'network', schema: replies.network },
  firewalls: { key: 'firewall', noun: 'firewall', schema: replies.named },
  placementGroup: { key: 'placement_group', noun: 'placement group', schema: replies.placementGroup },
};
type Setting = keyof typeof KINDS;
type Found<S extends Setting> = z.output<(typeof KINDS)[S]['schema']>;

/** Finds what a template names. Finding nothing is an error: a server must not start without its firewall. */
export class Lookups {
  private readonly cache: ExpiringCache<unknown>;

  constructor(
    private readonly api: Api,
    clock: Clock,
  ) {
    this.cache = new ExpiringCache({ clock, lifeMs: LIFE_MS });
  }

  forget(): void {
    this.cache.clear();
  }

  find<S extends Setting>(setting: S, reference: string, signal: AbortSignal): Promise<Found<S>> {
    const { key, noun, schema } = KINDS[setting];
    return this.cache.get(`${key} ${reference}`, signal, async (shared) => {
      const found = await this.byIdOrName<unknown>(key, schema, reference, {}, shared);
      if (found) return found;
      throw new IaasError(
        'fatal',
        `the Hetzner project has no ${noun} "${reference}"; correct the template's ${setting}`,
      );
    }) as Promise<Found<S>>;
  }

  /** By id, by name, or else the newest snapshot that matches it as a label selector. */
  async image(template: HetznerTemplate, type: replies.ServerType, signal: AbortSignal): Promise<replies.Image> {
    const { architecture } = type;
    const arch = ARCHITECTURES[architecture];
    const reference = template.image ?? (arch && template.imagesForArch?.[arch]);
    const forType = `for ${type.name} (${arch ?? architecture})`;
    if (!reference) {
      throw new IaasError('fatal', `there is no image ${forType}; set the template's image, such as debian-12`);
    }
    return (await this.cache.get(`image ${architecture} ${reference}`, signal, async (shared) => {
      const found =
        (await this.byIdOrName(
          'image',
          replies.image,
          reference,
          { architecture, include_deprecated: true },
          shared,
        )) ?? (await this.newestSnapshot(reference, architecture, shared));
      if (found?.architecture === architecture) return found;
      const fix = `set the template's image to a name, an id or a snapshot's label selector`;
      throw new IaasError('fatal', `the Hetzner project has no image "${reference}" ${forType}; ${fix}`);
    })) as replies.Image;
  }

  private async byIdOrName<T>(
    key: string,
    schema: z.ZodType<T>,
    name: string,
    query: Query,
    signal: AbortSignal,
  ): Promise<T | undefined> {
    if (/^\d{1,16}$/.test(name)) {
      const request = { method: 'GET', path: `/${key}s/${name}`, reply: z.object({ [key]: schema }) } as const;
      const reply = await this.api.retrying(request, signal).catch(ignore('not_found'));
      if (reply) return reply[key];
    }
    return (await this.api.page(`/${key}s`, schema, { ...query, name }, signal)).items[0];
  }

  private async newestSnapshot(
    selector: string,
    architecture: string,
    signal: AbortSignal,
  ): Promise<replies.Image | undefined> {
    const query = {
      architecture,
      type: 'snapshot',
      status: 'available',
      label_selector: selector,
      sort: 'created:desc',
    };
    // A mistyped name need not be a well-formed selector.
    const page = await this.api.page('/images', replies.image, query, signal).catch(ignore('invalid_input'));
    return page?.items[0];
  }
}
